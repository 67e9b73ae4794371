/* Span ids, and nesting under a region of another thread or task. Only the thread that is running a
 * stack may pass it to these functions.
 *
 * Tools receive different spans, so an event's parent differs from tool to tool. A frame records
 * which tools received its span id, and a parent is found by searching down the stack. */
#ifndef PYROCTX_PARENTS_H
#define PYROCTX_PARENTS_H

#include "tools.h"

/* Returns the highest span id so far. */
uint64_t parents_last_id(void);
/* Returns the id of the nearest span, from `open` down, whose begin the tool received, or 0. Call
 * it inside the gate. */
uint64_t parent_id(const tool *tool, const stack *stack, const frame *open);
/* Gives a span a new id, and its parent id for each tool. For a range, `stack` and `open` are null.
 * Call it inside the gate. */
void span_identify(const table *table, span *span, const stack *stack, frame *open);

/* A snapshot of a stack's top. Any thread may keep a copy for any length of time, and adopt it. */
typedef struct {
    uint32_t path, generation, count;
    toolset counts_unwanted; /* see counts.h */
    struct {
        uint64_t span_id;
        toolset tools;
    } parents[MAX_TOOLS]; /* a copy needs only the first `count` */
} position;

static inline size_t position_size(const position *at) {
    return offsetof(position, parents) + at->count * sizeof *at->parents;
}

PYROCTX_API void pyroctx_bus_locate(pyroctx_thread *thread, stack *stack, position *into);
/* Regions that open after pyroctx_bus_adopt nest under `at`, until pyroctx_bus_leave_adopted.
 * Neither call changes a level. */
PYROCTX_API void pyroctx_bus_adopt(pyroctx_thread *thread, stack *stack, const void *owner,
                                   const position *at);
PYROCTX_API void pyroctx_bus_leave_adopted(pyroctx_thread *thread, stack *stack, const void *owner,
                                           unsigned flags);

#endif
