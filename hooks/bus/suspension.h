/* A generator's frames, which leave the stack while it is suspended. Their spans stay open, and are
 * cut only if the generator is resumed under another path. Only the thread that is running the
 * generator, or freeing it, may call these. */
#ifndef PYROCTX_SUSPENSION_H
#define PYROCTX_SUSPENSION_H

#include "tools.h"

/* Zero it before its first use. */
typedef struct {
    frame *frames;
    uint32_t count, capacity;
    uint32_t parent; /* the path that they stood under */
    uint32_t generation;
    bool idle;
} suspended;

/* Takes the frames of `holder` off the stack. If `idle`, their clocks stop. */
PYROCTX_API void pyroctx_bus_suspend(pyroctx_thread *thread, stack *stack, uint32_t holder,
                                     bool idle, suspended *into, unsigned flags);
/* Puts them on top of a stack. If they would have to move to another path, and may not, their
 * clocks stay stopped, and it returns false. */
PYROCTX_API bool pyroctx_bus_resume(pyroctx_thread *thread, stack *stack, suspended *from,
                                    bool may_move, unsigned flags);
/* Ends the spans of a generator that will not run again, and frees the memory. */
PYROCTX_API void pyroctx_bus_discard(pyroctx_thread *thread, suspended *from, unsigned flags);

#endif
