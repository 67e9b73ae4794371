/* Floating spans, which may overlap and may end on any thread: ranges, and regions in tasks and
 * generators. One table owns them while they are open, and finds them by key. Any thread may call
 * these functions. Each bucket has a spinlock, which is held for a few instructions and never while
 * a tool runs. */
#ifndef PYROCTX_FLOATING_H
#define PYROCTX_FLOATING_H

#include "tools.h"

/* Range ids count from 1; all other keys have this bit. */
#define REGION_KEY ((uint64_t)1 << 63)

typedef struct floater {
    struct floater *next;
    uint64_t key;
    /* For PYROCTX_UNINTERRUPTED: the thread's context_version at the begin. Each switch of tasks or
     * greenlets changes that version. */
    uint64_t context_version;
    bool suspended;
    span span;
} floater;

uint64_t floating_new_key(void);
/* Call these four inside the gate. If several spans have the same key, the latest is used.
 * floating_reserve returns null if there is no room, and counts the span as dropped. */
floater *floating_reserve(pyroctx_thread *thread, uint64_t key);
void floating_insert(floater *begun);
floater *floating_remove(uint64_t key);
bool floating_end(pyroctx_thread *thread, uint64_t key, unsigned flags);
/* Like floating_end, from outside the gate. Returns whether the span was found. */
PYROCTX_API bool pyroctx_bus_end_floating(pyroctx_thread *thread, uint64_t key, unsigned flags);

bool floating_is_open(uint64_t key);
/* Call these when a generator is suspended and resumed. They apply to every span with the key. */
void floating_suspend(uint64_t key, uint64_t now, bool stops_clock);
void floating_start_clock(uint64_t key, uint64_t now);

/* Returns the tools that received the span's begin. */
toolset floating_tools(uint64_t key);

/* Calls `visit` for each span, and then frees the span if its set of tools is empty. */
void floating_visit(void (*visit)(span *open, void *context), void *context);
void floating_free_spares(pyroctx_thread *thread);
void floating_forked(void);

#endif
