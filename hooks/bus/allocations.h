/* The table of live allocations, by space and address. It ensures that no tool receives a free
 * without its allocation. Any thread may call these functions. The table is sharded, and a shard's
 * spinlock is never held while a tool runs. Filters and sampling do not apply, because a tool that
 * missed a block would show false figures. */
#ifndef PYROCTX_ALLOCATIONS_H
#define PYROCTX_ALLOCATIONS_H

#include "tools.h"

/* For an allocation, the caller sets name, space, id, nbytes and flags. For a free, it sets only
 * space, id and flags. Tools receive a free with the allocation's path in `path`, and the path
 * where it was freed in `parent`. */
PYROCTX_API void pyroctx_bus_allocate(pyroctx_thread *thread, stack *stack, pyroctx_event *event);
PYROCTX_API void pyroctx_bus_deallocate(pyroctx_thread *thread, stack *stack, pyroctx_event *event,
                                        bool expected);

void allocations_forget(toolset tools);
void allocations_forked(void);

#endif
