#include "nesting.h"

#include <stdlib.h>

#include "cuts.h"
#include "filter.h"
#include "floating.h"
#include "parents.h"
#include "paths.h"
#include "phases.h"
#include "repair.h"
#include "spans.h"

#define KERNELS (PYROCTX_BIT(PYROCTX_FOR) | PYROCTX_BIT(PYROCTX_REDUCE) | PYROCTX_BIT(PYROCTX_SCAN))

static const pyroctx_event blank;
static _Atomic uint64_t last_kernel, last_range;
/* The highest id of a range that no tool received. Stopping such a range is not a fault, and there
 * is no list of them, so no id up to this one counts as a fault. */
static _Atomic uint64_t last_unheard_range;

NOINLINE bool grow_spans(pyroctx_thread *thread) {
    uint32_t capacity = 2 * thread->span_capacity + 8;
    span *larger = realloc(thread->spans, capacity * sizeof(span));
    if (larger) {
        thread->spans = larger;
        thread->span_capacity = capacity;
    }
    return larger;
}

/* Finds the span's path and the tools that receive it. Returns false if every tool excludes the
 * name, which then stays out of the paths. A span that a sampler skips still gets a path, because
 * its children need one. */
INLINE bool choose(const table *table, const opening *what, uint32_t *path, toolset *tools) {
    toolset listening = PEEK(pyroctx_bus_listening);
    uint64_t verdict = UNLIKELY(table->filtered) ? filter_verdict(table, what->name) : 0;
    if (!(listening & table->present & ~(toolset)verdict))
        return false;
    *path = path_child(*path, what->name->id, what->kind);
    *tools = filter_span(table, what->name, verdict, listening & table->hears[what->kind], *path);
    return true;
}

/* Kernel ids from Python increase across all threads. Threads in C would contend for the counter,
 * so each takes a block of ids, and those ids increase within each thread only. */
INLINE uint64_t next_kernel_id(pyroctx_thread *thread, unsigned flags) {
    if (!thread->kernel_ids_left || (flags & PYROCTX_FROM_PYTHON)) {
        thread->kernel_ids_left = flags & PYROCTX_FROM_PYTHON ? 1 : 1024;
        thread->last_kernel =
            atomic_fetch_add_explicit(&last_kernel, thread->kernel_ids_left, memory_order_relaxed);
    }
    thread->kernel_ids_left--;
    return ++thread->last_kernel;
}

/* Fills in the event, except for the span ids and the time. */
INLINE void describe(pyroctx_thread *thread, span *span, const opening *what, uint32_t parent,
                     uint32_t path, toolset tools) {
    pyroctx_event *event = &span->event;
    /* Copy field by field. The wide stores of a memcpy straddle fields, which stalls a tool that
     * then reads one. */
    const pyroctx_event *detail = what->detail ? what->detail : &blank;
    event->elapsed_ns = detail->elapsed_ns;
    event->id = detail->id;
    event->nbytes = detail->nbytes;
    event->track = detail->track;
    event->device = detail->device;
    event->space = detail->space;
    event->src_name = detail->src_name;
    event->src_space = detail->src_space;
    event->kind = what->kind;
    event->flags = what->flags;
    event->path = path;
    event->parent = parent;
    event->thread_id = thread->id;
    event->name = what->name;
    event->thread = thread;
    event->span_id = event->parent_id = 0;
    if (PYROCTX_BIT(what->kind) & KERNELS)
        event->id = next_kernel_id(thread, what->flags);
    event_keep(event);
    span->tools = tools;
}
_Static_assert(sizeof(pyroctx_event) == offsetof(pyroctx_event, parent_id) + sizeof(uint64_t),
               "`describe` must set the event's new fields");

INLINE void begin(pyroctx_thread *thread, const table *table, span *span, const stack *stack,
                  frame *open) {
    if (UNLIKELY(span->tools & table->needing_ids))
        span_identify(table, span, stack, open);
    span->event.time_ns = time_for(thread, table, span->tools);
    deliver_begin(thread, table, span);
}

/* For a range, `stack` and `open` are null. */
NOINLINE bool begin_floating(pyroctx_thread *thread, const table *table, const opening *what,
                             uint32_t path, toolset tools, const stack *stack, frame *open) {
    floater *made = floating_reserve(thread, what->key ? what->key : floating_new_key());
    if (!made)
        return false;
    pyroctx_event *event = &made->span.event;
    describe(thread, &made->span, what, open ? open[-1].path : PYROCTX_ROOT, path, tools);
    event->flags |= PYROCTX_OVERLAPS;
    if (open) {
        open->key = made->key;
        event->track = stack->track;
    } else {
        event->id = made->key;
    }
    begin(thread, table, &made->span, stack, open);
    floating_insert(made);
    return true;
}

/* A region past MAX_FRAMES gets no frame. It still counts as a call of the overflow row, whose time
 * already includes it. */
NOINLINE int open_excess(pyroctx_thread *thread, stack *stack, const opening *what) {
    int level = stack->top->level + (int)(stack->excess - stack->unseen);
    if (!(what->mode & (YIELDS | CALL))) {
        stack->excess++;
        stack->unseen += what->mode != 0;
    }
    if (!what->name || PEEK(thread->busy))
        return level;
    thread_enter(thread);
    const table *table = ACQUIRE(current_table);
    uint32_t path = PYROCTX_OVERFLOW;
    toolset tools;
    if (choose(table, what, &path, &tools)) {
        span brief;
        describe(thread, &brief, what, path, path, tools);
        if (tools & table->needing_ids) {
            span_identify(table, &brief, NULL, NULL);
            for (toolset rest = tools & table->needing_ids; rest; rest &= rest - 1)
                brief.parent_ids[__builtin_ctz(rest)] =
                    parent_id(table->tools[__builtin_ctz(rest)], stack, stack->top);
        }
        brief.event.time_ns = time_for(thread, table, tools);
        deliver_begin(thread, table, &brief);
        deliver_end(thread, table, &brief, brief.event.time_ns, what->flags);
        event_drop(&brief.event);
    }
    thread_leave(thread);
    return level;
}

/* A generator that ended on another stack leaves its frame behind on this one, so drop such frames
 * first. */
NOINLINE bool make_room(pyroctx_thread *thread, stack *stack) {
    stack_refresh(thread, stack);
    while ((stack->top->mode & YIELDS) && !stack->top->holder && !stack->excess &&
           !floating_is_open(stack->top->key))
        stack->top--;
    if (!stack_has_room(stack) && !stack->excess)
        stack_bury(stack);
    return stack_has_room(stack);
}

NOINLINE int open_unheard(pyroctx_thread *thread, stack *stack, const opening *what) {
    stack_refresh(thread, stack);
    int level = stack->top->level;
    if (!(what->mode & YIELDS))
        stack_push(stack, what->owner, what->mode);
    return level;
}

/* The rare paths below get a copy of `what`. If they had its address, the compiler could no longer
 * treat its fields as constants on the usual path. */
INLINE const opening *copy_into(opening *copy, const opening *what) {
    *copy = *what;
    return copy;
}

INLINE int open_frame(pyroctx_thread *thread, stack *stack, const opening *what) {
    opening copy;
    if (UNLIKELY(stack->top == stack->last || (stack->top->mode & YIELDS)) &&
        !make_room(thread, stack))
        return open_excess(thread, stack, copy_into(&copy, what));
    if (UNLIKELY(!what->name || PEEK(thread->busy)))
        return open_unheard(thread, stack, copy_into(&copy, what));

    thread_enter(thread);
    const table *table = ACQUIRE(current_table);
    stack_refresh_in_gate(thread, stack);
    frame *top = stack_push(stack, what->owner, what->mode);
    toolset tools;
    if (LIKELY(choose(table, what, &top->path, &tools))) {
        top->mode |= NAMED;
        if (UNLIKELY(stack->track || what->key)) {
            /* A YIELDS frame always gets a span, since only the span shows that the frame is still
             * open. */
            if (tools || (what->mode & YIELDS))
                begin_floating(thread, table, copy_into(&copy, what), top->path, tools, stack, top);
        } else if (tools && (thread->span_count < thread->span_capacity || grow_spans(thread))) {
            span *span = &thread->spans[thread->span_count++];
            top->mode |= NESTED;
            describe(thread, span, what, top[-1].path, top->path, tools);
            begin(thread, table, span, stack, top);
        }
    }
    thread_leave(thread);
    if (UNLIKELY(what->mode & YIELDS) && !top->key)
        stack->top--;
    return top[-1].level;
}

int pyroctx_bus_open(pyroctx_thread *thread, stack *stack, const opening *what) {
    return open_frame(thread, stack, what);
}

void open_below(pyroctx_thread *thread, stack *stack, frame *first, const opening *what) {
    thread_enter(thread);
    const table *table = ACQUIRE(current_table);
    uint32_t above = 0;
    for (const frame *open = first; open <= stack->top; open++)
        above += (open->mode & NESTED) != 0;
    floater *taken = cuts_end(thread, stack, first, what->flags);
    memmove(first + 1, first, (size_t)(++stack->top - first) * sizeof *first);
    *first =
        (frame){what->owner, .mode = IMPLICIT, .path = first[-1].path, .level = first[-1].level};
    toolset tools = 0;
    if (choose(table, what, &first->path, &tools))
        first->mode |= NAMED;
    if (tools && stack->track) {
        begin_floating(thread, table, what, first->path, tools, stack, first);
    } else if (tools && (thread->span_count < thread->span_capacity || grow_spans(thread))) {
        span *span = &thread->spans[thread->span_count++ - above];
        memmove(span + 1, span, above * sizeof *span);
        first->mode |= NESTED;
        describe(thread, span, what, first[-1].path, first->path, tools);
        begin(thread, table, span, stack, first);
    }
    cuts_continue(thread, stack, first + 1, taken, 0, what->flags);
    thread_leave(thread);
}

int pyroctx_bus_push(pyroctx_thread *thread, stack *stack, const pyroctx_label *name) {
    return open_frame(thread, stack, &(opening){name, .flags = PYROCTX_FROM_PYTHON});
}

int pyroctx_bus_open_implicit(pyroctx_thread *thread, stack *stack, const pyroctx_label *name,
                              const void *owner) {
    return open_frame(
        thread, stack,
        &(opening){name, .owner = owner, .flags = PYROCTX_FROM_PYTHON, .mode = IMPLICIT});
}

void library_open(pyroctx_thread *thread, stack *stack, int kind, const pyroctx_label *name,
                  const pyroctx_event *detail, const void *owner) {
    open_frame(thread, stack,
               &(opening){name, detail, owner, .kind = (uint16_t)kind, .mode = IMPLICIT});
}

INLINE void end_span(pyroctx_thread *thread, const frame *closed, unsigned flags) {
    if (LIKELY(closed->mode & NESTED)) {
        thread_enter(thread);
        const table *table = ACQUIRE(current_table);
        span *span = &thread->spans[--thread->span_count];
        deliver_end(thread, table, span, time_for(thread, table, span->tools), flags);
        event_drop(&span->event);
        thread_leave(thread);
    } else if (closed->key) {
        pyroctx_bus_end_floating(thread, closed->key, flags);
    }
}

void span_end(pyroctx_thread *thread, const frame *closed, unsigned flags) {
    end_span(thread, closed, flags);
}

int pyroctx_bus_pop(pyroctx_thread *thread, stack *stack, unsigned flags) {
    if (UNLIKELY(!stack_closes_top(stack, NULL)))
        return repair_pop(thread, stack, flags);
    const frame *closed = stack->top--;
    end_span(thread, closed, flags);
    return closed[-1].level;
}

bool pyroctx_bus_close(pyroctx_thread *thread, stack *stack, const void *owner, unsigned flags) {
    if (UNLIKELY(!stack_closes_top(stack, owner)))
        return repair_close(thread, stack, owner, flags);
    end_span(thread, stack->top--, flags);
    return true;
}

void library_close(pyroctx_thread *thread, stack *stack, const void *owner) {
    if (LIKELY(stack_closes_top(stack, owner)))
        end_span(thread, stack->top--, 0);
    else if (!repair_close(thread, stack, owner, 0) && !PEEK(thread->busy))
        pyroctx_bus_fault(FAULT_EXTRA_END, ALL_TOOLS);
}

void pyroctx_bus_close_call(pyroctx_thread *thread, stack *stack, const void *owner,
                            unsigned flags) {
    const frame *top = stack->top;
    if (LIKELY(top->owner == owner && (top->mode & (CALL | AWAITED)) == CALL &&
               top[-1].owner != owner && !stack->excess))
        end_span(thread, stack->top--, flags);
    else
        repair_close_call(thread, stack, owner, flags);
}

void pyroctx_bus_close_key(pyroctx_thread *thread, stack *stack, uint64_t key, unsigned flags) {
    frame *open = stack->top;
    while (open > stack->frames && open->key != key)
        open--;
    if (open > stack->frames)
        frame_end(thread, stack, open, flags);
    else
        pyroctx_bus_end_floating(thread, key, flags);
    phases_settle(thread, stack, flags);
}

void pyroctx_bus_abandon(pyroctx_thread *thread, stack *stack) {
    while (stack->top > stack->frames) {
        frame *open = stack->top--;
        if (!(open->mode & YIELDS))
            span_end(thread, open, PYROCTX_UNCLOSED);
    }
    if (stack->frames != stack->first)
        free(stack->frames);
    stack_reset(stack, stack->track);
}

uint64_t pyroctx_bus_start(pyroctx_thread *thread, const pyroctx_label *name, unsigned flags) {
    uint64_t id = atomic_fetch_add_explicit(&last_range, 1, memory_order_relaxed) + 1;
    bool heard = false;
    if (name && !PEEK(thread->busy)) {
        thread_enter(thread);
        const table *table = ACQUIRE(current_table);
        opening what = {.name = name, .key = id, .kind = PYROCTX_RANGE, .flags = (uint16_t)flags};
        uint32_t path = PYROCTX_ROOT;
        toolset tools;
        heard = choose(table, &what, &path, &tools) && tools &&
                begin_floating(thread, table, &what, path, tools, NULL, NULL);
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
