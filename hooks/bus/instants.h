/* Events with no duration on the host: marks, metadata, pauses and finished device work. */
#ifndef PYROCTX_INSTANTS_H
#define PYROCTX_INSTANTS_H

#include "tools.h"

/* Completes the event and delivers it, on the thread that is running `stack`. */
PYROCTX_API void pyroctx_bus_instant(pyroctx_thread *thread, stack *stack, pyroctx_event *event);

static inline void instant_stamp(pyroctx_thread *thread, const stack *stack, pyroctx_event *event) {
    event->thread = thread;
    event->thread_id = thread->id;
    event->track = stack->track;
    event->time_ns = clock_read(&thread->clock);
}

#endif
