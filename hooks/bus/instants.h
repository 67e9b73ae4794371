/* Instants: events with no duration on the host, such as marks, metadata, pauses, allocations and
 * device work. The caller owns the event. Only the thread that is running a stack may pass it to
 * these functions. */
#ifndef PYROCTX_INSTANTS_H
#define PYROCTX_INSTANTS_H

#include "parents.h"
#include "repair.h"

/* Fills in and delivers any instant except an allocation, a free or a count. */
PYROCTX_API void pyroctx_bus_instant(pyroctx_thread *thread, stack *stack, pyroctx_event *event);

/* Whether any tool may receive an instant of this kind. Check this before looking up its label. */
static inline bool instant_is_heard(int kind) {
    return PEEK(pyroctx_bus_kinds_heard) & PYROCTX_BIT(kind);
}

/* Every field is listed, so that GCC stores each one once. Otherwise it first zeroes the struct
 * with a slow `rep stos`. */
static inline pyroctx_event instant_event(const pyroctx_label *name, const pyroctx_label *space,
                                          uint64_t address, uint64_t nbytes) {
    return (pyroctx_event){0, 0, 0,    0,     0,    0,    0,    address, {nbytes},
                           0, 0, name, space, NULL, NULL, NULL, 0,       0};
}

static inline void instant_stamp(pyroctx_thread *thread, const stack *stack, pyroctx_event *event) {
    event->thread = thread;
    event->thread_id = thread->id;
    event->track = stack->track;
}

/* Reading the clock is a quarter of the cost of an allocation event. So an event without a time
 * gets one only when it reaches a tool that needs it. */
INLINE void call_mark_of(const table *table, const stack *stack, int slot, pyroctx_event *event) {
    pyroctx_thread *thread = event->thread;
    tool *called = table->tools[slot];
    if (!(called->public.flags & PYROCTX_UNTIMED_BLOCKS) && !event->time_ns)
        event->time_ns = clock_read(&thread->clock);
    thread_calls(thread, stack == &thread->inside_tool, slot);
    called->public.mark(&called->public, event);
}

/* The general case of deliver_instant. */
void deliver_instant_in_order(const table *table, const stack *stack, toolset tools,
                              pyroctx_event *event);

/* Call it inside the gate. `stack` is null for an event that belongs to no stack. */
INLINE void deliver_instant(const table *table, const stack *stack, toolset tools,
                            pyroctx_event *event) {
    tools &= table->hears[event->kind];
    if (LIKELY(is_one_tool(tools) && !(tools & table->needing_ids)))
        call_mark_of(table, stack, __builtin_ctz(tools), event);
    else
        deliver_instant_in_order(table, stack, tools, event);
}

#endif
