/* Counts: amounts that a program adds to its innermost open region. */
#ifndef PYROCTX_COUNTS_H
#define PYROCTX_COUNTS_H

#include "instants.h"

/* Whether a tool may hear a count now. Ask before naming one. */
static inline bool count_is_heard(void) {
    return PEEK(pyroctx_bus_listening) && instant_is_heard(PYROCTX_COUNT);
}

/* On the thread that is running `stack`. */
PYROCTX_API void pyroctx_bus_count(pyroctx_thread *thread, stack *stack, const pyroctx_label *name,
                                   double amount, unsigned flags);

/* The tools whose sampler passed over the call that a count on this stack would belong to. They
 * lack that call's time, so its amounts would inflate their rates. Inside the gate. */
toolset counts_unwanted_by(const pyroctx_thread *thread, const table *table, const stack *stack);

#endif
