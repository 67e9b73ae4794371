/* Everything that probes need from CPython's functions, code objects and frames.
 *
 * A code object owns its probe, and the running frame's address is the `owner` of the region. From
 * 3.12, sys.monitoring fires the probes (monitoring.c). On 3.11, rewritten bytecode fires them
 * (rewriting.c). Any thread that may run Python may call these functions. */
#ifndef PYROCTX_FRAMES_H
#define PYROCTX_FRAMES_H

#include "probes.h"

extern PyNumberMethods probe_operators;
extern PyMethodDef frame_functions[];
/* Stores new references to the first arguments of the running frame. Returns their number. */
int frame_arguments(PyObject **into, int most);
probe *probe_in(PyObject *code);
/* Returns a copy of the code, with a probe that has these marks and does not fire yet. */
PyObject *code_with_marks(PyObject *code, PyObject *marks);
/* Returns a copy of the function that runs `code`. Its __dict__ is a copy too. */
PyObject *function_with_code(PyObject *function, PyObject *code);
/* Turns the probe of marked code on or off. Returns a new reference to the code to run, which from
 * 3.12 is the same object. */
PyObject *code_switched(PyObject *code, bool fires);
/* Prepares what code_switched needs when the first tool starts, and undoes it after the last. */
bool frames_switch(bool tools_on);
/* Moves generators and coroutines that have yet to start to the code that `switched` gives. */
bool switch_unstarted(PyObject *(*switched)(PyObject *code));

/* ---- Shared by frames.c and monitoring.c or rewriting.c ---- */

probe *probe_for(PyObject *code, PyObject *marks);
bool attach_probe(PyObject *code, probe *given);
/* Gives the code a new probe, and returns the code to run so that the probe fires. */
PyObject *code_that_fires(PyObject *code, PyObject *marks);
/* Returns a copy of the code with no probe. */
PyObject *code_copy(PyObject *code);
PyObject *first_argument(PyObject *module, PyObject *frame);
PyObject *replace_constant(PyObject *module, PyObject *arguments); /* on 3.11 only */

static inline PyObject *none_if(bool fine) {
    return fine ? Py_NewRef(Py_None) : NULL;
}

#endif
