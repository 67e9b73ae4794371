/* The open regions of a thread, a task or a greenlet. Only the thread that is running a stack may
 * touch it.
 *
 * A stack does two jobs. First, it gives the levels that push and pop return, which must be the
 * same with tools on and off. Second, it records what is being timed. The two can disagree, because
 * only with tools on does the bus see generators yield and decorated functions return. Nearly every
 * frame does both jobs. A frame that does only one is marked NO_LEVEL or LEVEL_ONLY. */
#ifndef PYROCTX_STACK_H
#define PYROCTX_STACK_H

#include "bus.h"

/* A frame's mode. The caller of pyroctx_bus_open chooses among the first four. */
enum {
    IMPLICIT = 1,     /* opened by an instrumenter or a library; it adds no level */
    CALL = 2,         /* with IMPLICIT: the call of a decorated function */
    YIELDS = 4,       /* a `with` in a generator's own code: it closes by key, on any thread */
    WAITS = 8,        /* in a coroutine of no known task: it keeps its path when resumed */
    NESTED = 16,      /* its span is in its thread's `spans` */
    NAMED = 32,       /* it has added its name to the path */
    ADOPTED = 64,     /* it stands for a region of another thread or task */
    NO_LEVEL = 128,   /* no longer a level, but still timed */
    LEVEL_ONLY = 256, /* no longer timed here, but still a level (or several, for pushes) */
    STOPPED = 512,    /* of a generator that is being closed elsewhere: its clock is stopped */
    ENDING = 1024,    /* a phase that ends once no named frame is above it: see phases.h */
    AWAITED = 2048,   /* an ENDING phase waits for this frame, so its end takes the slow path */
};

/* An open region, whether or not a tool received its begin. */
typedef struct {
    const void *owner;  /* null for a push */
    uint64_t key;       /* its span's key in floating.h, or 0 */
    const void *runner; /* the generator or coroutine that was running when it opened, or null */
    uint16_t mode;
    uint16_t identified; /* the tools that received `span_id` */
    uint32_t holder;     /* the number of the generator that takes it away at a yield, or 0 */
    uint32_t path;
    int32_t level; /* the number of levels up to and including this frame */
    union {
        uint64_t span_id;
        toolset counts_unwanted; /* with ADOPTED; see counts.h */
    };
} frame;

/* frames[0] is the root, and never closes. Its level is the number of levels that stack_bury has
 * folded into it. */
typedef struct {
    frame *frames, *top, *last;
    uint32_t excess;     /* frames past MAX_FRAMES, which are only counted */
    uint32_t unseen;     /* how many of those do not count in the level */
    uint32_t track;      /* 0 on a thread's own stack */
    uint32_t generation; /* see stack_refresh */
    bool closing;        /* set by the Python extension while a generator is being closed */
    bool has_ending;     /* a frame may be ENDING */
    frame first[8];
} stack;

static inline void stack_reset(stack *stack, uint32_t track) {
    stack->frames = stack->top = stack->first;
    stack->last = stack->first + sizeof stack->first / sizeof(frame) - 1;
    stack->excess = stack->unseen = stack->generation = 0;
    stack->closing = stack->has_ending = false;
    stack->track = track;
    *stack->top = (frame){.owner = stack};
}

static inline bool frame_counts(const frame *open) {
    return !(open->mode & (IMPLICIT | YIELDS | NO_LEVEL));
}

/* The caller must make sure that the stack has room. */
static inline frame *stack_push(stack *stack, const void *owner, uint32_t mode) {
    frame *below = stack->top++, *top = below + 1;
    top->path = below->path;
    top->level = below->level + !mode;
    top->owner = owner;
    top->key = 0;
    top->runner = NULL;
    top->mode = (uint16_t)mode;
    top->identified = 0;
    top->holder = 0;
    return top;
}

/* Whether an end by `owner` closes the top frame, and nothing needs repair. */
static inline bool stack_closes_top(const stack *stack, const void *owner) {
    const frame *top = stack->top;
    return top->owner == owner &&
           !(top->mode & (CALL | YIELDS | NO_LEVEL | LEVEL_ONLY | AWAITED)) && !stack->excess;
}

/* The fast path for an end that no tool receives. If it returns false, call the bus. */
static inline bool stack_pop_if_unheard(stack *stack, const void *owner) {
    const frame *top = stack->top;
    if (UNLIKELY(top->owner != owner || (top->mode & ~(IMPLICIT | NAMED)) || top->key ||
                 stack->excess))
        return false;
    stack->top--;
    return true;
}

/* The same, but only for a frame that has not added its name to the path. */
static inline bool stack_pop_if_unnamed(stack *stack, const void *owner) {
    const frame *top = stack->top;
    if (UNLIKELY(top->owner != owner) || UNLIKELY(top->mode & ~IMPLICIT) || UNLIKELY(stack->excess))
        return false;
    stack->top--;
    return true;
}

/* Returns false if the stack is at MAX_FRAMES, or memory has run out. */
bool stack_grow(stack *stack);

static inline bool stack_has_room(stack *stack) {
    return LIKELY(stack->top < stack->last) || (!stack->excess && stack_grow(stack));
}

/* Makes room in a full stack, by removing untimed frames and adding their levels to the root. A
 * program that leaks one region for each request would otherwise fill the stack permanently. */
void stack_bury(stack *stack);

/* Removes one buried level, for an end that finds no frame. Returns false if there is none. */
static inline bool stack_unbury(stack *stack) {
    if (!stack->frames->level)
        return false;
    for (frame *open = stack->frames; open <= stack->top; open++)
        open->level--;
    return true;
}

/* stack_drop_level removes one of the frame's levels, and stack_drop_timing stops timing the frame.
 * Neither sends an event. Each removes a frame that has no job left, and returns whether the frame
 * is still on the stack. */
bool stack_drop_level(stack *stack, frame *open);
bool stack_drop_timing(stack *stack, frame *open);

#endif
