/* Delivering a span's begin or end to the tools. Any thread may call these functions, from inside
 * the gate (threads.h). */
#ifndef PYROCTX_SPANS_H
#define PYROCTX_SPANS_H

#include "tools.h"

/* Reading the clock is the most expensive part of an event, and some tools do not need it. */
INLINE uint64_t time_for(pyroctx_thread *thread, const table *table, toolset tools) {
    return LIKELY(tools & ~table->untimed) ? clock_read(&thread->clock)
                                           : clock_tick(&thread->clock);
}

INLINE pyroctx_tool *about_to_call(pyroctx_thread *thread, const table *table, span *span,
                                   int slot) {
    if (UNLIKELY(span->event.span_id))
        span->event.parent_id = span->parent_ids[slot];
    thread_calls(thread, false, slot);
    return &table->tools[slot]->public;
}

INLINE void call_begin_of(pyroctx_thread *thread, const table *table, span *span, int slot) {
    pyroctx_tool *called = about_to_call(thread, table, span, slot);
    span->data[slot] = called->begin(called, &span->event);
}

INLINE void call_end_of(pyroctx_thread *thread, const table *table, span *span, int slot) {
    pyroctx_tool *called = about_to_call(thread, table, span, slot);
    called->end(called, &span->event, span->data[slot]);
}

INLINE void deliver_begin(pyroctx_thread *thread, const table *table, span *span) {
    toolset tools = span->tools & table->hears[span->event.kind];
    if (LIKELY(is_one_tool(tools))) {
        call_begin_of(thread, table, span, __builtin_ctz(tools));
        return;
    }
    const calling_order *order = &table->order[span->event.kind];
    for (int i = 0; i < order->count; i++)
        if (LIKELY(tools >> order->first[i] & 1))
            call_begin_of(thread, table, span, order->first[i]);
}

/* Turns the span's begin event into its end event, and delivers that. */
INLINE void deliver_end(pyroctx_thread *thread, const table *table, span *span, uint64_t now,
                        unsigned flags) {
    pyroctx_event *event = &span->event;
    uint64_t began = event->time_ns;
    if (UNLIKELY(event->flags & PYROCTX_OVERLAPS)) {
        flags |= PYROCTX_OVERLAPS;
        began += span->idle_ns;
        now = span->idle_since ? span->idle_since : now;
    }
    if (UNLIKELY(event->thread != thread || event->thread_id != thread->id))
        flags |= PYROCTX_ELSEWHERE;
    event->elapsed_ns = now > began ? now - began : 0;
    event->time_ns = began + event->elapsed_ns;
    event->flags = (uint16_t)flags;
    event->thread = thread;
    toolset tools = span->tools & table->hears[event->kind];
    if (LIKELY(is_one_tool(tools))) {
        call_end_of(thread, table, span, __builtin_ctz(tools));
    } else {
        const calling_order *order = &table->order[event->kind];
        for (int i = 0; i < order->count; i++)
            if (LIKELY(span->tools >> order->last[i] & 1))
                call_end_of(thread, table, span, order->last[i]);
    }
    if (UNLIKELY(flags & PYROCTX_UNCLOSED) && span->tools)
        pyroctx_bus_fault(FAULT_UNCLOSED, span->tools);
}

#endif
