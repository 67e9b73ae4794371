/* Phases: regions whose begin and end an instrumenter infers, such as a training step. A phase need
 * not nest with the program's own regions, and those regions should not be cut if that can be
 * avoided. So a phase can begin around regions that are already open, and its end waits for the
 * regions that began inside it. Only the thread that is running a stack may call these
 * functions. */
#ifndef PYROCTX_PHASES_H
#define PYROCTX_PHASES_H

#include "nesting.h"

/* Opens an implicit frame, with the innermost `around` named frames inside it. */
PYROCTX_API void pyroctx_bus_begin_phase(pyroctx_thread *thread, stack *stack, const opening *what,
                                         int around);
/* Ends the phase of `owner`, if it is open. With PYROCTX_CONTINUES it ends at once. Otherwise it
 * waits until the named frames above it have ended. If the phase is already waiting, it ends at
 * once, without PYROCTX_CONTINUES. Returns whether it was already waiting. */
PYROCTX_API bool pyroctx_bus_end_phase(pyroctx_thread *thread, stack *stack, const void *owner,
                                       unsigned flags);
/* Stores the names that enclose the phase of `owner`, outermost first, and returns their number. If
 * that phase is not open, it stores all names on the stack. */
PYROCTX_API int pyroctx_bus_names_around(pyroctx_thread *thread, stack *stack, const void *owner,
                                         const pyroctx_label **into, int most);

void phases_end_waiting(pyroctx_thread *thread, stack *stack, unsigned flags);

/* Call this after a frame has ended on a slow path. */
static inline void phases_settle(pyroctx_thread *thread, stack *stack, unsigned flags) {
    if (UNLIKELY(stack->has_ending))
        phases_end_waiting(thread, stack, flags & PYROCTX_FROM_PYTHON);
}

#endif
