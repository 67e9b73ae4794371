/* Closing what is not the innermost frame, and clearing what earlier tools left on a stack.
 * Only the thread that is running a stack may call these. stack.h explains levels and timing. */
#ifndef PYROCTX_REPAIR_H
#define PYROCTX_REPAIR_H

#include "tools.h"

/* The general cases of the functions of the same names in nesting.h. */
int repair_pop(pyroctx_thread *thread, stack *stack, unsigned flags);
bool repair_close(pyroctx_thread *thread, stack *stack, const void *owner, unsigned flags);
void repair_close_call(pyroctx_thread *thread, stack *stack, const void *owner, unsigned flags);

/* For a generator or coroutine that is being closed, perhaps by the garbage collector and on top of
 * another task's stack. Closes only a frame of `owner` that `runner` opened itself, and returns
 * whether there was one. `level` is as pop returns it. */
PYROCTX_API bool pyroctx_bus_close_own(pyroctx_thread *thread, stack *stack, const void *owner,
                                       const void *runner, unsigned flags, int *level);

/* Ends the timing of any frame. What is open above it goes on under its parent. */
void frame_end(pyroctx_thread *thread, stack *stack, frame *closing, unsigned flags);

/* A new generation begins when tools start after a time with none, and in a forked child. Nothing
 * that is open from before then has a span, and its end may have been missed. No other thread may
 * touch a stack, so each one catches up at its next use. */
extern PYROCTX_API _Atomic uint32_t pyroctx_bus_generation;
/* Says that the paths of all generations so far must not be used again. */
void stacks_lose_paths(void);
void stack_renew(pyroctx_thread *thread, stack *stack);

static inline void stack_refresh_in_gate(pyroctx_thread *thread, stack *stack) {
    if (UNLIKELY(stack->generation != ACQUIRE(pyroctx_bus_generation)))
        stack_renew(thread, stack);
}

void stack_refresh(pyroctx_thread *thread, stack *stack);

#endif
