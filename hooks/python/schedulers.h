/* Asking asyncio, Trio and greenlet what is running. A library is asked only once the program has
 * imported the modules that we need. Nothing here imports or raises. Only the libraries' compiled
 * parts are called, so a mark runs no Python code. Any thread that may run Python may call these
 * functions, with no exception set. */
#ifndef PYROCTX_SCHEDULERS_H
#define PYROCTX_SCHEDULERS_H

#include "extension.h"

/* Returns a new reference to the running task or greenlet, or null if the thread is in neither. */
PyObject *scheduler_running(PyThreadState *state, bool *is_greenlet);
/* Returns a new reference to the coroutine of a task, or null. */
PyObject *scheduler_coroutine_of(PyObject *task);

/* Makes greenlet report this thread's switches to tasks_greenlet_switched while tools are on. */
void scheduler_trace_greenlets(void);
/* Returns a new reference to the context of a greenlet, or null. */
PyObject *scheduler_context_of(PyObject *greenlet);

int schedulers_setup(void);

#endif
