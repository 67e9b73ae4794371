/* A stack for each task and each greenlet. extension.h has the way to the running one. */
#ifndef PYROCTX_TASKS_H
#define PYROCTX_TASKS_H

#include "extension.h"

/* While tools are on, these two close what a task or a greenlet leaves open, as it ends. */
void tasks_coroutine_stopped(PyObject *coroutine);
void tasks_greenlet_switched(PyObject *origin, bool origin_is_dead, PyObject *target);

int tasks_setup(PyObject *module);

#endif
