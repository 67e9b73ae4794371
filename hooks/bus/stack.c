#include "stack.h"

#include <stdlib.h>
#include <string.h>

bool stack_grow(stack *stack) {
    size_t size = (size_t)(stack->last - stack->frames) + 1;
    frame *larger = size < MAX_FRAMES ? malloc(2 * size * sizeof(frame)) : NULL;
    if (!larger)
        return false;
    memcpy(larger, stack->frames, size * sizeof(frame));
    if (stack->frames != stack->first)
        free(stack->frames);
    stack->frames = larger;
    stack->top = larger + size - 1;
    stack->last = larger + 2 * size - 1;
    return true;
}

void stack_bury(stack *stack) {
    frame *kept = stack->frames;
    int32_t below = kept->level;
    bool at_bottom = true; /* frames that are still open must keep their order */
    for (frame *open = kept + 1; open <= stack->top; open++) {
        int32_t levels = open->level - below;
        below = open->level;
        bool untimed = !open->mode && !open->holder;
        at_bottom &= untimed || !frame_counts(open) || (open->mode & LEVEL_ONLY);
        if ((open->mode & LEVEL_ONLY) || (untimed && at_bottom)) {
            stack->frames->level += levels;
        } else {
            *++kept = *open;
            kept->level = levels;
        }
    }
    stack->top = kept;
    for (frame *open = stack->frames + 1; open <= kept; open++)
        open->level += open[-1].level;
}

static void remove_frame(stack *stack, frame *gone) {
    memmove(gone, gone + 1, (size_t)(stack->top-- - gone) * sizeof *gone);
}

bool stack_drop_level(stack *stack, frame *open) {
    for (frame *above = open; above <= stack->top; above++)
        above->level--;
    if (!(open->mode & LEVEL_ONLY)) {
        open->mode |= NO_LEVEL;
    } else if (open->level == open[-1].level) {
        remove_frame(stack, open);
        return false;
    }
    return true;
}

bool stack_drop_timing(stack *stack, frame *open) {
    frame *below = open - 1;
    bool counts = frame_counts(open);
    /* One frame holds a whole run of leaked pushes, so that they cannot fill the stack. */
    bool joins = counts && !open->owner && (below->mode & LEVEL_ONLY) && !below->owner &&
                 below->runner == open->runner;
    /* A stack with excess frames must stay full, so there the frame remains as an ended
     * placeholder. */
    if ((joins || !counts) && !stack->excess) {
        below->level = open->level;
        remove_frame(stack, open);
        return false;
    }
    *open = (frame){.owner = open->owner,
                    .runner = open->runner,
                    .mode = counts ? LEVEL_ONLY : YIELDS,
                    .path = below->path,
                    .level = open->level};
    return true;
}
