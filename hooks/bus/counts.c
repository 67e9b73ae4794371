#include "counts.h"

#include "filter.h"
#include "floating.h"
#include "paths.h"

toolset counts_unwanted_by(const pyroctx_thread *thread, const table *table, const stack *stack) {
    toolset undecided = table->filtered, unwanted = 0;
    uint32_t nested = thread->span_count;
    for (const frame *open = stack->top; undecided && open > stack->frames; open--) {
        if (open->mode & ADOPTED)
            return unwanted | (undecided & open->counts_unwanted);
        const span *own = (open->mode & NESTED) && nested ? &thread->spans[--nested] : NULL;
        if (!(open->mode & NAMED))
            continue;
        toolset heard = own ? own->tools : open->key ? floating_tools(open->key) : 0;
        uint64_t verdict = filter_verdict(table, pyroctx_label_of(path_nodes[open->path].label));
        toolset excluding = verdict & ALL_TOOLS, sampling = verdict >> MAX_TOOLS & ALL_TOOLS;
        unwanted |= undecided & sampling & ~heard;
        /* For a tool that excludes this name, the count belongs to the call around it. */
        undecided &= excluding;
    }
    return unwanted;
}

void pyroctx_bus_count(pyroctx_thread *thread, stack *stack, const pyroctx_label *name,
                       double amount, unsigned flags) {
    if (UNLIKELY(PEEK(thread->busy)))
        return;
    thread_enter(thread);
    const table *table = ACQUIRE(current_table);
    stack_refresh_in_gate(thread, stack);
    toolset tools = PEEK(pyroctx_bus_listening) & table->hears[PYROCTX_COUNT];
    if (UNLIKELY(table->filtered))
        tools &= ~counts_unwanted_by(thread, table, stack);
    if (LIKELY(amount_is_sound(amount))) {
        pyroctx_event event = instant_event(name, NULL, 0, 0);
        event.kind = PYROCTX_COUNT;
        event.flags = (uint16_t)flags;
        event.path = stack->top->path;
        event.amount = amount;
        instant_stamp(thread, stack, &event);
        deliver_instant(table, stack, tools, &event);
    } else {
        pyroctx_bus_fault(FAULT_BAD_AMOUNT, tools);
    }
    thread_leave(thread);
}

void pyroctx_count(const char *name, double amount) {
    if (!count_is_heard())
        return;
    pyroctx_thread *thread = thread_self();
    const pyroctx_label *label = label_of_span(thread, PYROCTX_COUNT, name);
    pyroctx_bus_count(thread, thread_stack(thread), label, amount, 0);
    label_drop(label);
}
