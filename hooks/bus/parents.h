/* Span ids, and nesting under a region of another thread or task.
 *
 * Tools hear different spans, so each has its own idea of an event's parent. A frame notes which
 * tools know it by an id, and a parent is found by looking down the stack. */
#ifndef PYROCTX_PARENTS_H
#define PYROCTX_PARENTS_H

#include "tools.h"

/* Every span that has begun so far has an id up to this one. */
uint64_t parents_last_id(void);
/* The id of the nearest span from `open` down that the tool heard begin, or 0. Inside the gate. */
uint64_t parent_id(const tool *tool, const stack *stack, const frame *open);
/* Gives a span a new id, and its parents. A range has no stack and no frame. Inside the gate. */
void span_identify(const table *table, span *span, const stack *stack, frame *open);

/* Where a stack stood. Any thread may keep and adopt a copy, for any length of time. */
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
/* What opens from now on nests under `at`, until it is left. Neither call changes a level. */
PYROCTX_API void pyroctx_bus_adopt(pyroctx_thread *thread, stack *stack, const void *owner,
                                   const position *at);
PYROCTX_API void pyroctx_bus_leave_adopted(pyroctx_thread *thread, stack *stack, const void *owner,
                                           unsigned flags);

#endif
