/* The probes of Python functions. A code object carries its probe, and the address of the running
 * frame owns the region. From 3.12 sys.monitoring fires them, and on 3.11 rewritten bytecode does
 * (pyroctx/instrument/bytecode.py). */
#include "probes.h"

#define REWRITES (PY_VERSION_HEX < 0x030C0000)

#if REWRITES
#include "internal/pycore_frame.h"
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#endif

static Py_ssize_t extra_index = -1;

static inline probe *probe_in(PyObject *code) {
    void *found = NULL;
    if (extra_index >= 0 && PyCode_Check(code))
        PyUnstable_Code_GetExtra(code, extra_index, &found);
    return found;
}

static inline call running_call(void) {
#if PY_VERSION_HEX < 0x030D0000
    return (call){.owner = PyThreadState_Get()->cframe->current_frame};
#else
    return (call){.owner = PyThreadState_Get()->current_frame};
#endif
}

static inline PyObject *none_if(bool fine) {
    return fine ? Py_NewRef(Py_None) : NULL;
}

static PyObject *enter(PyObject *self) {
    return none_if(probe_enter((probe *)self, running_call()));
}

static PyObject *leave(PyObject *self) {
    return none_if(probe_leave((probe *)self, running_call()));
}

/* Enters, unless the region stayed open while the frame waited. */
static PyObject *resume(PyObject *self) {
    const void *owner = running_call().owner;
    const stack *stack = running_stack(pyroctx_self(), PyThreadState_Get());
    for (const frame *open = stack->top; open > stack->frames; open--)
        if (open->owner == owner)
            Py_RETURN_NONE;
    /* Frames past the stack's limit are only counted, so an open one cannot be told from none. */
    return stack->excess && stack->track ? Py_NewRef(Py_None) : enter(self);
}

/* An asyncio task has a stack to itself, where a coroutine's region can stay open as it waits. */
static PyObject *await(PyObject *self) {
    const stack *stack = running_stack(pyroctx_self(), PyThreadState_Get());
    return stack->track ? Py_NewRef(Py_None) : leave(self);
}

#if REWRITES

static PyObject *await_operator(PyObject *self, PyObject *same) {
    return self == same ? await(self) : Py_NewRef(Py_NotImplemented);
}

PyNumberMethods probe_operators = {
    .nb_positive = enter, .nb_negative = leave, .nb_invert = resume, .nb_and = await_operator};

static PyObject *argument_of(_PyInterpreterFrame *running, int index) {
    PyObject *value = running->localsplus[index];
    if (value && PyCell_Check(value))
        value = PyCell_GET(value);
    return Py_NewRef(value ? value : Py_None);
}

int frame_arguments(PyObject **into, int most) {
    _PyInterpreterFrame *running = PyThreadState_Get()->cframe->current_frame;
    int count = Py_MIN(most, running->f_code->co_argcount);
    for (int i = 0; i < count; i++)
        into[i] = argument_of(running, i);
    return count;
}

static PyObject *first_argument(PyObject *module, PyObject *given) {
    (void)module;
    _PyInterpreterFrame *running = PyFrame_Check(given) ? ((PyFrameObject *)given)->f_frame : NULL;
    return running && running->f_code->co_argcount ? argument_of(running, 0) : Py_NewRef(Py_None);
}

/* Python keeps what `co_code` returns apart from what it runs. */
static PyObject *show_bytecode(PyObject *module, PyObject *arguments) {
    (void)module;
    PyCodeObject *code;
    PyObject *shown;
    if (!PyArg_ParseTuple(arguments, "O!S", &PyCode_Type, &code, &shown))
        return NULL;
    if (PyBytes_GET_SIZE(shown) != _PyCode_NBYTES(code))
        return PyErr_Format(PyExc_ValueError, "the bytecode shown must be as long as the real one");
    Py_XSETREF(code->_co_code, Py_NewRef(shown));
    Py_RETURN_NONE;
}

/* In place, since the code may be running: a module that has yet to define its functions. */
static PyObject *replace_constant(PyObject *module, PyObject *arguments) {
    (void)module;
    PyCodeObject *code;
    Py_ssize_t index;
    PyObject *value;
    if (!PyArg_ParseTuple(arguments, "O!nO!", &PyCode_Type, &code, &index, &PyCode_Type, &value) ||
        !PyTuple_GetItem(code->co_consts, index))
        return NULL;
    Py_SETREF(((PyTupleObject *)code->co_consts)->ob_item[index], Py_NewRef(value));
    Py_RETURN_NONE;
}

#else

PyNumberMethods probe_operators;

static PyObject *argument_of(PyFrameObject *running, PyCodeObject *code, int index) {
    PyObject *value = PyFrame_GetVar(running, PyTuple_GET_ITEM(code->co_localsplusnames, index));
    if (!value)
        PyErr_Clear(); /* the function has deleted it */
    return value ? value : Py_NewRef(Py_None);
}

static int arguments_of(PyFrameObject *running, PyObject **into, int most) {
    PyCodeObject *code = PyFrame_GetCode(running);
    int count = Py_MIN(most, code->co_argcount);
    for (int i = 0; i < count; i++)
        into[i] = argument_of(running, code, i);
    Py_DECREF(code);
    return count;
}

int frame_arguments(PyObject **into, int most) {
    PyFrameObject *running = most ? PyEval_GetFrame() : NULL;
    return running ? arguments_of(running, into, most) : 0;
}

static PyObject *first_argument(PyObject *module, PyObject *given) {
    (void)module;
    PyObject *first;
    bool found = PyFrame_Check(given) && arguments_of((PyFrameObject *)given, &first, 1);
    return found ? first : Py_NewRef(Py_None);
}

/* Callbacks of sys.monitoring, whose first argument is the code. */
#define MONITOR(name, action)                                                           \
    static PyObject *name(PyObject *module, PyObject *const *given, Py_ssize_t count) { \
        (void)module;                                                                   \
        PyObject *found = count > 1 ? (PyObject *)probe_in(given[0]) : NULL;            \
        return found ? (action)(found) : Py_NewRef(Py_None);                            \
    }

static bool awaits(PyObject *code, PyObject *value) {
    int flags = ((PyCodeObject *)code)->co_flags;
    return (flags & CO_COROUTINE) ||
           ((flags & CO_ASYNC_GENERATOR) &&
            strcmp(Py_TYPE(value)->tp_name, "async_generator_wrapped_value"));
}

MONITOR(on_start, enter)
MONITOR(on_resume, resume)
MONITOR(on_return, leave)
MONITOR(on_yield, awaits(given[0], given[count - 1]) ? await : leave)

#endif

static void release_probe(void *held) {
    Py_XDECREF((PyObject *)held);
}

static PyObject *attach_probe(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *code, *given;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyCode_Type, &code, &probe_type, &given))
        return NULL;
    if (extra_index < 0 && (extra_index = PyUnstable_Eval_RequestCodeExtraIndex(release_probe)) < 0)
        return PyErr_Format(PyExc_RuntimeError, "other tools hold every slot of a code object");
    if (PyUnstable_Code_SetExtra(code, extra_index, given) < 0)
        return PyErr_NoMemory();
    Py_INCREF(given);
    Py_RETURN_NONE;
}

static PyObject *probe_of(PyObject *module, PyObject *code) {
    (void)module;
    probe *found = probe_in(code);
    return Py_NewRef(found ? (PyObject *)found : Py_None);
}

PyMethodDef frame_functions[] = {
    {"attach_probe", attach_probe, METH_VARARGS, NULL},
    {"probe_of", probe_of, METH_O, NULL},
    {"first_argument", first_argument, METH_O, NULL},
#if REWRITES
    {"show_bytecode", show_bytecode, METH_VARARGS, NULL},
    {"replace_constant", replace_constant, METH_VARARGS, NULL},
#else
    {"on_start", AS_METHOD(on_start), METH_FASTCALL, NULL},
    {"on_resume", AS_METHOD(on_resume), METH_FASTCALL, NULL},
    {"on_return", AS_METHOD(on_return), METH_FASTCALL, NULL},
    {"on_yield", AS_METHOD(on_yield), METH_FASTCALL, NULL},
#endif
    {0},
};
