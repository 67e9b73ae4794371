#include "fences.h"

#include "filter.h"
#include "paths.h"

static toolset timing(const table *table, toolset tools) {
    toolset found = 0;
    for (; tools; tools &= tools - 1) {
        int slot = __builtin_ctz(tools);
        if (table->tools[slot]->public.flags & PYROCTX_NEEDS_FENCES)
            found |= 1u << slot;
    }
    return found;
}

/* Enters the gate and returns the table, unless the caller is a tool. */
static const table *enter(pyroctx_thread *thread) {
    if (PEEK(thread->busy))
        return NULL;
    thread_enter(thread);
    return ACQUIRE(current_table);
}

bool pyroctx_bus_will_time(pyroctx_thread *thread, const stack *stack, const pyroctx_label *name,
                           int kind) {
    const table *table = enter(thread);
    if (!table)
        return false;
    toolset tools = timing(table, PEEK(pyroctx_bus_listening) & table->hears[kind]);
    if (tools & table->filtered) {
        size_t slot;
        uint32_t path = path_find(stack->top->path, name->id, kind, &slot);
        tools = filter_foresee(table, name, tools, path);
    }
    thread_leave(thread);
    return tools;
}

bool pyroctx_bus_is_timing(pyroctx_thread *thread, const stack *stack) {
    const table *table = enter(thread);
    if (!table)
        return false;
    /* Who heard a floating span is not worth a search: a spare fence changes no figure. */
    toolset tools = stack->top->mode & NESTED ? thread->spans[thread->span_count - 1].tools
                    : stack->top->key         ? table->hears[PYROCTX_FOR]
                                              : 0;
    tools = timing(table, tools);
    thread_leave(thread);
    return tools;
}

bool pyroctx_bus_times_everything(void) {
    pyroctx_thread *thread = thread_self();
    const table *table = enter(thread);
    if (!table)
        return false;
    toolset tools = timing(table, table->hears[PYROCTX_FOR] & ~table->filtered);
    thread_leave(thread);
    return tools;
}
