#include "nesting.h"

#include <stdlib.h>
#include <string.h>

#include "filter.h"
#include "floating.h"
#include "paths.h"

#define KERNELS (PYROCTX_BIT(PYROCTX_FOR) | PYROCTX_BIT(PYROCTX_REDUCE) | PYROCTX_BIT(PYROCTX_SCAN))
#define INLINE static inline __attribute__((always_inline))

static const pyroctx_event blank;
static _Atomic uint64_t last_kernel, last_range;
/* Stopping a range that no tool heard start is no fault, and we keep no list of those. */
static _Atomic uint64_t last_unheard_range;

static bool grow_stack(stack *stack) {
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

static bool grow_spans(pyroctx_thread *thread) {
    uint32_t capacity = 2 * thread->span_capacity + 8;
    span *larger = realloc(thread->spans, capacity * sizeof(span));
    if (larger) {
        thread->spans = larger;
        thread->span_capacity = capacity;
    }
    return larger;
}

/* Who hears this span, and its path. A name that every tool excludes stays out of the paths. */
INLINE toolset choose(const table *table, const opening *what, uint32_t *path) {
    toolset attached = PEEK(pyroctx_bus_listening), tools = attached & table->hears[what->kind];
    uint64_t verdict = UNLIKELY(table->filtered) ? filter_verdict(table, what->name) : 0;
    if (!(attached & ~(toolset)verdict))
        return 0;
    *path = path_child(*path, what->name->id, what->kind);
    return filter_span(table, what->name, verdict, tools, *path);
}

/* Ids from Python rise across all threads. C is fast enough for threads to fight over the counter,
 * so there each takes ids in blocks, and they rise on each thread. */
INLINE uint64_t next_kernel_id(pyroctx_thread *thread, unsigned flags) {
    if (!thread->kernel_ids_left || (flags & PYROCTX_FROM_PYTHON)) {
        thread->kernel_ids_left = flags & PYROCTX_FROM_PYTHON ? 1 : 1024;
        thread->last_kernel =
            atomic_fetch_add_explicit(&last_kernel, thread->kernel_ids_left, memory_order_relaxed);
    }
    thread->kernel_ids_left--;
    return ++thread->last_kernel;
}

/* The clock is the dearest part of an event, and markers do not need it. */
INLINE uint64_t time_for(pyroctx_thread *thread, toolset tools) {
    return LIKELY(tools & ~ACQUIRE(current_table)->untimed) ? clock_read(&thread->clock)
                                                            : clock_tick(&thread->clock);
}

INLINE void describe(pyroctx_thread *thread, span *span, const opening *what, uint32_t parent,
                     uint32_t path, toolset tools) {
    pyroctx_event *event = &span->event;
    *event =
        *(what->detail ? what->detail : &blank); /* GCC would clear it with a slow `rep stos` */
    event->kind = what->kind;
    event->flags = what->flags;
    event->path = path;
    event->parent = parent;
    event->thread_id = thread->id;
    event->name = what->name;
    event->thread = thread;
    if (PYROCTX_BIT(what->kind) & KERNELS)
        event->id = next_kernel_id(thread, what->flags);
    event_keep(event);
    span->idle_ns = 0;
    span->tools = tools;
    event->time_ns = time_for(thread, tools);
}

static bool begin_floating(pyroctx_thread *thread, const table *table, const opening *what,
                           uint32_t parent, uint32_t path, toolset tools, uint64_t key,
                           uint32_t track) {
    span *span = floating_reserve(thread, key);
    if (!span)
        return false;
    describe(thread, span, what, parent, path, tools);
    span->event.flags |= PYROCTX_OVERLAPS;
    span->event.track = track;
    if (what->kind == PYROCTX_RANGE)
        span->event.id = key;
    deliver_begin(table, span);
    floating_commit(span);
    return true;
}

/* Past MAX_FRAMES a region still counts as a call of the overflow row, whose time covers it. */
static int open_excess(pyroctx_thread *thread, stack *stack, const opening *what) {
    int level = stack->top->level + (int)(stack->excess - stack->unseen);
    if (!(what->mode & YIELDS)) {
        stack->excess++;
        stack->unseen += what->mode != 0;
    }
    if (what->name && !PEEK(thread->busy)) {
        thread_enter(thread);
        const table *table = ACQUIRE(current_table);
        uint32_t path = PYROCTX_OVERFLOW;
        toolset tools = choose(table, what, &path);
        span brief;
        describe(thread, &brief, what, path, path, tools);
        deliver_begin(table, &brief);
        deliver_end(thread, &brief, brief.event.time_ns, what->flags);
        event_drop(&brief.event);
        thread_leave(thread);
    }
    return level;
}

int pyroctx_bus_open(pyroctx_thread *thread, stack *stack, const opening *what) {
    /* A generator that ended on another stack leaves its frame behind on this one. */
    while (UNLIKELY(stack->top->mode & YIELDS) && !stack->excess &&
           !floating_touch(stack->top->key, 0))
        stack->top--;
    if (UNLIKELY(stack->top == stack->last) && (stack->excess || !grow_stack(stack)))
        return open_excess(thread, stack, what);

    int level = stack->top->level;
    frame *top = stack_push(stack, what->owner, what->mode);
    if (LIKELY(what->name && !PEEK(thread->busy))) {
        thread_enter(thread);
        const table *table = ACQUIRE(current_table);
        uint32_t parent = top->path;
        toolset tools = choose(table, what, &top->path);
        if (UNLIKELY(stack->track || (what->mode & YIELDS))) {
            uint64_t key = what->key ? what->key : floating_new_key();
            if (tools &&
                begin_floating(thread, table, what, parent, top->path, tools, key, stack->track))
                top->key = key;
        } else if (tools && (thread->span_count < thread->span_capacity || grow_spans(thread))) {
            span *span = &thread->spans[thread->span_count++];
            top->mode |= NESTED;
            describe(thread, span, what, parent, top->path, tools);
            deliver_begin(table, span);
        }
        thread_leave(thread);
    }
    if (UNLIKELY(what->mode & YIELDS) && !top->key)
        stack->top--;
    return level;
}

INLINE void end_frame(pyroctx_thread *thread, const frame *closed, unsigned flags) {
    if (LIKELY(closed->mode & NESTED)) {
        thread_enter(thread);
        span *span = &thread->spans[--thread->span_count];
        deliver_end(thread, span, time_for(thread, span->tools), flags);
        event_drop(&span->event);
        thread_leave(thread);
    } else if (closed->key) {
        pyroctx_bus_end_floating(thread, closed->key, flags);
    }
}

/* Ends the nested span that has `above` others on top of it. They are cut, and begin again. */
static void end_below(pyroctx_thread *thread, frame *first_above, uint32_t above, uint32_t parent,
                      unsigned flags) {
    thread_enter(thread);
    const table *table = ACQUIRE(current_table);
    uint64_t now = clock_read(&thread->clock);
    span *closed = &thread->spans[--thread->span_count - above];
    for (span *cut = closed + above; cut > closed; cut--)
        deliver_end(thread, cut, now, flags | PYROCTX_CONTINUES);
    deliver_end(thread, closed, now, flags);
    event_drop(&closed->event);
    memmove(closed, closed + 1, above * sizeof(span));
    frame *open = first_above;
    for (span *cut = closed; cut < closed + above; cut++, open++) {
        while (!(open->mode & NESTED))
            open++;
        pyroctx_event *event = &cut->event;
        event->flags = (uint16_t)flags;
        event->elapsed_ns = 0;
        event->parent = parent;
        parent = open->path = event->path = path_child(parent, event->name->id, event->kind);
        deliver_begin(table, cut);
    }
    thread_leave(thread);
}

static void remove_frame(stack *stack, frame *gone) {
    int counted = !(gone->mode & (IMPLICIT | YIELDS));
    for (; gone < stack->top; gone++) {
        gone[0] = gone[1];
        gone->level -= counted;
    }
    stack->top--;
}

static void close_frame(pyroctx_thread *thread, stack *stack, frame *closing, unsigned flags) {
    frame closed = *closing;
    remove_frame(stack, closing);
    uint32_t above = 0;
    for (frame *open = closing; open <= stack->top; open++)
        above += (open->mode & NESTED) != 0;
    if (above && (closed.mode & NESTED))
        end_below(thread, closing, above, closing[-1].path, flags);
    else
        end_frame(thread, &closed, flags);
}

/* What the program opened inside a region and left open ends with it, flagged. A generator's
 * region goes on apart from the stack. Implicit frames and the program's never end each other. */
static void close_out_of_turn(pyroctx_thread *thread, stack *stack, frame *closing,
                              unsigned flags) {
    if (!(closing->mode & (IMPLICIT | YIELDS))) {
        for (frame *open = stack->top; open > closing; open--) {
            if (open->mode & YIELDS)
                remove_frame(stack, open);
            else if (!(open->mode & IMPLICIT))
                close_frame(thread, stack, open, flags | PYROCTX_UNCLOSED);
        }
    }
    close_frame(thread, stack, closing, flags);
}

static void close_excess(stack *stack, bool counted) {
    stack->excess--;
    if (stack->unseen > stack->excess || (stack->unseen && !counted))
        stack->unseen--;
}

int pyroctx_bus_pop(pyroctx_thread *thread, stack *stack, unsigned flags) {
    frame *top = stack->top;
    if (LIKELY(!top->owner && !stack->excess)) {
        int level = (--stack->top)->level;
        end_frame(thread, top, flags);
        return level;
    }
    if (stack->excess) {
        close_excess(stack, true);
        return top->level + (int)(stack->excess - stack->unseen);
    }
    while (top->mode & (IMPLICIT | YIELDS))
        top--;
    if (top->owner) {
        if (PEEK(pyroctx_bus_attached) && !PEEK(thread->busy))
            pyroctx_bus_fault(FAULT_EXTRA_END, ALL_TOOLS);
        return -1;
    }
    int level = top->level - 1;
    close_out_of_turn(thread, stack, top, flags);
    return level;
}

bool pyroctx_bus_close(pyroctx_thread *thread, stack *stack, const void *owner, unsigned flags) {
    frame *open = stack->top;
    if (LIKELY(open->owner == owner && !stack->excess)) {
        stack->top--;
        end_frame(thread, open, flags);
        return true;
    }
    if (stack->excess) {
        close_excess(stack, false);
        return true;
    }
    while (open > stack->frames && open->owner != owner)
        open--;
    if (open == stack->frames)
        return false;
    close_out_of_turn(thread, stack, open, flags);
    return true;
}

static frame *find_key(stack *stack, uint64_t key) {
    frame *open = stack->top;
    while (open > stack->frames && open->key != key)
        open--;
    return open > stack->frames && !stack->excess ? open : NULL;
}

bool pyroctx_bus_close_key(pyroctx_thread *thread, stack *stack, uint64_t key, unsigned flags) {
    frame *open = find_key(stack, key);
    if (open)
        remove_frame(stack, open);
    return pyroctx_bus_end_floating(thread, key, flags);
}

void pyroctx_bus_abandon(pyroctx_thread *thread, stack *stack) {
    while (stack->top > stack->frames) {
        frame *open = stack->top--;
        if (!(open->mode & YIELDS))
            end_frame(thread, open, PYROCTX_UNCLOSED);
    }
    if (stack->frames != stack->first)
        free(stack->frames);
    stack_reset(stack, stack->track);
}

void pyroctx_bus_suspend(pyroctx_thread *thread, stack *stack, uint64_t key, suspended *into) {
    into->count = 0;
    into->since_ns = clock_read(&thread->clock);
    for (frame *open = find_key(stack, key); open && open <= stack->top;) {
        if (!(open->mode & YIELDS)) {
            open++;
            continue;
        }
        if (into->count < (int)(sizeof into->frames / sizeof(frame)))
            into->frames[into->count++] = *open;
        remove_frame(stack, open);
    }
}

void pyroctx_bus_unsuspend(pyroctx_thread *thread, stack *stack, suspended *from) {
    uint64_t now = clock_read(&thread->clock);
    for (const frame *saved = from->frames; saved < from->frames + from->count; saved++) {
        if (floating_touch(saved->key, now > from->since_ns ? now - from->since_ns : 0) &&
            (stack->top < stack->last || (!stack->excess && grow_stack(stack)))) {
            frame *top = stack_push(stack, saved->owner, saved->mode);
            top->key = saved->key;
            top->path = saved->path;
        }
    }
    from->count = 0;
}

uint64_t pyroctx_bus_start(pyroctx_thread *thread, const pyroctx_label *name, unsigned flags) {
    uint64_t id = atomic_fetch_add_explicit(&last_range, 1, memory_order_relaxed) + 1;
    bool heard = false;
    if (name && !PEEK(thread->busy)) {
        thread_enter(thread);
        const table *table = ACQUIRE(current_table);
        opening what = {.name = name, .kind = PYROCTX_RANGE, .flags = (uint16_t)flags};
        uint32_t path = PYROCTX_ROOT;
        toolset tools = choose(table, &what, &path);
        heard = tools && begin_floating(thread, table, &what, PYROCTX_ROOT, path, tools, id, 0);
        thread_leave(thread);
    }
    if (!heard && PEEK(last_unheard_range) < id)
        POKE(last_unheard_range, id);
    return id;
}

void pyroctx_bus_stop(pyroctx_thread *thread, uint64_t id, unsigned flags) {
    if (!(id & REGION_KEY) && pyroctx_bus_end_floating(thread, id, flags))
        return;
    if (PEEK(pyroctx_bus_attached) && !PEEK(thread->busy) && (!id || id > PEEK(last_unheard_range)))
        pyroctx_bus_fault(FAULT_EXTRA_END, ALL_TOOLS);
}

void ranges_forgotten(void) {
    POKE(last_unheard_range, PEEK(last_range));
}
