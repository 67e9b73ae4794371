/* Probes: what turns the calls of one function into regions. Python makes and sets them
 * (pyroctx/instrument/probes.py); any thread that may run Python may fire them. */
#ifndef PYROCTX_PROBES_H
#define PYROCTX_PROBES_H

#include "extension.h"

enum { MAX_ARGUMENTS = 8 };

/* A probe's settings are replaced whole and never freed, so a reader needs no lock. */
typedef struct {
    PyObject *label, *before, *after; /* each may be null */
    int arguments;                    /* how many the two callbacks take */
} settings;

typedef struct {
    PyObject_HEAD const settings *_Atomic settings; /* null while it is off */
} probe;

extern PyTypeObject probe_type;

/* One call, whose address is `owner`. Without `arguments`, it is the running Python frame. */
typedef struct {
    const void *owner;
    PyObject *const *arguments;
    Py_ssize_t count;
} call;

/* Both return false with an exception set. Leave follows every enter, even one that failed,
 * and does nothing if the call is not open. */
bool probe_enter(probe *self, call call);
bool probe_leave(probe *self, call call);

/* frames.c: the probes of Python functions. */
extern PyNumberMethods probe_operators;
extern PyMethodDef frame_functions[];
/* New references to the first arguments of the running frame. Returns how many there are. */
int frame_arguments(PyObject **into, int most);

/* callables.c: the probes of functions written in C. */
extern PyMethodDef callable_functions[];

#endif
