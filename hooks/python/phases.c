/* The bus's phases, for pyroctx/instrument/phase.py. */
#include "probes.h"

#include "phases.h"

enum { MOST_NAMES = 64 };

static caller caught_up(void) {
    caller who = caller_in(running_state());
    entry_catch_up(who);
    return who;
}

static PyObject *names_around(PyObject *module, PyObject *owner) {
    (void)module;
    caller who = caught_up();
    const pyroctx_label *labels[MOST_NAMES];
    int count = pyroctx_bus_names_around(who.thread, who.stack, owner, labels, MOST_NAMES);
    PyObject *names = PyTuple_New(count);
    for (int i = 0; names && i < count; i++) {
        PyObject *name = name_text(labels[i]);
        if (name)
            PyTuple_SET_ITEM(names, i, name);
        else
            Py_CLEAR(names);
    }
    return names;
}

static PyObject *phase_begin(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *owner, *name;
    int around;
    unsigned long long earlier_ns;
    if (!PyArg_ParseTuple(arguments, "OUiK", &owner, &name, &around, &earlier_ns))
        return NULL;
    opening what = {.detail = &(pyroctx_event){.elapsed_ns = earlier_ns},
                    .owner = owner,
                    .flags = PYROCTX_FROM_PYTHON,
                    .mode = IMPLICIT};
    if (PEEK(pyroctx_bus_listening) && !(what.name = name_label(name)))
        return NULL;
    caller who = caught_up();
    pyroctx_bus_begin_phase(who.thread, who.stack, &what, around);
    label_drop(what.name);
    inheritance_note(who.thread, who.stack);
    return none_or_error(who.thread);
}

static PyObject *phase_end(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *owner;
    int is_whole;
    if (!PyArg_ParseTuple(arguments, "Op", &owner, &is_whole))
        return NULL;
    caller who = caught_up();
    bool was_waiting = pyroctx_bus_end_phase(
        who.thread, who.stack, owner, PYROCTX_FROM_PYTHON | (is_whole ? 0 : PYROCTX_CONTINUES));
    inheritance_note(who.thread, who.stack);
    return error_waits(who.thread) ? error_raise(who.thread) : PyBool_FromLong(was_waiting);
}

PyMethodDef phase_functions[] = {
    {"names_around", names_around, METH_O, NULL},
    {"phase_begin", phase_begin, METH_VARARGS, NULL},
    {"phase_end", phase_end, METH_VARARGS, NULL},
    {0},
};
