/* Phases: regions whose begin and end an instrumenter infers, such as a step of training. They need
 * not nest with the program's own regions, and those should stay whole where they can. So a phase
 * can begin around regions that are open already, and it outlasts the regions that began in it.
 * Only the thread that is running a stack may call these. */
#ifndef PYROCTX_PHASES_H
#define PYROCTX_PHASES_H

#include "nesting.h"

/* Opens an implicit frame, with the innermost `around` named frames inside it. */
PYROCTX_API void pyroctx_bus_begin_phase(pyroctx_thread *thread, stack *stack, const opening *what,
                                         int around);
/* Ends the phase of `owner`, if it is open: with PYROCTX_CONTINUES at once, and otherwise when the
 * named frames above it have ended. A phase that is waiting for that ends at once, as a whole.
 * Returns whether it was waiting. */
PYROCTX_API bool pyroctx_bus_end_phase(pyroctx_thread *thread, stack *stack, const void *owner,
                                       unsigned flags);
/* Stores the names around the phase of `owner`, or all names if that is not open. Returns their
 * number. The outermost is first. */
PYROCTX_API int pyroctx_bus_names_around(pyroctx_thread *thread, stack *stack, const void *owner,
                                         const pyroctx_label **into, int most);

void phases_end_waiting(pyroctx_thread *thread, stack *stack, unsigned flags);

/* Call this after a frame has ended on a slow path. */
static inline void phases_settle(pyroctx_thread *thread, stack *stack, unsigned flags) {
    if (UNLIKELY(stack->has_ending))
        phases_end_waiting(thread, stack, flags & PYROCTX_FROM_PYTHON);
}

#endif
