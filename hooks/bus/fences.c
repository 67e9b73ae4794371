#include "fences.h"

#include "filter.h"
#include "paths.h"

static toolset needing_fences(const table *table, toolset tools) {
    toolset found = 0;
    for (; tools; tools &= tools - 1) {
        int slot = __builtin_ctz(tools);
        if (table->tools[slot]->public.flags & PYROCTX_NEEDS_FENCES)
            found |= 1u << slot;
    }
    return found;
}

/* Enters the gate and returns the table. Returns null if the caller is a tool. */
static const table *enter(pyroctx_thread *thread) {
    if (PEEK(thread->busy))
        return NULL;
    thread_enter(thread);
    return ACQUIRE(current_table);
}

bool fence_before_begin(pyroctx_thread *thread, const stack *stack, const pyroctx_label *name,
                        int kind) {
    const table *table = enter(thread);
    if (!table)
        return false;
    toolset tools = needing_fences(table, PEEK(pyroctx_bus_listening) & table->hears[kind]);
    if (tools & table->filtered) {
        size_t slot;
        uint32_t path = path_find(stack->top->path, name->id, kind, &slot);
        tools = filter_foresee(table, name, tools, path);
    }
    thread_leave(thread);
    return tools;
}

bool fence_before_end(pyroctx_thread *thread, const stack *stack) {
    const table *table = enter(thread);
    if (!table)
        return false;
    /* For a floating span, guess its tools instead of searching: an extra fence changes no
     * figure. */
    toolset tools = stack->top->mode & NESTED ? thread->spans[thread->span_count - 1].tools
                    : stack->top->key         ? table->hears[PYROCTX_FOR]
                                              : 0;
    tools = needing_fences(table, tools);
    thread_leave(thread);
    return tools;
}

pyroctx_interest pyroctx_interest_in(int kind) {
    if (!PEEK(pyroctx_bus_attached) || (unsigned)kind >= PYROCTX_KINDS)
        return PYROCTX_WANTS_NOTHING;
    pyroctx_thread *thread = thread_self();
    const table *table = enter(thread);
    if (!table)
        return PYROCTX_WANTS_NOTHING;
    toolset hearing = table->hears[kind], fenced = needing_fences(table, hearing);
    pyroctx_interest interest = fenced & ~table->filtered ? PYROCTX_WANTS_ALL_FENCES
                                : fenced                  ? PYROCTX_WANTS_FENCES
                                : hearing                 ? PYROCTX_WANTS_EVENTS
                                                          : PYROCTX_WANTS_NOTHING;
    thread_leave(thread);
    return interest;
}
