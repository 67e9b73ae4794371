/* Closing a frame that is not the innermost, and clearing what earlier tools left on a stack. Only
 * the thread that is running a stack may call these functions. stack.h explains levels and
 * timing. */
#ifndef PYROCTX_REPAIR_H
#define PYROCTX_REPAIR_H

#include "tools.h"

/* The general cases of pyroctx_bus_pop, pyroctx_bus_close and pyroctx_bus_close_call. */
int repair_pop(pyroctx_thread *thread, stack *stack, unsigned flags);
bool repair_close(pyroctx_thread *thread, stack *stack, const void *owner, unsigned flags);
void repair_close_call(pyroctx_thread *thread, stack *stack, const void *owner, unsigned flags);

/* Closes a frame of `owner`, but only one that `runner` opened itself. This is for a generator or
 * coroutine that is being closed, since the garbage collector may close it on top of another task's
 * stack. Returns whether there was such a frame, and sets `level` to what a pop would return. */
PYROCTX_API bool pyroctx_bus_close_own(pyroctx_thread *thread, stack *stack, const void *owner,
                                       const void *runner, unsigned flags, int *level);

/* Ends the timing of any frame. The frames that are open above it continue under its parent. */
void frame_end(pyroctx_thread *thread, stack *stack, frame *closing, unsigned flags);

/* A new generation begins when tools start while none is attached, and in a forked child. A frame
 * from an earlier generation has no span, and its end may have been missed. Only the thread that is
 * running a stack may touch it, so each stack is brought up to date at its next use. */
extern PYROCTX_API _Atomic uint32_t pyroctx_bus_generation;
/* Invalidates the paths in the stacks of all generations so far. */
void stacks_lose_paths(void);
void stack_renew(pyroctx_thread *thread, stack *stack);

static inline void stack_refresh_in_gate(pyroctx_thread *thread, stack *stack) {
    if (UNLIKELY(stack->generation != ACQUIRE(pyroctx_bus_generation)))
        stack_renew(thread, stack);
}

void stack_refresh(pyroctx_thread *thread, stack *stack);

#endif
