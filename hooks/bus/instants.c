#include "instants.h"

#include "files.h"
#include "filter.h"

__attribute__((noinline)) void deliver_instant_in_order(const table *table, const stack *stack,
                                                        toolset tools, pyroctx_event *event) {
    const calling_order *order = &table->order[event->kind];
    for (int i = 0; i < order->count; i++) {
        int slot = order->first[i];
        if (!(tools >> slot & 1))
            continue;
        if (UNLIKELY(table->needing_ids >> slot & 1) && stack)
            event->parent_id = parent_id(table->tools[slot], stack, stack->top);
        call_mark_of(table, stack, slot, event);
    }
}

/* For these kinds, the source has already filled in the time, the path and the thread. */
static bool tells_of_the_past(int kind) {
    return kind == PYROCTX_GPU || kind == PYROCTX_DEVICE_TIME || kind == PYROCTX_LOST ||
           kind == PYROCTX_WINDOW || kind == PYROCTX_COVERED || kind == PYROCTX_DEVICE_BUSY ||
           kind == PYROCTX_CAUGHT_UP;
}

void pyroctx_bus_instant(pyroctx_thread *thread, stack *stack, pyroctx_event *event) {
    if (PEEK(thread->busy))
        return;
    thread_enter(thread);
    /* A pause hides only marks here. It hides neither metadata nor device work launched before
     * it. */
    toolset tools = event->kind == PYROCTX_MARK ? pyroctx_bus_listening : pyroctx_bus_attached;
    const table *table = ACQUIRE(current_table);
    tools &= table->present;
    if ((event->kind == PYROCTX_PAUSE || event->kind == PYROCTX_RESUME) && event->id)
        tools &= table->every_pause;
    event->span_id = event->parent_id = 0;
    if (tells_of_the_past(event->kind)) {
        stack = NULL;
        event->thread = thread;
    } else {
        stack_refresh_in_gate(thread, stack);
        instant_stamp(thread, stack, event);
        event->time_ns = clock_read(&thread->clock);
        event->path = stack->top->path;
    }
    toolset unfiltered = event->kind == PYROCTX_GPU ? tools & table->all_device_work : 0;
    tools &= ~unfiltered;
    toolset skipping = unfiltered & ~filter_device_work(table, event, unfiltered);
    if (skipping) {
        pyroctx_event busy = *event;
        busy.kind = PYROCTX_DEVICE_BUSY;
        deliver_instant(table, stack, skipping, &busy);
        unfiltered &= ~skipping;
    }
    if (event->kind == PYROCTX_DEVICE_BUSY) /* filters on names do not apply to it */
        unfiltered = tools, tools = 0;
    if (event->kind == PYROCTX_METADATA)
        for (toolset rest = tools; rest; rest &= rest - 1)
            pyroctx_bus_file_declare(table->tools[__builtin_ctz(rest)], event->name, event->space);
    else if (table->filtered && event->name)
        tools = filter_apply(table, event->name, filter_verdict(table, event->name), tools);
    deliver_instant(table, stack, tools | unfiltered, event);
    thread_leave(thread);
}
