/* The live allocations, by space and address, so that no tool hears a free without its allocation.
 * Any thread may call. The table is in shards, each with a flag that is never held while a tool
 * runs. Filters and sampling do not apply: a tool that missed a block would show false figures. */
#ifndef PYROCTX_ALLOCATIONS_H
#define PYROCTX_ALLOCATIONS_H

#include "tools.h"

/* The event brings name, space, id, nbytes and flags; a free, only space, id and flags.
 * Tools get the path of the allocation in a free's `path`, and that of the free in its `parent`. */
PYROCTX_API void pyroctx_bus_allocate(pyroctx_thread *thread, stack *stack, pyroctx_event *event);
PYROCTX_API void pyroctx_bus_deallocate(pyroctx_thread *thread, stack *stack, pyroctx_event *event,
                                        bool expected);

void allocations_forget(toolset tools);
void allocations_forked(void);

#endif
