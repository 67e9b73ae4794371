/* The part of frames.h that is the same for every version of Python. */
#include "frames.h"

#if !HAS_MONITORING
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#endif

static Py_ssize_t extra_index = -1;

probe *probe_in(PyObject *code) {
    void *found = NULL;
    if (extra_index >= 0 && PyCode_Check(code))
        PyUnstable_Code_GetExtra(code, extra_index, &found);
    return found;
}

static void release_probe(void *held) {
    Py_XDECREF((PyObject *)held);
}

bool attach_probe(PyObject *code, probe *given) {
    if (extra_index < 0 && (extra_index = PyUnstable_Eval_RequestCodeExtraIndex(release_probe)) < 0)
        return PyErr_Format(PyExc_RuntimeError, "other tools hold every slot of a code object");
    if (PyUnstable_Code_SetExtra(code, extra_index, given) < 0)
        return PyErr_NoMemory();
    Py_INCREF(given);
    return true;
}

probe *probe_for(PyObject *object, PyObject *marks) {
    const PyCodeObject *code = (PyCodeObject *)object;
    /* A marked generator that stands for an await is timed as a coroutine is. */
    return probe_new(marks, marks && code_yields_awaits(code) ? CO_COROUTINE : code->co_flags);
}

PyObject *code_with_marks(PyObject *code, PyObject *marks) {
    PyObject *copy = code_copy(code);
    probe *made = copy ? probe_for(copy, marks) : NULL;
    if (!made || !attach_probe(copy, made))
        Py_CLEAR(copy);
    Py_XDECREF(made);
    return copy;
}

PyObject *function_with_code(PyObject *function, PyObject *code) {
    PyFunctionObject *old = (PyFunctionObject *)function;
    PyFunctionObject *made = (PyFunctionObject *)PyFunction_New(code, old->func_globals);
    if (!made)
        return NULL;
#define SHARE(field) Py_XSETREF(made->func_##field, Py_XNewRef(old->func_##field))
    SHARE(builtins);
    SHARE(name);
    SHARE(qualname);
    SHARE(module);
    SHARE(doc);
    SHARE(defaults);
    SHARE(closure);
    SHARE(annotations);
#if PY_VERSION_HEX >= 0x030E0000
    SHARE(annotate);
#endif
#if HAS_MONITORING
    SHARE(typeparams);
    /* From 3.13 Python specializes calls only to functions that have a version, and only `def`
     * gives them one. */
    if (old->func_version == ((PyCodeObject *)old->func_code)->co_version)
        made->func_version = ((PyCodeObject *)code)->co_version;
#endif
    if ((old->func_kwdefaults && !(made->func_kwdefaults = PyDict_Copy(old->func_kwdefaults))) ||
        (old->func_dict && !(made->func_dict = PyDict_Copy(old->func_dict))))
        Py_CLEAR(made);
    return (PyObject *)made;
}

/* Returns the code to run instead of `code`. From 3.12 that is the same object. */
static PyObject *probe_code(PyObject *module, PyObject *code) {
    (void)module;
    if (!PyCode_Check(code))
        return PyErr_Format(PyExc_TypeError, "expected a code object, not %R", code);
    return probe_in(code) ? Py_NewRef(code) : code_that_fires(code, NULL);
}

static PyObject *probe_of(PyObject *module, PyObject *code) {
    (void)module;
    probe *found = probe_in(code);
    return Py_NewRef(found ? (PyObject *)found : Py_None);
}

PyMethodDef frame_functions[] = {
    {"probe_code", probe_code, METH_O, NULL},
    {"probe_of", probe_of, METH_O, NULL},
    {"first_argument", first_argument, METH_O, NULL},
#if !HAS_MONITORING
    {"replace_constant", replace_constant, METH_VARARGS, NULL},
#endif
    {0},
};
