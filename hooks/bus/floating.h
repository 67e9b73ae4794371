/* Spans that may overlap and may end on any thread: ranges, and regions in tasks and generators.
 * They wait in one table, by key. Each bucket has its own flag, which is held for a few
 * instructions and never while a tool runs. */
#ifndef PYROCTX_FLOATING_H
#define PYROCTX_FLOATING_H

#include "tools.h"

/* Range ids count from 1; all other keys have this bit. */
#define REGION_KEY ((uint64_t)1 << 63)

typedef struct floater {
    struct floater *next;
    uint64_t key;
    span span;
} floater;

/* Inside the gate. Null if the span cannot be kept, which is then counted as lost. */
span *floating_reserve(pyroctx_thread *thread, uint64_t key);
void floating_commit(span *span);
uint64_t floating_new_key(void);
/* Whether the span is still open. Adds to the time that it was suspended. */
bool floating_touch(uint64_t key, uint64_t idle_ns);
/* Whether there was such a span. The latest one ends, if several have the key. */
PYROCTX_API bool pyroctx_bus_end_floating(pyroctx_thread *thread, uint64_t key, unsigned flags);

void floating_take(leftovers *leftovers);
void floating_free_spares(pyroctx_thread *thread);
void floating_forked(void);

#endif
