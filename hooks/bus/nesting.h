/* Opening and closing regions on a stack, and the repair of marks that do not balance.
 * Only the thread that is running a stack may call these. `flags` are the event's. */
#ifndef PYROCTX_NESTING_H
#define PYROCTX_NESTING_H

#include "tools.h"

/* What to open. `detail`, if not null, brings the fields that only some kinds have. */
typedef struct {
    const pyroctx_label *name; /* null for a frame that no tool hears of */
    const pyroctx_event *detail;
    const void *owner;
    uint64_t key; /* for YIELDS: how its end will find it */
    uint16_t kind, flags;
    uint32_t mode;
} opening;

/* These return the frame's level; pop returns -1 if no push is innermost. */
PYROCTX_API int pyroctx_bus_open(pyroctx_thread *thread, stack *stack, const opening *what);
PYROCTX_API int pyroctx_bus_pop(pyroctx_thread *thread, stack *stack, unsigned flags);
/* Closes the innermost frame of `owner`, and says whether there was one. */
PYROCTX_API bool pyroctx_bus_close(pyroctx_thread *thread, stack *stack, const void *owner,
                                   unsigned flags);
/* Closes a YIELDS frame, which need not be on this stack, or on any. */
PYROCTX_API bool pyroctx_bus_close_key(pyroctx_thread *thread, stack *stack, uint64_t key,
                                       unsigned flags);
/* Closes all that a thread or a task left open, and frees the stack's memory. */
PYROCTX_API void pyroctx_bus_abandon(pyroctx_thread *thread, stack *stack);

/* A generator's frames, taken off the stack while it is suspended. */
typedef struct {
    frame frames[8];
    int count;
    uint64_t since_ns;
} suspended;

PYROCTX_API void pyroctx_bus_suspend(pyroctx_thread *thread, stack *stack, uint64_t key,
                                     suspended *into);
PYROCTX_API void pyroctx_bus_unsuspend(pyroctx_thread *thread, stack *stack, suspended *from);

/* `name` is null when no tool listens. */
PYROCTX_API uint64_t pyroctx_bus_start(pyroctx_thread *thread, const pyroctx_label *name,
                                       unsigned flags);
PYROCTX_API void pyroctx_bus_stop(pyroctx_thread *thread, uint64_t id, unsigned flags);
/* Says that open ranges may have been ended for their tools, or left behind by a fork. */
void ranges_forgotten(void);

static inline void stack_reset(stack *stack, uint32_t track) {
    stack->frames = stack->top = stack->first;
    stack->last = stack->first + sizeof stack->first / sizeof(frame) - 1;
    stack->excess = stack->unseen = 0;
    stack->track = track;
    *stack->top = (frame){.owner = stack};
}

static inline frame *stack_push(stack *stack, const void *owner, uint32_t mode) {
    frame *below = stack->top++;
    below[1] = (frame){owner, 0, below->path, below->level + !mode, mode};
    return below + 1;
}

/* The whole of a begin and of an end while no tool listens. False: call the bus. */
static inline bool stack_push_if_off(stack *stack, const void *owner, uint32_t mode) {
    if (UNLIKELY(PEEK(pyroctx_bus_listening) || stack->top == stack->last))
        return false;
    stack_push(stack, owner, mode);
    return true;
}

static inline bool stack_pop_if_unheard(stack *stack, const void *owner) {
    const frame *top = stack->top;
    if (UNLIKELY(top->owner != owner || (top->mode & NESTED) || top->key || stack->excess))
        return false;
    stack->top--;
    return true;
}

#endif
