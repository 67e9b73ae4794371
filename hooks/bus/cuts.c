#include "cuts.h"

#include "parents.h"
#include "paths.h"
#include "repair.h"
#include "spans.h"

/* Returns the first frame that keeps its path whatever changes below it. The frames above it keep
 * theirs too. */
static const frame *first_fixed(const stack *stack, const frame *first) {
    while (first <= stack->top && !(first->mode & (ADOPTED | WAITS)))
        first++;
    return first;
}

/* Ends one part of a span. Leaves the total time of its parts in the event, for the next part's
 * begin. */
static void end_part(pyroctx_thread *thread, span *span, uint64_t now, unsigned flags) {
    uint64_t earlier_ns = span->event.elapsed_ns;
    deliver_end(thread, ACQUIRE(current_table), span, now, flags | PYROCTX_CONTINUES);
    span->event.elapsed_ns += earlier_ns;
}

floater *cuts_end(pyroctx_thread *thread, stack *stack, const frame *first, unsigned flags) {
    const frame *fixed = first_fixed(stack, first);
    uint64_t now = clock_read(&thread->clock);
    uint32_t nested = thread->span_count;
    floater *taken = NULL, *found;
    for (const frame *open = stack->top; open >= first; open--) {
        if (open->mode & NESTED) {
            end_part(thread, &thread->spans[--nested], now, flags);
        } else if (open->key && open < fixed && (found = floating_remove(open->key))) {
            end_part(thread, &found->span, now, flags);
            found->next = taken;
            taken = found;
        }
    }
    return taken;
}

static void move_path(frame *open) {
    const path_node *node = &path_nodes[open->path];
    if (!(open->mode & NAMED))
        open->path = open[-1].path;
    else if (open->path != PYROCTX_OVERFLOW && node->parent != open[-1].path)
        open->path = path_child(open[-1].path, node->label, node->kind);
}

static void begin_rest(pyroctx_thread *thread, stack *stack, frame *open, span *span,
                       unsigned flags) {
    const table *table = ACQUIRE(current_table);
    pyroctx_event *event = &span->event;
    span->tools &= PEEK(pyroctx_bus_attached);
    span->idle_ns = span->idle_since = 0;
    event->flags = (uint16_t)flags;
    event->elapsed_ns = event->path == open->path ? event->elapsed_ns : 0;
    event->path = open->path;
    event->parent = open[-1].path;
    event->thread_id = thread->id;
    event->track = stack->track;
    if (event->span_id)
        span_identify(table, span, stack, open);
    event->time_ns = clock_read(&thread->clock);
    deliver_begin(thread, table, span);
}

/* Turns a nested span into a floating one. Returns null if the floating table is full. */
static floater *set_afloat(pyroctx_thread *thread, frame *open, span *nested) {
    floater *made = floating_reserve(thread, floating_new_key());
    if (made) {
        made->span = *nested;
        open->key = made->key;
    } else {
        event_drop(&nested->event);
    }
    open->mode &= (uint16_t)~NESTED;
    span *end = thread->spans + --thread->span_count;
    memmove(nested, nested + 1, (size_t)(end - nested) * sizeof *nested);
    return made;
}

void cuts_continue(pyroctx_thread *thread, stack *stack, frame *first, floater *taken,
                   uint32_t holder, unsigned flags) {
    /* The paths may have been freed if no tool is attached, or if the stack is of an older
     * generation. */
    bool has_paths =
        PEEK(pyroctx_bus_attached) && stack->generation == PEEK(pyroctx_bus_generation);
    const frame *fixed = first_fixed(stack, first);
    uint32_t nested = thread->span_count;
    for (const frame *open = first; open <= stack->top; open++)
        nested -= (open->mode & NESTED) != 0;
    for (frame *open = first; open <= stack->top; open++) {
        if (open < fixed && has_paths)
            move_path(open);
        floater *floating = NULL;
        if ((open->mode & NESTED) && holder && open->holder == holder) {
            floating = set_afloat(thread, open, &thread->spans[nested]);
        } else if (open->mode & NESTED) {
            begin_rest(thread, stack, open, &thread->spans[nested++], flags);
        } else if (taken && taken->key == open->key) {
            floating = taken;
            taken = taken->next;
        }
        if (floating) {
            begin_rest(thread, stack, open, &floating->span, flags | PYROCTX_OVERLAPS);
            floating_insert(floating);
        }
    }
}
