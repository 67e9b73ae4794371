/* All that probes need of CPython's functions, code objects and frames.
 *
 * A code object carries its probe, and the address of the running frame owns the region. From 3.12
 * sys.monitoring fires the probes (monitoring.c), and on 3.11 rewritten bytecode does
 * (rewriting.c). The caller may run Python. */
#ifndef PYROCTX_FRAMES_H
#define PYROCTX_FRAMES_H

#include "probes.h"

extern PyNumberMethods probe_operators;
extern PyMethodDef frame_functions[];
/* New references to the first arguments of the running frame. Returns how many there are. */
int frame_arguments(PyObject **into, int most);
probe *probe_in(PyObject *code);
/* A copy of the code with a probe that has these marks, and does not fire yet. */
PyObject *code_with_marks(PyObject *code, PyObject *marks);
/* Like the function in all but its code and its identity. Its __dict__ is a copy. */
PyObject *function_with_code(PyObject *function, PyObject *code);
/* For code with marks: a new reference to the code to run, so that its probe fires or does not.
 * From 3.12 that is the same object. */
PyObject *code_switched(PyObject *code, bool fires);
/* Prepares what code_switched needs when the first tool starts, and undoes it after the last. */
bool frames_switch(bool tools_on);
/* Moves generators and coroutines that have yet to start to the code that `switched` gives. */
bool switch_unstarted(PyObject *(*switched)(PyObject *code));

/* ---- Between frames.c and the file for the version ---- */

probe *probe_for(PyObject *code, PyObject *marks);
bool attach_probe(PyObject *code, probe *given);
/* The code to run so that a new probe fires. */
PyObject *code_that_fires(PyObject *code, PyObject *marks);
/* A copy with no probe. */
PyObject *code_copy(PyObject *code);
PyObject *first_argument(PyObject *module, PyObject *frame);
PyObject *replace_constant(PyObject *module, PyObject *arguments); /* on 3.11 only */

static inline PyObject *none_if(bool fine) {
    return fine ? Py_NewRef(Py_None) : NULL;
}

#endif
