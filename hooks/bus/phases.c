#include "phases.h"

#include "paths.h"
#include "repair.h"

/* A generator's frames cannot move, since they leave the stack at a yield. An ADOPTED or WAITS
 * frame cannot move, since it fixes the paths above it. */
static bool can_move(const frame *open) {
    return !open->holder && !(open->mode & (ADOPTED | WAITS));
}

static frame *frame_of(stack *stack, const void *owner) {
    frame *open = stack->top;
    while (open > stack->frames && open->owner != owner)
        open--;
    return open > stack->frames ? open : NULL;
}

void pyroctx_bus_begin_phase(pyroctx_thread *thread, stack *stack, const opening *what,
                             int around) {
    frame *first = NULL;
    stack_refresh(thread, stack);
    if (around && what->name && !PEEK(thread->busy) && stack_has_room(stack)) {
        for (frame *open = stack->top; around && open > stack->frames && can_move(open); open--) {
            if (open->mode & NAMED) {
                first = open;
                around--;
            }
        }
    }
    if (first)
        open_below(thread, stack, first, what);
    else
        pyroctx_bus_open(thread, stack, what);
}

static void end_or_wait(pyroctx_thread *thread, stack *stack, frame *phase, unsigned flags) {
    frame *above = phase + 1;
    while (above <= stack->top && !(above->mode & NAMED))
        above++;
    if (above > stack->top || !can_move(above) || !(phase->mode & NAMED)) {
        frame_end(thread, stack, phase, flags);
        return;
    }
    above->mode |= AWAITED;
    phase->mode |= ENDING;
    stack->has_ending = true;
}

bool pyroctx_bus_end_phase(pyroctx_thread *thread, stack *stack, const void *owner,
                           unsigned flags) {
    stack_refresh(thread, stack);
    frame *phase = frame_of(stack, owner);
    if (!phase)
        return false;
    bool was_waiting = phase->mode & ENDING;
    if (was_waiting)
        frame_end(thread, stack, phase, flags & PYROCTX_FROM_PYTHON);
    else if (flags & PYROCTX_CONTINUES)
        frame_end(thread, stack, phase, flags);
    else
        end_or_wait(thread, stack, phase, flags);
    phases_settle(thread, stack, flags);
    return was_waiting;
}

void phases_end_waiting(pyroctx_thread *thread, stack *stack, unsigned flags) {
    stack->has_ending = false;
    for (frame *open = stack->top; open > stack->frames; open--)
        if (open->mode & ENDING)
            end_or_wait(thread, stack, open, flags);
}

int pyroctx_bus_names_around(pyroctx_thread *thread, stack *stack, const void *owner,
                             const pyroctx_label **into, int most) {
    stack_refresh(thread, stack);
    if (!PEEK(pyroctx_bus_attached)) /* the paths may have been freed */
        return 0;
    const frame *phase = frame_of(stack, owner), *end = phase ? phase : stack->top + 1;
    int count = 0;
    for (const frame *open = stack->frames + 1; open < end && count < most; open++)
        if (open->mode & NAMED)
            into[count++] = pyroctx_label_of(path_nodes[open->path].label);
    return count;
}
