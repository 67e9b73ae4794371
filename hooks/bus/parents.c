#include "parents.h"

#include "counts.h"
#include "nesting.h"
#include "repair.h"

static _Atomic uint64_t last_id;

uint64_t parents_last_id(void) {
    return last_id;
}

uint64_t parent_id(const tool *tool, const stack *stack, const frame *open) {
    for (; open > stack->frames; open--) {
        /* A span from before this tool was attached went to an earlier tool in the same slot. */
        if ((open->identified >> tool->slot & 1) && open->span_id > tool->last_id_before)
            return open->span_id;
        if (open->mode & ADOPTED)
            break;
    }
    return 0;
}

void span_identify(const table *table, span *span, const stack *stack, frame *open) {
    toolset tools = span->tools & table->needing_ids;
    span->event.span_id = ++last_id;
    for (int slot = 0; slot < MAX_TOOLS; slot++)
        span->parent_ids[slot] =
            open && (tools >> slot & 1) ? parent_id(table->tools[slot], stack, open - 1) : 0;
    if (open) {
        open->span_id = span->event.span_id;
        open->identified = (uint16_t)tools;
    }
}

void pyroctx_bus_locate(pyroctx_thread *thread, stack *stack, position *into) {
    stack_refresh(thread, stack);
    into->path = stack->top->path;
    into->generation = stack->generation;
    into->count = into->counts_unwanted = 0;
    if (PEEK(thread->busy))
        return;
    thread_enter(thread);
    const table *table = ACQUIRE(current_table);
    into->counts_unwanted = counts_unwanted_by(thread, table, stack);
    for (toolset rest = table->needing_ids; rest; rest &= rest - 1) {
        uint64_t id = parent_id(table->tools[__builtin_ctz(rest)], stack, stack->top);
        if (id) {
            into->parents[into->count].span_id = id;
            into->parents[into->count++].tools = rest & -rest;
        }
    }
    thread_leave(thread);
}

/* Pushes one frame for the path, and one more for each parent id. */
void pyroctx_bus_adopt(pyroctx_thread *thread, stack *stack, const void *owner,
                       const position *at) {
    stack_refresh(thread, stack);
    if (at->generation != stack->generation || !PEEK(pyroctx_bus_attached) ||
        !stack_has_room(stack))
        return;
    stack_push(stack, owner, IMPLICIT | ADOPTED)->path = at->path;
    stack->top->counts_unwanted = at->counts_unwanted;
    for (uint32_t i = 0; i < at->count && stack_has_room(stack); i++) {
        frame *top = stack_push(stack, owner, IMPLICIT);
        top->span_id = at->parents[i].span_id;
        top->identified = (uint16_t)at->parents[i].tools;
    }
}

void pyroctx_bus_leave_adopted(pyroctx_thread *thread, stack *stack, const void *owner,
                               unsigned flags) {
    for (frame *open = stack->top; open > stack->frames; open--) {
        if (open->owner != owner || !(open->mode & IMPLICIT))
            continue;
        bool first = open->mode & ADOPTED;
        frame_end(thread, stack, open, flags);
        if (first)
            return;
    }
}
