/* What the parts of the extension pyroctx.hooks._bus share. Unless a comment says otherwise, the
 * caller may run Python. Nothing here relies on the GIL to keep threads apart. */
#ifndef PYROCTX_EXTENSION_H
#define PYROCTX_EXTENSION_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "nesting.h"

#define AS_METHOD(function) (PyCFunction)(void (*)(void))(function)

/* ---- names.c: between str and labels ---- */

typedef struct {
    PyObject *_Atomic text;
    const pyroctx_label *label;
} known_name;

enum { NAME_SLOTS = 1 << 18 };
extern known_name known_names[NAME_SLOTS];

bool name_refuse(PyObject *text);
const pyroctx_label *name_intern(PyObject *text);
PyObject *name_text(const pyroctx_label *label);
extern PyObject *kind_names[PYROCTX_KINDS];
int names_setup(void);

/* These two set an exception on failure. Give the label to label_drop afterwards. */
static inline bool name_check(PyObject *text) {
    return LIKELY(PyUnicode_Check(text)) || name_refuse(text);
}

static inline const pyroctx_label *name_label(PyObject *text) {
    known_name *known = &known_names[(size_t)((PyASCIIObject *)text)->hash % NAME_SLOTS];
    return LIKELY(ACQUIRE(known->text) == text) ? known->label : name_intern(text);
}

/* ---- tasks.c: which stack is running ---- */

stack *tasks_switch(pyroctx_thread *thread, PyThreadState *state);
PyObject *tasks_new_stack(PyObject *module, PyObject *nothing);

/* Python counts every switch of context, and so every switch of task. */
static inline uint64_t context_version(const PyThreadState *state) {
    return state->context_ver + (state->id << 40);
}

static inline stack *running_stack(pyroctx_thread *thread, PyThreadState *state) {
    if (UNLIKELY(PEEK(thread->busy)))
        return &thread->inside_tool;
    return LIKELY(context_version(state) == thread->context_version) ? thread->stack
                                                                     : tasks_switch(thread, state);
}

/* ---- listeners.c: Python tools as rows of the bus ---- */

/* `calls` is a tuple of (kind, is an end, function, its arguments as bytes). */
bool listener_create(tool *owner, PyObject *calls, PyObject *on_error);
/* These two accept a native tool, and leave it alone. */
void listener_switch_off(tool *owner);
void listener_free(tool *owner);
void listeners_catch_up(pyroctx_thread *thread);

/* An exception that must reach the program waits in `thread->error` until the bus is done. */
void error_hold(pyroctx_thread *thread);
PyObject *error_raise(pyroctx_thread *thread);

static inline bool error_waits(const pyroctx_thread *thread) {
    return UNLIKELY(thread->error) && !PEEK(thread->busy);
}

static inline PyObject *none_or_error(pyroctx_thread *thread) {
    return error_waits(thread) ? error_raise(thread) : Py_NewRef(Py_None);
}

/* ---- scopes.c: what `with` takes ---- */

int scopes_setup(PyObject *module);

/* ---- probes.c: instrumenting functions that nobody marked ---- */

int probes_setup(PyObject *module);

/* ---- control.c: loading, attaching and detaching tools ---- */

extern PyMethodDef control_functions[];

/* ---- module.c ---- */

/* Calls a function of a module of ours that is imported only when it is needed. */
PyObject *call_helper(const char *module, const char *function, PyObject *first, PyObject *second);
/* A vectorcall's arguments as a new tuple, and a new dict or null. */
bool pack_arguments(PyObject *const *given, Py_ssize_t count, PyObject *names, PyObject **arguments,
                    PyObject **keywords);
/* A whole number from 0 up. Sets an exception that names `what` on failure. */
bool parse_count(PyObject *number, const char *what, uint64_t *into);

#endif
