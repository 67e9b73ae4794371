/* The Python extension. A step makes hundreds of module calls, so calls inside a known model run
 * none of our Python code. _extension.pyi describes these functions. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "parts.h"

static PyObject *_Atomic names, *_Atomic ask;
/* Interns the names: each maps to itself. Places point into these strings, so none is freed. */
static PyObject *lasting;

static PyObject *follow(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *new_names, *new_ask;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyDict_Type, &new_names, &new_ask))
        return NULL;
    /* The previous objects are not released, since another thread may still be using them. */
    names = Py_NewRef(new_names);
    ask = Py_NewRef(new_ask);
    modules_forget();
    Py_RETURN_NONE;
}

static PyObject *keep(PyObject *module, PyObject *name) {
    (void)module;
    return PyUnicode_AsUTF8(name) ? Py_XNewRef(PyDict_SetDefault(lasting, name, name)) : NULL;
}

/* A borrowed reference. */
static PyObject *name_of(PyObject *called) {
    const void *innermost;
    uint32_t running = modules_running(&innermost);
    PyObject *id = running ? PyLong_FromVoidPtr(called) : NULL;
    PyObject *name = id ? PyDict_GetItemWithError(names, id) : NULL;
    Py_XDECREF(id);
    if (name || PyErr_Occurred())
        return name;
    /* Pass `innermost` only as an id: greenlets can end calls out of order, so it may be freed. */
    name = PyObject_CallFunction(ask, "OK", called, (unsigned long long)(uintptr_t)innermost);
    Py_XDECREF(name); /* `lasting` holds it */
    return name;
}

static PyObject *enter(PyObject *module, PyObject *called) {
    (void)module;
    if (compiling_now())
        Py_RETURN_NONE;
    PyObject *name = name_of(called);
    const char *text = name ? PyUnicode_AsUTF8(name) : NULL;
    return text ? Py_NewRef(module_enter(called, text) ? name : Py_None) : NULL;
}

static PyObject *leave(PyObject *module, PyObject *called) {
    (void)module, (void)called;
    if (!compiling_now())
        module_leave();
    Py_RETURN_NONE;
}

static PyObject *is_in_module(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    const void *innermost;
    return PyBool_FromLong(modules_running(&innermost));
}

static PyObject *attach(PyObject *module, PyObject *arguments) {
    (void)module;
    unsigned long long node, number;
    if (!PyArg_ParseTuple(arguments, "KK", &node, &number))
        return NULL;
    return Py_BuildValue("z", engine_attach((const uint64_t *)(uintptr_t)node, number));
}

static PyObject *enter_backward(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    backward_enter();
    Py_RETURN_NONE;
}

static PyObject *leave_backward(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    backward_leave();
    Py_RETURN_NONE;
}

static PyObject *place_of_call(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    return PyCapsule_New((void *)place_now(), "place", NULL);
}

static PyObject *enter_recompute(PyObject *module, PyObject *called_at) {
    (void)module;
    recompute_enter(PyCapsule_IsValid(called_at, "place") ? PyCapsule_GetPointer(called_at, "place")
                                                          : NULL);
    Py_RETURN_NONE;
}

static PyObject *leave_recompute(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    recompute_leave();
    Py_RETURN_NONE;
}

static PyObject *set_compiling(PyObject *module, PyObject *on) {
    (void)module;
    compiling_set(on == Py_True);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"follow", follow, METH_VARARGS, NULL},
    {"keep", keep, METH_O, NULL},
    {"enter", enter, METH_O, "enter(module, /)\n--\n\n"},
    {"leave", leave, METH_O, "leave(module, /)\n--\n\n"},
    {"is_in_module", is_in_module, METH_NOARGS, NULL},
    {"attach", attach, METH_VARARGS, NULL},
    {"enter_backward", enter_backward, METH_NOARGS, NULL},
    {"leave_backward", leave_backward, METH_NOARGS, NULL},
    {"place_of_call", place_of_call, METH_NOARGS, NULL},
    {"enter_recompute", enter_recompute, METH_O, NULL},
    {"leave_recompute", leave_recompute, METH_NOARGS, "leave_recompute()\n--\n\n"},
    {"set_compiling", set_compiling, METH_O, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__extension(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_extension", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = (lasting = PyDict_New()) ? PyModule_Create(&definition) : NULL;
#ifdef Py_GIL_DISABLED
    if (module)
        PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
