/* Events with no duration on the host: marks, metadata, pauses, blocks and device work. */
#ifndef PYROCTX_INSTANTS_H
#define PYROCTX_INSTANTS_H

#include "parents.h"
#include "repair.h"

/* Completes and delivers any but a block or a count, on the thread that is running `stack`. */
PYROCTX_API void pyroctx_bus_instant(pyroctx_thread *thread, stack *stack, pyroctx_event *event);

/* Whether a tool may hear an instant of this kind. Ask before naming one. */
static inline bool instant_is_heard(int kind) {
    return PEEK(pyroctx_bus_kinds_heard) & PYROCTX_BIT(kind);
}

/* With every field given, GCC stores each once. Else it starts with a slow `rep stos`. */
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

/* Inside the gate. `stack` is null for an event with no place on one. Reading the clock is a
 * quarter of the cost of a block, so an event that comes with no time gets one from the first tool
 * that wants it. */
static inline void deliver_instant(const table *table, const stack *stack, toolset tools,
                                   pyroctx_event *event) {
    const calling_order *order = &table->order[event->kind];
    pyroctx_thread *thread = event->thread;
    bool inside_tool = stack == &thread->inside_tool;
    for (int i = 0; i < order->count; i++) {
        int slot = order->first[i];
        if (!(tools >> slot & 1))
            continue;
        tool *called = table->tools[slot];
        if (UNLIKELY(called->public.flags & PYROCTX_NEEDS_IDS) && stack)
            event->parent_id = parent_id(called, stack, stack->top);
        if (!(called->public.flags & PYROCTX_UNTIMED_BLOCKS) && !event->time_ns)
            event->time_ns = clock_read(&thread->clock);
        thread_calls(thread, inside_tool, slot);
        called->public.mark(&called->public, event);
    }
}

#endif
