/* A probe turns the calls of one function into regions, with no wrapper around the function. A
 * decorator gives a probe its marks (marks.c), and an instrumenter gives it its settings
 * (pyroctx/instrument/probes.py). Any thread that may run Python may fire a probe. */
#ifndef PYROCTX_PROBES_H
#define PYROCTX_PROBES_H

#include "calls.h"

enum { MAX_ARGUMENTS = 8 };

/* A probe's settings are replaced whole and never freed, so a reader needs no lock. */
typedef struct {
    PyObject *label, *before, *after; /* each may be null */
    int arguments;                    /* how many the two callbacks take */
} settings;

typedef struct {
    PyObject_HEAD const settings *_Atomic settings; /* null unless it is instrumented */
    PyObject *marks; /* null, or a tuple of scopes, outermost first */
    PyObject *plain; /* on 3.11, the code that was rewritten to fire this probe */
    int code_flags;
    bool fires; /* whether its code fires it now */
} probe;

extern PyTypeObject probe_type;

typedef struct {
    PyObject *const *each;
    Py_ssize_t count;
} call_arguments;

/* One call, identified by the address `owner`. If `arguments` is null, the call is the running
 * Python frame. The struct has only two words, so that it is passed in registers. */
typedef struct call {
    const void *owner;
    const call_arguments *arguments;
} call;

/* ---- probes.c ---- */

probe *probe_new(PyObject *marks, int code_flags);
/* The events of a call. Each function returns false with an exception set on failure. Call
 * probe_end after every probe_start, even a failed one. It does nothing if the call is not open. */
bool probe_start(probe *self, call call);
bool probe_end(probe *self, call call);
/* Faster versions of those two, for the running Python frame. */
bool probe_start_frame(probe *self, PyThreadState *state);
bool probe_end_frame(probe *self, PyThreadState *state);
bool probe_yield(probe *self, call call);
bool probe_await(probe *self, call call);
bool probe_after_yield(probe *self, call call);
/* This is also safe for a call that is already running. */
bool probe_resume(probe *self, call call);
/* Calls pyroctx's own Python code, hidden from debuggers, profilers and coverage tools. */
PyObject *call_untraced(PyObject *function, PyObject *const *arguments, size_t count);
/* Calls `handler(first, exception)` with the pending exception. A null `first` is left out. */
PyObject *hand_error_to(PyObject *handler, PyObject *first);

/* A call's result or exception, saved while the call's end is sent to the bus. */
typedef struct {
    PyObject *result, *type, *error, *traceback;
} outcome;

static inline outcome outcome_of(PyObject *result) {
    outcome made = {.result = result};
    PyErr_Fetch(&made.type, &made.error, &made.traceback);
    return made;
}

/* If `fine`, restores the saved result or exception. Otherwise it drops them, and the bus's
 * exception stays set. */
static inline PyObject *outcome_if(bool fine, outcome saved) {
    if (fine) {
        PyErr_Restore(saved.type, saved.error, saved.traceback);
        return saved.result;
    }
    Py_XDECREF(saved.type);
    Py_XDECREF(saved.error);
    Py_XDECREF(saved.traceback);
    Py_XDECREF(saved.result);
    return NULL;
}

/* ---- callables.c: the probes of functions written in C ---- */

extern PyMethodDef callable_functions[];

/* ---- phases.c: regions whose ends an instrumenter infers ---- */

extern PyMethodDef phase_functions[];

/* ---- marks.c and proxies.c: `region` and `kernel` as decorators ---- */

int marks_setup(PyObject *module);
extern PyTypeObject proxy_type;
/* pyroctx.decorators.follow */
extern PyObject *follow_result;

#endif
