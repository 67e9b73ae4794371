/* Opening and closing regions on a stack. Only the thread that is running the stack may call these
 * functions. `flags` are the event's flags. An end that is out of order is passed to repair.h. */
#ifndef PYROCTX_NESTING_H
#define PYROCTX_NESTING_H

#include "tools.h"

/* What to open. `detail` is null, or holds the fields that only some kinds have. */
typedef struct {
    const pyroctx_label *name; /* null for a frame that no tool receives */
    const pyroctx_event *detail;
    const void *owner;
    uint64_t key; /* not 0 for a span that may be suspended: see floating.h */
    uint16_t kind, flags;
    uint32_t mode;
} opening;

/* These four return the frame's level. pyroctx_bus_pop returns -1 if the innermost level is not a
 * push. */
PYROCTX_API int pyroctx_bus_open(pyroctx_thread *thread, stack *stack, const opening *what);
/* A faster pyroctx_bus_open for a push from Python. */
PYROCTX_API int pyroctx_bus_push(pyroctx_thread *thread, stack *stack, const pyroctx_label *name);
/* A faster pyroctx_bus_open for an IMPLICIT region from Python, such as an instrumented call. */
PYROCTX_API int pyroctx_bus_open_implicit(pyroctx_thread *thread, stack *stack,
                                          const pyroctx_label *name, const void *owner);
PYROCTX_API int pyroctx_bus_pop(pyroctx_thread *thread, stack *stack, unsigned flags);
/* Closes the innermost frame of `owner`. Returns whether there was one. */
PYROCTX_API bool pyroctx_bus_close(pyroctx_thread *thread, stack *stack, const void *owner,
                                   unsigned flags);
/* Closes the CALL frames of `owner`, if it has any. */
PYROCTX_API void pyroctx_bus_close_call(pyroctx_thread *thread, stack *stack, const void *owner,
                                        unsigned flags);
/* Closes a YIELDS frame by its key. The frame may be on another stack, or on none. */
PYROCTX_API void pyroctx_bus_close_key(pyroctx_thread *thread, stack *stack, uint64_t key,
                                       unsigned flags);
/* Closes all that a thread or a task left open, and frees the stack's memory. */
PYROCTX_API void pyroctx_bus_abandon(pyroctx_thread *thread, stack *stack);

/* Starts a range. `name` is null when no tool is listening. */
PYROCTX_API uint64_t pyroctx_bus_start(pyroctx_thread *thread, const pyroctx_label *name,
                                       unsigned flags);
PYROCTX_API void pyroctx_bus_stop(pyroctx_thread *thread, uint64_t id, unsigned flags);
/* Call this when open ranges are dropped by a detach or a fork. Stopping one of them later is then
 * not a fault. */
void ranges_forgotten(void);

/* Inserts an implicit frame just below `first`. The spans from `first` up are cut, and continue
 * inside the new frame. The stack must be refreshed and have room, and the thread must be outside
 * the gate. */
void open_below(pyroctx_thread *thread, stack *stack, frame *first, const opening *what);

/* Ends the span of a frame that has just been removed from the top of its stack. */
void span_end(pyroctx_thread *thread, const frame *closed, unsigned flags);

/* The fast path for a begin while no tool is listening. If it returns false, call the bus. */
static inline bool stack_push_if_off(stack *stack, const void *owner, uint32_t mode) {
    if (UNLIKELY(PEEK(pyroctx_bus_listening) || stack->top == stack->last))
        return false;
    stack_push(stack, owner, mode);
    return true;
}

/* A faster open and close for a C library's span, whose mode and flags are constant. */
void library_open(pyroctx_thread *thread, stack *stack, int kind, const pyroctx_label *name,
                  const pyroctx_event *detail, const void *owner);
void library_close(pyroctx_thread *thread, stack *stack, const void *owner);

#endif
