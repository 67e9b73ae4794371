/* Events with no duration on the host: marks, metadata, pauses, blocks and device work. */
#ifndef PYROCTX_INSTANTS_H
#define PYROCTX_INSTANTS_H

#include "tools.h"

/* Completes and delivers any but a block, on the thread that is running `stack`. */
PYROCTX_API void pyroctx_bus_instant(pyroctx_thread *thread, stack *stack, pyroctx_event *event);

static inline void instant_stamp(pyroctx_thread *thread, const stack *stack, pyroctx_event *event) {
    event->thread = thread;
    event->thread_id = thread->id;
    event->track = stack->track;
}

/* Inside the gate. Reading the clock is a quarter of the cost of a block, so an event that comes
 * with no time gets one from the first tool that wants it. */
static inline void deliver_instant(const table *table, toolset tools, pyroctx_event *event) {
    const calling_order *order = &table->order[event->kind];
    for (int i = 0; i < order->count; i++) {
        int slot = order->first[i];
        pyroctx_tool *public = &table->tools[slot]->public;
        if (!(tools >> slot & 1))
            continue;
        if (!(public->flags & PYROCTX_UNTIMED_BLOCKS) && !event->time_ns)
            event->time_ns = clock_read(&event->thread->clock);
      public
        ->mark(public, event);
    }
}

#endif
