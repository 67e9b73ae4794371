/* Detecting when a generator yields, resumes or is freed, and when a task's coroutine finishes,
 * without changing their code. While tools are on, we replace the C functions through which Python
 * runs them. From 3.12 Python runs most steps of a generator without those functions.
 * sys.monitoring then reports the steps, only for the code of generators that have opened a region.
 * Any thread that may run Python may call these functions. */
#ifndef PYROCTX_STEPS_H
#define PYROCTX_STEPS_H

#include "extension.h"

extern _Atomic bool steps_followed;

static inline bool steps_are_followed(void) {
    return PEEK(steps_followed);
}

void steps_follow(bool on);
/* Turns on the reports of a running generator's steps. `last` is 0, or the previous result for the
 * same generator. */
uint32_t steps_watch(PyObject *generator, uint32_t last);
int steps_setup(void);

/* These handle next() and send(). From 3.12 they are defined in monitoring.c. */
void ordinary_steps_follow(bool on);
int ordinary_steps_setup(void);

#endif
