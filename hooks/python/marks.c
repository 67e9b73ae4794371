/* Marking a function. The result is a copy of the function, with a copy of its code that carries
 * the marks. That code runs unchanged, except while tools are on: see frames.h. */
#include "frames.h"

/* pyroctx.decorators sets these to its `decorate`, `report_failure` and `follow`. */
static PyObject *decorate_in_python, *report_failure;
PyObject *follow_result;

/* Weak references to the marked functions, which remove themselves through `forget`. */
static PyObject *marked_functions, *forget;

/* A cache, so that a closure which is marked repeatedly gets the same code each time. A key begins
 * with the address of a code object. The value holds that object, to keep it alive, and the code
 * made from it. */
static PyObject *made_code;
enum { MOST_MADE_CODE = 4096 };

/* Without the GIL, a lock keeps marking and switching apart. */
#ifdef Py_GIL_DISABLED
#define LOCKED(statement)              \
    Py_BEGIN_CRITICAL_SECTION(forget); \
    statement;                         \
    Py_END_CRITICAL_SECTION()
#else
#define LOCKED(statement) statement
#endif

static inline bool tools_on(void) {
    return PEEK(pyroctx_bus_attached);
}

/* Returns the cached code for `key`, and calls `make` if there is none. Steals `key`, which may be
 * null. */
static PyObject *made_once(PyObject *key, PyObject *code, PyObject *mark,
                           PyObject *(*make)(PyObject *code, PyObject *mark)) {
    PyObject *known = key ? PyDict_GetItemWithError(made_code, key) : NULL;
    PyObject *made = known              ? Py_NewRef(PyTuple_GET_ITEM(known, 1))
                     : PyErr_Occurred() ? NULL
                                        : make(code, mark);
    if (made && !known) {
        if (PyDict_GET_SIZE(made_code) >= MOST_MADE_CODE)
            PyDict_Clear(made_code);
        PyObject *pair = PyTuple_Pack(2, code, made);
        if (!pair || PyDict_SetItem(made_code, key, pair))
            Py_CLEAR(made);
        Py_XDECREF(pair);
    }
    Py_XDECREF(key);
    return made;
}

static PyObject *marks_in(PyObject *code) {
    const probe *found = probe_in(code);
    return found ? found->marks : NULL;
}

static PyObject *add_mark(PyObject *code, PyObject *mark) {
    PyObject *marks = PyTuple_Pack(1, mark), *inner = marks_in(code);
    if (marks && inner)
        Py_SETREF(marks, PySequence_Concat(marks, inner));
    PyObject *made = marks ? code_with_marks(code, marks) : NULL;
    Py_XDECREF(marks);
    return made;
}

static PyObject *code_with_mark(PyObject *code, PyObject *mark) {
    const scope *what = (scope *)mark;
    PyObject *device = what->extra[DEVICE_OR_SPACE];
    PyObject *key = Py_BuildValue("nOiIO", (Py_ssize_t)code, what->name, what->kind, what->device,
                                  device ? device : Py_None);
    return made_once(key, code, mark, add_mark);
}

static PyObject *switch_on(PyObject *code, PyObject *unused) {
    (void)unused;
    return code_switched(code, true);
}

/* Returns the version of the marked code that must run now. */
static PyObject *current(PyObject *code) {
    /* Only on 3.11 is the firing code a separate object, which is costly to make. */
    if (!HAS_MONITORING && tools_on() && !probe_in(code)->fires)
        return made_once(PyLong_FromVoidPtr(code), code, NULL, switch_on);
    return code_switched(code, tools_on());
}

/* Reports the pending exception, so that the program can go on without the mark. Returns false if
 * the exception must reach the program instead. */
static bool reported(void) {
    PyObject *result = report_failure && PyErr_ExceptionMatches(PyExc_Exception)
                           ? hand_error_to(report_failure, NULL)
                           : NULL;
    Py_XDECREF(result);
    return result;
}

static bool switch_function(PyObject *function) {
    PyObject *code = Py_NewRef(PyFunction_GET_CODE(function));
    PyObject *wanted = marks_in(code) ? current(code) : Py_NewRef(code);
    bool fine = wanted && (wanted == code || !PyObject_SetAttrString(function, "__code__", wanted));
    Py_XDECREF(wanted);
    Py_DECREF(code);
    return fine || reported();
}

/* ---- The entry that a marked function keeps in its __dict__ ----
 * cloudpickle and dill send a script's functions by value, and the code arrives without its marks.
 * They send the __dict__ too, and unpickling this entry marks the function again. */

typedef struct {
    PyObject_HEAD PyObject *function; /* a weak reference */
} reminder;

static PyObject *mark_again_function;

static PyObject *reminder_reduce(reminder *self, PyObject *nothing) {
    (void)nothing;
    PyObject *function = PyObject_CallNoArgs(self->function);
    if (!function)
        return NULL;
    PyObject *marks = function == Py_None ? NULL : marks_in(PyFunction_GET_CODE(function));
    return Py_BuildValue("O(NN)", mark_again_function, function,
                         marks ? Py_NewRef(marks) : PyTuple_New(0));
}

static void reminder_dealloc(reminder *self) {
    Py_DECREF(self->function);
    PyObject_Free(self);
}

static PyTypeObject reminder_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pyroctx.hooks._bus.Reminder",
    .tp_basicsize = sizeof(reminder),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)reminder_dealloc,
    .tp_methods =
        (PyMethodDef[]){{"__reduce__", AS_METHOD(reminder_reduce), METH_NOARGS, NULL}, {0}},
};

/* Lets later sessions find the function, and returns its reminder. */
static PyObject *remember(PyObject *function) {
    PyObject *weak = PyWeakref_NewRef(function, forget);
    reminder *made = weak && !PySet_Add(marked_functions, weak) && switch_function(function)
                         ? PyObject_New(reminder, &reminder_type)
                         : NULL;
    if (made)
        made->function = Py_NewRef(weak);
    Py_XDECREF(weak);
    return (PyObject *)made;
}

static PyObject *mark_in_place(PyObject *function, PyObject *marks) {
    if (marks_in(PyFunction_GET_CODE(function))) /* only the __dict__ was copied */
        return remember(function);
    PyObject *code = Py_NewRef(PyFunction_GET_CODE(function));
    for (Py_ssize_t i = PyTuple_GET_SIZE(marks); code && i--;) {
        PyObject *mark = PyTuple_GET_ITEM(marks, i);
        Py_SETREF(code, scope_check(mark) ? code_with_mark(code, mark)
                                          : PyErr_Format(PyExc_TypeError, "%R is no mark", mark));
    }
    bool fine = code && !PyObject_SetAttrString(function, "__code__", code);
    Py_XDECREF(code);
    return fine || reported() ? remember(function) : NULL;
}

static PyObject *mark_again(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *function, *marks, *made;
    if (!PyArg_ParseTuple(arguments, "OO!", &function, &PyTuple_Type, &marks))
        return NULL;
    if (!PyFunction_Check(function))
        Py_RETURN_NONE;
    LOCKED(made = mark_in_place(function, marks));
    return made;
}

/* ---- Marking ---- */

static PyObject *marked_copy(PyObject *function, PyObject *mark) {
    PyObject *code = code_with_mark(PyFunction_GET_CODE(function), mark);
    if (!code)
        return reported() ? Py_NewRef(function) : NULL;
    PyObject *made = function_with_code(function, code);
    /* The line number in the key keeps apart the entries that functools.wraps copies between
     * functions. */
    char key[48];
    snprintf(key, sizeof key, "__pyroctx_%d__", ((PyCodeObject *)code)->co_firstlineno);
    Py_DECREF(code);
    PyObject *entry = made ? remember(made) : NULL;
    PyObject *entries = entry ? PyObject_GenericGetDict(made, NULL) : NULL;
    PyObject *name = entries ? PyUnicode_FromString(key) : NULL;
    if (!name || PyDict_SetItem(entries, name, entry))
        Py_CLEAR(made);
    Py_XDECREF(name);
    Py_XDECREF(entries);
    Py_XDECREF(entry);
    return made;
}

static PyObject *mark_function(PyObject *module, PyObject *const *given, Py_ssize_t count) {
    (void)module;
    if (count != 2 || !PyFunction_Check(given[0]) || !scope_check(given[1]) ||
        !((scope *)given[1])->name)
        return PyErr_Format(PyExc_TypeError, "expected a function, and a region or a kernel");
    PyObject *made;
    LOCKED(made = marked_copy(given[0], given[1]));
    return made;
}

PyObject *decorate(PyObject *target, PyObject *mark) {
    PyObject *pair[] = {target, mark};
    if (mark != Py_None && PyFunction_Check(target) && !((PyFunctionObject *)target)->func_dict)
        return mark_function(NULL, pair, 2);
    if (!decorate_in_python)
        return PyErr_Format(PyExc_RuntimeError, "pyroctx is not wholly imported");
    return call_untraced(decorate_in_python, pair, 2);
}

/* ---- Switching the marked functions when tools start and finish ---- */

static bool switch_all(void) {
    static bool were_on;
    if (were_on && tools_on())
        return true;
    were_on = tools_on();
    PyObject *all = frames_switch(were_on) ? PySequence_List(marked_functions) : NULL;
    if (!all)
        return reported();
    bool fine = true, any_suspends = false;
    for (Py_ssize_t i = 0; fine && i < PyList_GET_SIZE(all); i++) {
        PyObject *function = PyObject_CallNoArgs(PyList_GET_ITEM(all, i));
        if ((fine = function) && function != Py_None) {
            any_suspends |= ((PyCodeObject *)PyFunction_GET_CODE(function))->co_flags & CO_SUSPENDS;
            fine = switch_function(function);
        }
        Py_XDECREF(function);
    }
    Py_DECREF(all);
    return fine && (!were_on || !any_suspends || switch_unstarted(current) || reported());
}

static PyObject *tools_changed(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    bool fine;
    LOCKED(fine = switch_all());
    return fine ? Py_NewRef(Py_None) : NULL;
}

static PyObject *set_decorator_helpers(PyObject *module, PyObject *arguments) {
    PyObject *helpers[3];
    if (!PyArg_ParseTuple(arguments, "OOO", helpers, helpers + 1, helpers + 2))
        return NULL;
    Py_XSETREF(decorate_in_python, Py_NewRef(helpers[0]));
    Py_XSETREF(follow_result, Py_NewRef(helpers[1]));
    Py_XSETREF(report_failure, Py_NewRef(helpers[2]));
    return tools_changed(module, NULL); /* a C program may have started the tools already */
}

int marks_setup(PyObject *module) {
    static PyMethodDef functions[] = {
        {"mark_function", AS_METHOD(mark_function), METH_FASTCALL, NULL},
        {"mark_again", mark_again, METH_VARARGS, NULL},
        {"tools_changed", tools_changed, METH_NOARGS, NULL},
        {"set_decorator_helpers", set_decorator_helpers, METH_VARARGS, NULL},
        {0},
    };
    return PyType_Ready(&reminder_type) || PyModule_AddType(module, &proxy_type) ||
           PyModule_AddFunctions(module, functions) || !(made_code = PyDict_New()) ||
           !(marked_functions = PySet_New(NULL)) ||
           !(forget = PyObject_GetAttrString(marked_functions, "discard")) ||
           !(mark_again_function = PyObject_GetAttrString(module, "mark_again"));
}
