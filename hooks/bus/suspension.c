#include "suspension.h"

#include <stdlib.h>

#include "cuts.h"
#include "instants.h"
#include "repair.h"

static void cut_from(pyroctx_thread *thread, stack *stack, frame *first, uint32_t holder,
                     unsigned flags) {
    thread_enter(thread);
    cuts_continue(thread, stack, first, cuts_end(thread, stack, first, flags), holder, flags);
    thread_leave(thread);
}

/* This is not always the path of the frame below, since a resumed frame may have kept its old
 * path. */
static uint32_t parent_path(const frame *open) {
    if (open->path == PYROCTX_OVERFLOW)
        return open[-1].path;
    return open->mode & NAMED ? pyroctx_parent_path(open->path) : open->path;
}

static void tell_of_move(pyroctx_thread *thread, stack *stack) {
    if (UNLIKELY(instant_is_heard(PYROCTX_PATH_CHANGED)))
        pyroctx_bus_instant(thread, stack, &(pyroctx_event){.kind = PYROCTX_PATH_CHANGED});
}

static bool reserve(suspended *into, uint32_t count) {
    if (count <= into->capacity)
        return true;
    frame *larger = realloc(into->frames, 2 * count * sizeof *larger);
    if (larger) {
        into->frames = larger;
        into->capacity = 2 * count;
    }
    return larger;
}

void pyroctx_bus_suspend(pyroctx_thread *thread, stack *stack, uint32_t holder, bool idle,
                         suspended *into, unsigned flags) {
    stack_refresh(thread, stack);
    frame *first = NULL, *first_nested = NULL;
    uint32_t count = 0;
    /* Stop at another generator's frame: it belongs to the generator that resumed this one. */
    for (frame *open = stack->top; open > stack->frames; open--) {
        if (open->holder == holder) {
            count++;
            first = open;
            first_nested = open->mode & NESTED ? open : first_nested;
        } else if (open->holder) {
            break;
        }
    }
    if (!first || !reserve(into, into->count + count))
        return;
    /* A nested span must end in order on its thread, so make these spans floating before they
     * leave. */
    if (UNLIKELY(first_nested))
        cut_from(thread, stack, first_nested, holder, flags);

    into->parent = parent_path(first);
    into->generation = stack->generation;
    into->idle = idle;
    uint64_t now = clock_read(&thread->clock);
    bool others_stay = false;
    for (frame *open = first; open <= stack->top;) {
        if (open->holder != holder) {
            others_stay |= (open->mode & NAMED) != 0;
            open->path = others_stay || (open->mode & ADOPTED) ? open->path : open[-1].path;
            open++;
            continue;
        }
        frame *saved = &into->frames[into->count++];
        *saved = *open;
        saved->mode &= (uint16_t)~STOPPED;
        saved->mode |= frame_counts(open) ? NO_LEVEL : 0;
        if (open->key)
            floating_suspend(open->key, now, idle);
        open += stack_drop_timing(stack, open);
    }
    if (UNLIKELY(others_stay) && !PEEK(thread->busy))
        cut_from(thread, stack, first, 0, flags);
    tell_of_move(thread, stack);
}

bool pyroctx_bus_resume(pyroctx_thread *thread, stack *stack, suspended *from, bool may_move,
                        unsigned flags) {
    uint32_t count = from->count;
    from->count = 0;
    stack_refresh(thread, stack);
    if (from->generation != ACQUIRE(pyroctx_bus_generation))
        return true;
    bool inside_tool = PEEK(thread->busy);
    bool moves = from->idle && (stack->top->path != from->parent || (stack->top->mode & STOPPED));
    bool runs = !inside_tool && (may_move || !moves);
    uint64_t now = clock_read(&thread->clock);
    size_t first = (size_t)(stack->top - stack->frames) + 1;
    for (frame *saved = from->frames; saved < from->frames + count; saved++) {
        if (!stack_has_room(stack)) {
            if (saved->key)
                pyroctx_bus_end_floating(thread, saved->key, flags | PYROCTX_UNCLOSED);
            continue;
        }
        saved->level = stack->top->level;
        *++stack->top = *saved;
        stack->top->mode |= runs ? 0 : STOPPED;
        if (runs && !moves && from->idle && saved->key)
            floating_start_clock(saved->key, now);
    }
    if (runs && moves)
        cut_from(thread, stack, stack->frames + first, 0, flags);
    tell_of_move(thread, stack);
    return runs;
}

void pyroctx_bus_discard(pyroctx_thread *thread, suspended *from, unsigned flags) {
    if (from->generation != ACQUIRE(pyroctx_bus_generation))
        from->count = 0;
    while (from->count) {
        const frame *saved = &from->frames[--from->count];
        /* Keep a region that a coroutine such as __aenter__ may have opened for another coroutine
         * to close. */
        if (saved->key && (saved->mode & (YIELDS | WAITS)) != (YIELDS | WAITS))
            pyroctx_bus_end_floating(thread, saved->key,
                                     saved->mode & CALL ? flags : flags | PYROCTX_UNCLOSED);
    }
    free(from->frames);
    *from = (suspended){0};
}
