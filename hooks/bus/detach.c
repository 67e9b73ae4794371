/* Detaching tools from the bus, and freeing them once no event can reach them.
 *
 * A thread may be stuck in a callback for longer than we can wait. That thread still holds the old
 * table, and will call the table's other tools when it wakes. So those tools get callbacks that do
 * nothing, and are then closed. The first load or unload after the thread has left closes the tool
 * that it was stuck in, and frees all of the tools. Every tool's file is finished without that
 * delay. */
#include "detach.h"

#include <stdlib.h>

#include "allocations.h"
#include "files.h"
#include "floating.h"
#include "nesting.h"
#include "spans.h"

static pthread_mutex_t detach_lock = PTHREAD_MUTEX_INITIALIZER;
/* Detached tools that a stuck thread can still reach, by slot. Guarded by detach_lock. */
static tool *lingering[MAX_TOOLS];

/* Copies of open spans, taken to end them for the tools that are being detached. */
typedef struct {
    toolset tools;
    span *spans;
    size_t count, capacity;
} leftovers;

static void take_span(span *open, void *context) {
    leftovers *left = context;
    if (!(open->tools & left->tools))
        return;
    if (left->count == left->capacity) {
        span *larger = realloc(left->spans, (2 * left->capacity + 8) * sizeof(span));
        if (larger) {
            left->spans = larger;
            left->capacity = 2 * left->capacity + 8;
        }
    }
    if (left->count < left->capacity) {
        left->spans[left->count] = *open;
        left->spans[left->count++].tools &= left->tools;
        event_keep(&open->event);
    }
    open->tools &= ~left->tools;
}

static void take_thread_spans(pyroctx_thread *thread, void *left) {
    for (uint32_t i = 0; i < thread->span_count; i++)
        take_span(&thread->spans[i], left);
}

/* Orders spans by the time of their begin. Ties keep their order, and the sort is cheap because
 * each thread's spans are already sorted. */
static int by_begin(const void *a, const void *b) {
    const span *first = *(span *const *)a, *second = *(span *const *)b;
    if (first->event.time_ns != second->event.time_ns)
        return first->event.time_ns < second->event.time_ns ? -1 : 1;
    return first < second ? -1 : 1;
}

static void end_open_spans(toolset gone) {
    leftovers left = {.tools = gone};
    threads_visit(take_thread_spans, &left, gone);
    ranges_forgotten();
    floating_visit(take_span, &left);
    pyroctx_thread *self = thread_self();
    span **sorted = malloc((left.count + 1) * sizeof *sorted);
    if (sorted && !PEEK(self->busy)) {
        for (size_t i = 0; i < left.count; i++)
            sorted[i] = &left.spans[i];
        qsort(sorted, left.count, sizeof *sorted, by_begin);
        thread_enter(self);
        uint64_t now = clock_read(&self->clock);
        for (size_t i = left.count; i-- > 0;)
            deliver_end(self, ACQUIRE(current_table), sorted[i], now, PYROCTX_UNCLOSED);
        thread_leave(self);
    }
    for (size_t i = 0; i < left.count; i++)
        event_drop(&left.spans[i].event);
    free(sorted);
    free(left.spans);
}

static void close_tool(tool *gone) {
    if (gone->public.close && !gone->closed)
        gone->public.close(&gone->public);
    gone->closed = true;
}

/* Disables tools that a stuck thread can still reach. Returns the ones that it may be running.
 * Tools with a `release` function (the Python tools) always count as running, since they can call
 * each other. */
static toolset cut_off(tool *const *tools, int count, toolset gone) {
    toolset running = 0;
    for (int i = 0; i < count; i++) {
        lingering[tools[i]->slot] = tools[i];
        tools[i]->lingers = true;
        if (tools[i]->release)
            running |= 1u << tools[i]->slot;
        else
            tool_silence(tools[i]);
    }
    return running | threads_stuck_in(gone);
}

bool pyroctx_bus_detach(tool *const *tools, int count) {
    if (!count)
        return true;
    toolset gone = 0;
    for (int i = count; i-- > 0;) {
        gone |= 1u << tools[i]->slot;
        if (tools[i]->public.flush)
            tools[i]->public.flush(&tools[i]->public);
    }
    pthread_mutex_lock(&detach_lock);
    tools_stop_listening(gone);

    /* The tools stay in the table during this step, so that they receive the spans that end
     * meanwhile. */
    end_open_spans(gone);
    threads_visit(NULL, NULL, gone);
    table *unused = tools_remove(gone);
    bool whole = threads_visit(NULL, NULL, gone);
    toolset running = whole ? 0 : cut_off(tools, count, gone);
    allocations_forget(gone);
    for (int i = count; i-- > 0;) {
        if (!(running >> tools[i]->slot & 1))
            close_tool(tools[i]);
        file_finish(tools[i]);
    }
    if (whole)
        threads_forget_tools(gone);
    tables_retire(unused, whole);
    pthread_mutex_unlock(&detach_lock);
    return whole;
}

static void forget_span(span *open, void *tools) {
    open->tools &= ~*(toolset *)tools;
}

static void forget_thread_spans(pyroctx_thread *thread, void *tools) {
    for (uint32_t i = 0; i < thread->span_count; i++)
        forget_span(&thread->spans[i], tools);
}

void detach_catch_up(void) {
    /* The lock's holder may be waiting for a thread that needs the caller's GIL. */
    if (pthread_mutex_trylock(&detach_lock))
        return;
    toolset waiting = 0, ready = 0;
    for (int slot = 0; slot < MAX_TOOLS; slot++)
        waiting |= (toolset)(lingering[slot] != NULL) << slot;
    if (waiting)
        ready = waiting & ~threads_revisit(forget_thread_spans, &waiting);
    tool *freed[MAX_TOOLS];
    int count = 0;
    for (int slot = MAX_TOOLS; slot-- > 0;) {
        if ((ready >> slot & 1) && ACQUIRE(lingering[slot]->unloaded)) {
            toolset bit = 1u << slot;
            floating_visit(forget_span, &bit);
            allocations_forget(bit);
            close_tool(freed[count++] = lingering[slot]);
            threads_forget_tools(bit);
            lingering[slot] = NULL;
        }
    }
    pthread_mutex_unlock(&detach_lock);
    while (count)
        tool_free(freed[--count]);
}

void pyroctx_bus_unload(tool *gone) {
    if (gone->lingers)
        PUBLISH(gone->unloaded, true);
    else
        tool_free(gone);
    detach_catch_up();
}

void detach_forked(void) {
    pthread_mutex_init(&detach_lock, NULL);
    /* The parent closes the lingering tools, so the child must not. */
    for (int slot = 0; slot < MAX_TOOLS; slot++)
        if (lingering[slot])
            lingering[slot]->closed = true;
}
