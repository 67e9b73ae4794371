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
    /* For PYROCTX_UNINTERRUPTED. Each switch of tasks or greenlets changes the thread's version. */
    uint64_t context_version;
    bool suspended;
    span span;
} floater;

uint64_t floating_new_key(void);
/* These four are called inside the gate. Several spans may have one key: the latest is meant.
 * Reserve returns null if the span cannot be kept, which is then counted as lost. */
floater *floating_reserve(pyroctx_thread *thread, uint64_t key);
void floating_insert(floater *begun);
floater *floating_remove(uint64_t key);
bool floating_end(pyroctx_thread *thread, uint64_t key, unsigned flags);
/* The same from outside the gate. Returns whether there was such a span. */
PYROCTX_API bool pyroctx_bus_end_floating(pyroctx_thread *thread, uint64_t key, unsigned flags);

bool floating_is_open(uint64_t key);
/* For the time that a generator is suspended. They apply to every span with the key. */
void floating_suspend(uint64_t key, uint64_t now, bool stops_clock);
void floating_start_clock(uint64_t key, uint64_t now);

/* The tools that heard the span begin. */
toolset floating_tools(uint64_t key);

/* Calls `visit` for each span, and then frees it if no tool is left to hear it. */
void floating_visit(void (*visit)(span *open, void *context), void *context);
void floating_free_spares(pyroctx_thread *thread);
void floating_forked(void);

#endif
