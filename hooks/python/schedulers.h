/* Asking asyncio, Trio and greenlet what is running. A library counts once the program has imported
 * enough of it. Nothing here imports or raises, and only the libraries' compiled parts are called,
 * so a mark runs no Python code. Call these with no exception set. */
#ifndef PYROCTX_SCHEDULERS_H
#define PYROCTX_SCHEDULERS_H

#include "extension.h"

/* A new reference to the running task or greenlet; null if it is the thread itself. */
PyObject *scheduler_running(PyThreadState *state, bool *is_greenlet);
/* A new reference to the coroutine of a task, or null. */
PyObject *scheduler_coroutine_of(PyObject *task);

/* While tools are on, has greenlet report this thread's switches to tasks_greenlet_switched. */
void scheduler_trace_greenlets(void);
/* A new reference to the context of a greenlet, or null. */
PyObject *scheduler_context_of(PyObject *greenlet);

int schedulers_setup(void);

#endif
