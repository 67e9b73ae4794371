#include "repair.h"

#include "cuts.h"
#include "nesting.h"
#include "phases.h"
#include "spans.h"

_Atomic uint32_t pyroctx_bus_generation;
static _Atomic uint32_t first_with_paths;

/* Ends the span of `closing`. It has `above` nested spans on top of it, which have already been
 * cut. */
static void end_below(pyroctx_thread *thread, const frame *closing, uint32_t above,
                      unsigned flags) {
    if (closing->mode & NESTED) {
        span *closed = &thread->spans[--thread->span_count - above];
        deliver_end(thread, ACQUIRE(current_table), closed, clock_read(&thread->clock), flags);
        event_drop(&closed->event);
        memmove(closed, closed + 1, above * sizeof *closed);
    } else if (closing->key) {
        floating_end(thread, closing->key, flags);
    }
}

void frame_end(pyroctx_thread *thread, stack *stack, frame *closing, unsigned flags) {
    if (closing == stack->top || !(closing->mode & (NAMED | ADOPTED)) || PEEK(thread->busy)) {
        frame closed = *closing;
        stack_drop_timing(stack, closing);
        span_end(thread, &closed, flags);
        return;
    }
    uint32_t above = 0;
    for (const frame *open = stack->top; open > closing; open--)
        above += (open->mode & NESTED) != 0;
    thread_enter(thread);
    floater *taken = cuts_end(thread, stack, closing + 1, flags & PYROCTX_FROM_PYTHON);
    end_below(thread, closing, above, flags);
    stack_drop_timing(stack, closing);
    cuts_continue(thread, stack, closing, taken, 0, flags & PYROCTX_FROM_PYTHON);
    thread_leave(thread);
}

/* Whether this is a timed frame of the program's own marks, which must close in order. */
static bool is_plain(const frame *open) {
    return !(open->mode & (IMPLICIT | YIELDS | LEVEL_ONLY));
}

/* Ends a region. Regions that the program left open inside it end first, with PYROCTX_UNCLOSED. */
static void end_with_leaks(pyroctx_thread *thread, stack *stack, frame *closing, unsigned flags) {
    for (frame *open = stack->top; open > closing; open--)
        if (is_plain(open))
            frame_end(thread, stack, open, (flags & PYROCTX_FROM_PYTHON) | PYROCTX_UNCLOSED);
    frame_end(thread, stack, closing, flags);
}

static void close_excess(stack *stack, bool counted) {
    stack->excess--;
    if (stack->unseen > stack->excess || (stack->unseen && !counted))
        stack->unseen--;
}

int repair_pop(pyroctx_thread *thread, stack *stack, unsigned flags) {
    if (stack->excess) {
        close_excess(stack, true);
        return stack->top->level + (int)(stack->excess - stack->unseen);
    }
    stack_refresh(thread, stack);
    frame *open = stack->top;
    while (!frame_counts(open))
        open--;
    int level = open->owner ? -1 : open->level - 1;
    if (level >= 0)
        stack_drop_level(stack, open);
    else if (open == stack->frames && stack_unbury(stack))
        level = open->level;

    /* A pop cannot close a region outside the current decorated call or `with`. With no tool
     * attached, ignore decorated calls, since their ends may have been missed. */
    bool heard = PEEK(pyroctx_bus_attached);
    open = stack->top;
    while (!is_plain(open) && !(heard && (open->mode & CALL)))
        open--;
    if (!open->owner)
        frame_end(thread, stack, open, flags);
    else if (level < 0 && heard && !PEEK(thread->busy))
        pyroctx_bus_fault(FAULT_EXTRA_END, ALL_TOOLS);
    phases_settle(thread, stack, flags);
    return level;
}

/* Returns the innermost frame of `owner` that has none of the modes in `without`, or null. */
static frame *find(stack *stack, const void *owner, unsigned without) {
    frame *open = stack->top;
    while (open > stack->frames && (open->owner != owner || (open->mode & without)))
        open--;
    return open > stack->frames ? open : NULL;
}

bool repair_close(pyroctx_thread *thread, stack *stack, const void *owner, unsigned flags) {
    if (stack->excess) {
        close_excess(stack, false);
        return true;
    }
    stack_refresh(thread, stack);
    frame *counted = find(stack, owner, IMPLICIT | YIELDS | NO_LEVEL);
    for (frame *open = stack->top; counted && open >= counted; open--)
        while (frame_counts(open) && stack_drop_level(stack, open)) {
        }
    frame *timed = find(stack, owner, CALL | YIELDS | LEVEL_ONLY);
    /* Ending an implicit frame never ends the program's frames, and the reverse holds too. */
    if (timed && (timed->mode & IMPLICIT))
        frame_end(thread, stack, timed, flags);
    else if (timed)
        end_with_leaks(thread, stack, timed, flags);
    phases_settle(thread, stack, flags);
    return counted || timed;
}

void repair_close_call(pyroctx_thread *thread, stack *stack, const void *owner, unsigned flags) {
    stack_refresh(thread, stack);
    for (frame *open = stack->top; open > stack->frames; open--) {
        if (open->owner != owner || !(open->mode & CALL))
            continue;
        end_with_leaks(thread, stack, open, flags);
        if (open[-1].owner != owner)
            break;
    }
    phases_settle(thread, stack, flags);
}

static frame *find_own(stack *stack, const void *owner, const void *runner, unsigned without) {
    frame *open = stack->top;
    while (open > stack->frames &&
           (open->owner != owner || open->runner != runner || (open->mode & without)))
        open--;
    return open > stack->frames && !stack->excess ? open : NULL;
}

bool pyroctx_bus_close_own(pyroctx_thread *thread, stack *stack, const void *owner,
                           const void *runner, unsigned flags, int *level) {
    stack_refresh(thread, stack);
    frame *counted = find_own(stack, owner, runner, IMPLICIT | YIELDS | NO_LEVEL);
    *level = counted ? counted->level - 1 : -1;
    if (counted)
        stack_drop_level(stack, counted);
    frame *timed = find_own(stack, owner, runner, CALL | YIELDS | LEVEL_ONLY);
    if (timed)
        frame_end(thread, stack, timed, flags);
    return counted || timed;
}

void stacks_lose_paths(void) {
    first_with_paths = pyroctx_bus_generation + 1;
}

void stack_renew(pyroctx_thread *thread, stack *stack) {
    uint32_t generation = ACQUIRE(pyroctx_bus_generation);
    bool has_paths = stack->generation >= first_with_paths;
    stack->generation = generation;
    for (frame *open = stack->frames + 1; open <= stack->top;) {
        if (open->mode & NESTED)
            event_drop(&thread->spans[--thread->span_count].event);
        /* Once a named frame is dropped, the paths above it are invalid too. */
        bool goes = open->mode & (CALL | YIELDS | NO_LEVEL);
        has_paths &= !(goes && (open->mode & NAMED));
        if (!has_paths) {
            open->path = open[-1].path;
            open->mode &= (uint16_t)~NAMED;
        }
        open->mode &= (uint16_t)~NESTED;
        open->key = open->holder = open->identified = 0;
        open += !goes || stack_drop_timing(stack, open);
    }
}

void stack_refresh(pyroctx_thread *thread, stack *stack) {
    if (LIKELY(stack->generation == ACQUIRE(pyroctx_bus_generation)) || PEEK(thread->busy))
        return;
    thread_enter(thread);
    stack_renew(thread, stack);
    thread_leave(thread);
}
