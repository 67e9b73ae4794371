/* Opening and closing regions on a stack. Only the thread that is running it may call these.
 * `flags` are the event's. What does not close in turn goes on to repair.h. */
#ifndef PYROCTX_NESTING_H
#define PYROCTX_NESTING_H

#include "tools.h"

/* What to open. `detail`, if not null, brings the fields that only some kinds have. */
typedef struct {
    const pyroctx_label *name; /* null for a frame that no tool hears of */
    const pyroctx_event *detail;
    const void *owner;
    uint64_t key; /* not 0 for a span that may be suspended: see floating.h */
    uint16_t kind, flags;
    uint32_t mode;
} opening;

/* These return the frame's level; pop returns -1 if no push is innermost. */
PYROCTX_API int pyroctx_bus_open(pyroctx_thread *thread, stack *stack, const opening *what);
/* The same for a push from Python, in a version that the compiler has simplified for it. */
PYROCTX_API int pyroctx_bus_push(pyroctx_thread *thread, stack *stack, const pyroctx_label *name);
/* And for an IMPLICIT region from Python, such as an instrumented call. */
PYROCTX_API int pyroctx_bus_open_implicit(pyroctx_thread *thread, stack *stack,
                                          const pyroctx_label *name, const void *owner);
PYROCTX_API int pyroctx_bus_pop(pyroctx_thread *thread, stack *stack, unsigned flags);
/* Closes the innermost frame of `owner`, and says whether there was one. */
PYROCTX_API bool pyroctx_bus_close(pyroctx_thread *thread, stack *stack, const void *owner,
                                   unsigned flags);
/* Closes the CALL frames of `owner`, if it has any. */
PYROCTX_API void pyroctx_bus_close_call(pyroctx_thread *thread, stack *stack, const void *owner,
                                        unsigned flags);
/* Closes a YIELDS frame, which need not be on this stack, or on any. */
PYROCTX_API void pyroctx_bus_close_key(pyroctx_thread *thread, stack *stack, uint64_t key,
                                       unsigned flags);
/* Closes all that a thread or a task left open, and frees the stack's memory. */
PYROCTX_API void pyroctx_bus_abandon(pyroctx_thread *thread, stack *stack);

/* `name` is null when no tool listens. */
PYROCTX_API uint64_t pyroctx_bus_start(pyroctx_thread *thread, const pyroctx_label *name,
                                       unsigned flags);
PYROCTX_API void pyroctx_bus_stop(pyroctx_thread *thread, uint64_t id, unsigned flags);
/* Says that open ranges may have been ended for their tools, or left behind by a fork. */
void ranges_forgotten(void);

/* Opens an implicit frame just below `first`, and cuts the spans from there up, which go on inside
 * it. The stack must be fresh and have room, and the thread must be outside the gate. */
void open_below(pyroctx_thread *thread, stack *stack, frame *first, const opening *what);

/* Ends the span of a frame that has left the top of its stack. */
void span_end(pyroctx_thread *thread, const frame *closed, unsigned flags);

/* The whole of a begin while no tool listens. False: call the bus. */
static inline bool stack_push_if_off(stack *stack, const void *owner, uint32_t mode) {
    if (UNLIKELY(PEEK(pyroctx_bus_listening) || stack->top == stack->last))
        return false;
    stack_push(stack, owner, mode);
    return true;
}

/* Open and close for a span of a C library. They are quicker, since much about it is fixed. */
void library_open(pyroctx_thread *thread, stack *stack, int kind, const pyroctx_label *name,
                  const pyroctx_event *detail, const void *owner);
void library_close(pyroctx_thread *thread, stack *stack, const void *owner);

#endif
