/* Seeing a generator yield, resume or die, and a task's coroutine finish, when nothing of ours is
 * in its code. While tools are on, we stand in for the C functions through which Python runs them.
 * From 3.12 Python runs most steps of a generator without those, and sys.monitoring reports them,
 * for the code of only those generators that have opened a region. */
#ifndef PYROCTX_STEPS_H
#define PYROCTX_STEPS_H

#include "extension.h"

extern _Atomic bool steps_followed;

static inline bool steps_are_followed(void) {
    return PEEK(steps_followed);
}

void steps_follow(bool on);
/* Asks for the steps of a running generator. `last` is 0, or what this returned for it before. */
uint32_t steps_watch(PyObject *generator, uint32_t last);
int steps_setup(void);

/* The part for next() and send(), which from 3.12 is in monitoring.c. */
void ordinary_steps_follow(bool on);
int ordinary_steps_setup(void);

#endif
