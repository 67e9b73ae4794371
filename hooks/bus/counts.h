/* Counts: amounts that a program adds to its innermost open region. Only the thread that is running
 * a stack may pass it to these functions. */
#ifndef PYROCTX_COUNTS_H
#define PYROCTX_COUNTS_H

#include "instants.h"

/* Whether any tool may receive a count now. Check this before looking up the count's label. */
static inline bool count_is_heard(void) {
    return PEEK(pyroctx_bus_listening) && instant_is_heard(PYROCTX_COUNT);
}

PYROCTX_API void pyroctx_bus_count(pyroctx_thread *thread, stack *stack, const pyroctx_label *name,
                                   double amount, unsigned flags);

/* Returns the tools whose sampler skipped the call that a count on this stack belongs to. Those
 * tools lack the call's time, so the count would inflate their rates. Call it inside the gate. */
toolset counts_unwanted_by(const pyroctx_thread *thread, const table *table, const stack *stack);

#endif
