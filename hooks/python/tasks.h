/* A stack for each task and each greenlet. A task owns its stack until the task is freed.
 * running_stack in extension.h finds the running one. Any thread that may run Python may call these
 * functions. */
#ifndef PYROCTX_TASKS_H
#define PYROCTX_TASKS_H

#include "extension.h"

/* While tools are on, these two close the regions that a task or a greenlet leaves open when it
 * ends. */
void tasks_coroutine_stopped(PyObject *coroutine);
void tasks_greenlet_switched(PyObject *origin, bool origin_is_dead, PyObject *target);

int tasks_setup(PyObject *module);

#endif
