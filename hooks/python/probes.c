#include "probes.h"

/* What an instrumenter's callback calls is not the program's work. */
static __thread bool in_callback;

/* A new reference to the result, or to None after an error that the program need not see. */
static PyObject *call_back(probe *self, PyObject *callback, int wanted, call call) {
    PyObject *arguments[MAX_ARGUMENTS];
    int count = call.arguments ? 0 : frame_arguments(arguments, wanted);
    for (; count < wanted; count++)
        arguments[count] = Py_NewRef(count < call.count ? call.arguments[count] : Py_None);
    in_callback = true;
    PyObject *result = PyObject_Vectorcall(callback, arguments, (size_t)count, NULL);
    if (result && result != Py_None && !name_check(result))
        Py_CLEAR(result);
    if (!result && PyErr_ExceptionMatches(PyExc_RecursionError)) {
        PyErr_Clear(); /* the program is at its limit, and will find that out for itself */
        result = Py_NewRef(Py_None);
    } else if (!result && PyErr_ExceptionMatches(PyExc_Exception)) {
        PyObject *type, *error, *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        PyErr_NormalizeException(&type, &error, &traceback);
        if (traceback)
            PyException_SetTraceback(error, traceback);
        result = call_helper("pyroctx.instrument.probes", "failed", (PyObject *)self, error);
        Py_DECREF(type);
        Py_DECREF(error);
        Py_XDECREF(traceback);
    }
    in_callback = false;
    while (count)
        Py_DECREF(arguments[--count]);
    return result;
}

static inline bool open_implicit(pyroctx_thread *thread, const void *owner, PyObject *name) {
    opening what = {.owner = owner, .flags = PYROCTX_FROM_PYTHON, .mode = IMPLICIT};
    if (name && PEEK(pyroctx_bus_listening) && !(what.name = name_label(name)))
        return false;
    pyroctx_bus_open(thread, running_stack(thread, PyThreadState_Get()), &what);
    label_drop(what.name);
    return !error_waits(thread) || error_raise(thread);
}

static inline bool close_implicit(pyroctx_thread *thread, const void *owner) {
    stack *stack = running_stack(thread, PyThreadState_Get());
    return pyroctx_bus_close(thread, stack, owner, PYROCTX_FROM_PYTHON);
}

bool probe_enter(probe *self, call call) {
    const settings *set = ACQUIRE(self->settings);
    if (!set || in_callback)
        return true;
    if (LIKELY(!set->before))
        return open_implicit(pyroctx_self(), call.owner, set->label);
    PyObject *name = call_back(self, set->before, set->arguments, call);
    bool opened =
        name && open_implicit(pyroctx_self(), call.owner, name == Py_None ? set->label : name);
    Py_XDECREF(name);
    return opened;
}

bool probe_leave(probe *self, call call) {
    const settings *set = ACQUIRE(self->settings);
    if (in_callback)
        return true;
    pyroctx_thread *thread = pyroctx_self();
    if (close_implicit(thread, call.owner) && UNLIKELY(set && set->after)) {
        PyObject *result = call_back(self, set->after, set->arguments, call);
        if (!result)
            return false;
        Py_DECREF(result);
    }
    return !error_waits(thread) || error_raise(thread);
}

static PyObject *kept(PyObject *object) {
    return object == Py_None ? NULL : Py_NewRef(object);
}

static PyObject *probe_set(probe *self, PyObject *given) {
    PyObject *label, *before, *after;
    int arguments;
    if (!PyArg_ParseTuple(given, "OOOi", &label, &before, &after, &arguments) ||
        (label != Py_None && !name_check(label)))
        return NULL;
    if (arguments < 0 || arguments > MAX_ARGUMENTS)
        return PyErr_Format(PyExc_ValueError, "a callback takes at most %d arguments, not %d",
                            MAX_ARGUMENTS, arguments);
    settings *set = NULL;
    if (label != Py_None || before != Py_None || after != Py_None) {
        if (!(set = malloc(sizeof *set)))
            return PyErr_NoMemory();
        *set = (settings){kept(label), kept(before), kept(after), arguments};
    }
    PUBLISH(self->settings, set);
    Py_RETURN_NONE;
}

static PyObject *probe_get(probe *self, PyObject *nothing) {
    (void)nothing;
    const settings *set = ACQUIRE(self->settings);
    settings now = set ? *set : (settings){0};
    return Py_BuildValue("OOOi", now.label ? now.label : Py_None, now.before ? now.before : Py_None,
                         now.after ? now.after : Py_None, now.arguments);
}

/* Among a code object's constants, a probe is written as b"" by pickle and by marshal. */
static PyObject *probe_reduce(PyObject *self, PyObject *nothing) {
    (void)self, (void)nothing;
    return Py_BuildValue("O()", &PyBytes_Type);
}

static int probe_buffer(PyObject *self, Py_buffer *view, int flags) {
    return PyBuffer_FillInfo(view, self, "", 0, 1, flags);
}

PyTypeObject probe_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pyroctx.hooks._bus.Probe",
    .tp_basicsize = sizeof(probe),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = PyType_GenericNew,
    .tp_as_number = &probe_operators,
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = probe_buffer},
    .tp_methods = (PyMethodDef[]){{"set", AS_METHOD(probe_set), METH_VARARGS, NULL},
                                  {"get", AS_METHOD(probe_get), METH_NOARGS, NULL},
                                  {"__reduce__", probe_reduce, METH_NOARGS, NULL},
                                  {0}},
};

static PyObject *implicit_push(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *owner, *name;
    if (!PyArg_ParseTuple(arguments, "OO", &owner, &name) || !name_check(name))
        return NULL;
    pyroctx_thread *thread = pyroctx_self();
    return open_implicit(thread, owner, name) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *implicit_pop(PyObject *module, PyObject *owner) {
    (void)module;
    pyroctx_thread *thread = pyroctx_self();
    if (!close_implicit(thread, owner) && !PEEK(thread->busy))
        pyroctx_bus_fault(FAULT_EXTRA_END, PEEK(pyroctx_bus_attached));
    return none_or_error(thread);
}

int probes_setup(PyObject *module) {
    static PyMethodDef functions[] = {
        {"implicit_push", implicit_push, METH_VARARGS, NULL},
        {"implicit_pop", implicit_pop, METH_O, NULL},
        {0},
    };
    return PyModule_AddType(module, &probe_type) || PyModule_AddFunctions(module, functions) ||
           PyModule_AddFunctions(module, frame_functions) ||
           PyModule_AddFunctions(module, callable_functions);
}
