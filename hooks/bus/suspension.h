/* Saving a generator's frames, which leave the stack while it is suspended. Their spans stay open,
 * and are cut only if the generator is resumed under another path. The caller owns the `suspended`.
 * Only the thread that is running or freeing the generator may call these functions. */
#ifndef PYROCTX_SUSPENSION_H
#define PYROCTX_SUSPENSION_H

#include "tools.h"

/* Zero it before its first use. */
typedef struct {
    frame *frames;
    uint32_t count, capacity;
    uint32_t parent; /* the path that enclosed the frames */
    uint32_t generation;
    bool idle;
} suspended;

/* Takes the frames of `holder` off the stack. If `idle`, their clocks stop. */
PYROCTX_API void pyroctx_bus_suspend(pyroctx_thread *thread, stack *stack, uint32_t holder,
                                     bool idle, suspended *into, unsigned flags);
/* Puts the saved frames on top of a stack. If they would move to another path and `may_move` is
 * false, their clocks stay stopped and it returns false. */
PYROCTX_API bool pyroctx_bus_resume(pyroctx_thread *thread, stack *stack, suspended *from,
                                    bool may_move, unsigned flags);
/* Ends the spans of a generator that will not run again, and frees the memory. */
PYROCTX_API void pyroctx_bus_discard(pyroctx_thread *thread, suspended *from, unsigned flags);

#endif
