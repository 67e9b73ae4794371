/* Controlling tools from Python. Each tool is a capsule, which Python loads, attaches, detaches and
 * unloads, in that order. */
#include "listeners.h"

#include "files.h"
#include "pauses.h"

static const char CAPSULE[] = "pyroctx.tool.1", UNLOADED[] = "pyroctx.tool.unloaded";

static const char *open_python(pyroctx_tool *public) {
    const char *columns = pyroctx_setting(public, "pyroctx.columns");
    public->abi = PYROCTX_ABI;
    public->flags = (uint32_t)atoi(pyroctx_setting(public, "pyroctx.flags"));
    if (columns)
        pyroctx_record(public, pyroctx_setting(public, "pyroctx.format"), 1, columns);
    return NULL;
}

/* `settings` is a tuple of bytes: key, value, ... */
static tool *load(const char *library, PyObject *settings) {
    Py_ssize_t count = PyTuple_GET_SIZE(settings), i = 0;
    const char **texts = PyMem_Calloc((size_t)count + 1, sizeof *texts);
    if (!texts)
        return (tool *)PyErr_NoMemory();
    while (i < count && (texts[i] = PyBytes_AsString(PyTuple_GET_ITEM(settings, i))))
        i++;
    char error[1024];
    tool *made = NULL;
    if (i == count && !(made = pyroctx_bus_load(library, library ? NULL : open_python, texts, error,
                                                sizeof error)))
        PyErr_Format(PyExc_OSError, "%s", error);
    PyMem_Free(texts);
    return made;
}

static PyObject *load_native(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *library;
    PyObject *settings;
    if (!PyArg_ParseTuple(arguments, "yO!", &library, &PyTuple_Type, &settings))
        return NULL;
    tool *made = load(library, settings);
    return made ? PyCapsule_New(made, CAPSULE, NULL) : NULL;
}

static PyObject *load_python(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *calls, *on_error, *settings;
    if (!PyArg_ParseTuple(arguments, "O!OO!", &PyTuple_Type, &calls, &on_error, &PyTuple_Type,
                          &settings))
        return NULL;
    tool *made = load(NULL, settings);
    if (!made)
        return NULL;
    made->release = listener_free;
    if (listener_create(made, calls, on_error))
        return PyCapsule_New(made, CAPSULE, NULL);
    pyroctx_bus_unload(made);
    return NULL;
}

static int unpack(PyObject *capsules, tool *tools[MAX_TOOLS]) {
    if (!PyTuple_Check(capsules) || PyTuple_GET_SIZE(capsules) > MAX_TOOLS) {
        PyErr_SetString(PyExc_TypeError, "expected a tuple of tools");
        return -1;
    }
    int count = (int)PyTuple_GET_SIZE(capsules);
    for (int i = 0; i < count; i++)
        if (!(tools[i] = PyCapsule_GetPointer(PyTuple_GET_ITEM(capsules, i), CAPSULE)))
            return -1;
    return count;
}

static PyObject *attach(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *capsules;
    const uint8_t *order;
    Py_ssize_t size;
    tool *tools[MAX_TOOLS];
    int count;
    if (!PyArg_ParseTuple(arguments, "Oy#", &capsules, &order, &size) ||
        (count = unpack(capsules, tools)) < 0)
        return NULL;
    if (size != PYROCTX_KINDS * 2 * count)
        return PyErr_Format(PyExc_ValueError, "the order does not fit the tools");
    return pyroctx_bus_attach(tools, count, order) ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static PyObject *detach(PyObject *module, PyObject *capsules) {
    (void)module;
    tool *tools[MAX_TOOLS];
    int count = unpack(capsules, tools);
    if (count < 0)
        return NULL;
    pyroctx_thread *thread = pyroctx_self();
    listeners_catch_up(thread);
    PyThreadState *state = PyEval_SaveThread();
    bool whole = pyroctx_bus_detach(tools, count);
    PyEval_RestoreThread(state);
    listeners_catch_up(thread);
    for (int i = 0; i < count; i++)
        listener_switch_off(tools[i]);
    return PyBool_FromLong(whole);
}

static PyObject *flush(PyObject *module, PyObject *capsule) {
    (void)module;
    tool *owner = PyCapsule_GetPointer(capsule, CAPSULE);
    if (owner && owner->public.flush) {
        PyThreadState *state = PyEval_SaveThread();
        owner->public.flush(&owner->public);
        PyEval_RestoreThread(state);
    }
    return owner ? Py_NewRef(Py_None) : NULL;
}

static PyObject *follow_program(PyObject *module, PyObject *arguments) {
    (void)module;
    int file;
    if (!PyArg_ParseTuple(arguments, "i", &file))
        return NULL;
    return listeners_follow_program(file) ? Py_NewRef(Py_None) : PyErr_SetFromErrno(PyExc_OSError);
}

static PyObject *deliver_from_program(PyObject *module, PyObject *capsules) {
    (void)module;
    tool *tools[MAX_TOOLS];
    if (unpack(capsules, tools) < 0)
        return NULL;
    bool any = listeners_deliver_from_program(tools);
    pyroctx_thread *thread = pyroctx_self();
    return error_waits(thread) ? error_raise(thread) : PyBool_FromLong(any);
}

/* Runs in a C program's helper process. It adds the faults that the program's bus counted for one
 * of the helper's tools. */
static PyObject *add_faults(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *capsule;
    unsigned what;
    unsigned long long count;
    tool *owner;
    if (!PyArg_ParseTuple(arguments, "OIK", &capsule, &what, &count) ||
        !(owner = PyCapsule_GetPointer(capsule, CAPSULE)))
        return NULL;
    if (count && what < FAULT_COUNT) {
        owner->faults[what] += count - 1;
        pyroctx_bus_fault(what, 1u << owner->slot); /* adds the last one, and writes the sum */
    }
    Py_RETURN_NONE;
}

static PyObject *raise_held(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    return none_or_error(pyroctx_self());
}

static PyObject *switch_off(PyObject *module, PyObject *capsule) {
    (void)module;
    tool *owner = PyCapsule_GetPointer(capsule, CAPSULE);
    if (owner)
        listener_switch_off(owner);
    return owner ? Py_NewRef(Py_None) : NULL;
}

static PyObject *note(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *capsule;
    const char *text;
    if (!PyArg_ParseTuple(arguments, "Os", &capsule, &text))
        return NULL;
    /* A hook that was stuck may fail after its tool was unloaded. */
    if (PyCapsule_IsValid(capsule, CAPSULE))
        pyroctx_note(&((tool *)PyCapsule_GetPointer(capsule, CAPSULE))->public, text);
    Py_RETURN_NONE;
}

static PyObject *unload(PyObject *module, PyObject *capsule) {
    (void)module;
    tool *owner = PyCapsule_GetPointer(capsule, CAPSULE);
    if (!owner)
        return NULL;
    PyCapsule_SetName(capsule, UNLOADED);
    pyroctx_bus_unload(owner);
    Py_RETURN_NONE;
}

static PyObject *faults(PyObject *module, PyObject *capsule) {
    (void)module;
    tool *owner = PyCapsule_GetPointer(capsule, CAPSULE);
    PyObject *counts = owner ? PyTuple_New(FAULT_COUNT) : NULL;
    for (int i = 0; counts && i < FAULT_COUNT; i++) {
        PyObject *count = PyLong_FromUnsignedLongLong(owner->faults[i]);
        if (count)
            PyTuple_SET_ITEM(counts, i, count);
        else
            Py_CLEAR(counts);
    }
    return counts;
}

static PyObject *file_of(PyObject *module, PyObject *capsule) {
    (void)module;
    tool *owner = PyCapsule_GetPointer(capsule, CAPSULE);
    if (!owner)
        return NULL;
    bool on_disk;
    const char *path = pyroctx_bus_file_path(owner, &on_disk);
    if (!path)
        Py_RETURN_NONE;
    if (on_disk)
        return Py_BuildValue("NO", PyUnicode_DecodeFSDefault(path), Py_None);
    /* A running tool's file may grow between the two calls. */
    for (size_t size = 0;;) {
        PyObject *image = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
        if (!image)
            return NULL;
        size_t full = pyroctx_bus_file_image(owner, PyBytes_AS_STRING(image), size);
        if (full == size)
            return Py_BuildValue("NN", PyUnicode_DecodeFSDefault(path), image);
        Py_DECREF(image);
        size = full;
    }
}

static PyObject *as_tool(PyObject *module, PyObject *function) {
    (void)module;
    pyroctx_thread *thread = pyroctx_self();
    if (PEEK(thread->busy))
        return PyObject_CallNoArgs(function);
    thread_enter(thread);
    PyObject *result = PyObject_CallNoArgs(function);
    thread_leave(thread);
    return result;
}

/* Returns the variable's value. The bus sets it with setenv, which os.environ does not see. */
static PyObject *pauses_variable(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    const char *value = getenv(PAUSES_VARIABLE);
    return Py_BuildValue("{ss}", PAUSES_VARIABLE, value ? value : "");
}

PyMethodDef control_functions[] = {
    {"load_native", load_native, METH_VARARGS, NULL},
    {"load_python", load_python, METH_VARARGS, NULL},
    {"attach", attach, METH_VARARGS, NULL},
    {"detach", detach, METH_O, NULL},
    {"flush", flush, METH_O, NULL},
    {"follow_program", follow_program, METH_VARARGS, NULL},
    {"deliver_from_program", deliver_from_program, METH_O, NULL},
    {"add_faults", add_faults, METH_VARARGS, NULL},
    {"raise_held", raise_held, METH_NOARGS, NULL},
    {"switch_off", switch_off, METH_O, NULL},
    {"note", note, METH_VARARGS, NULL},
    {"unload", unload, METH_O, NULL},
    {"faults", faults, METH_O, NULL},
    {"file_of", file_of, METH_O, NULL},
    {"pauses_variable", pauses_variable, METH_NOARGS, NULL},
    {"as_tool", as_tool, METH_O, NULL},
    {0},
};
