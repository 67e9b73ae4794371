#include "threads.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "floating.h"
#include "nesting.h"
#include "system.h"

enum {
    HELD = 1,
    NEEDS_FENCE = 2, /* always set where the system has no barrier for other threads */
    /* Threads after this many reuse the states and rows of ended ones, so that memory stays
     * bounded. */
    NAMED_THREADS = 256,
};
/* The longest that a visit waits for all threads together, and the least that it allows each
 * one. */
static const uint64_t PATIENCE_NS = 3000000000, LEAST_PATIENCE_NS = 100000000;

__thread pyroctx_thread *this_thread;
pthread_mutex_t threads_lock = PTHREAD_MUTEX_INITIALIZER;

/* States are never freed, so the list can be walked with no lock. */
static pyroctx_thread *_Atomic all;
static pyroctx_thread *unused;
static unsigned count;
static pthread_key_t exit_key;
static uint8_t at_rest;

static void thread_exit(void *state) {
    pyroctx_thread *thread = state;
    /* Python ends a daemon thread wherever it is, which may be inside a hook. */
    PUBLISH(thread->busy, false);
    pyroctx_bus_abandon(thread, &thread->own);
    pyroctx_bus_abandon(thread, &thread->inside_tool);
    thread_enter(thread);
    floating_free_spares(thread);
    free(thread->spans);
    free(thread->tasks);
    thread->spans = thread->tasks = NULL;
    thread->span_count = thread->span_capacity = 0;
    thread_leave(thread);
    this_thread = NULL;

    pthread_mutex_lock(&threads_lock);
    thread->live = false;
    if (!thread->row_id) {
        thread->next_free = unused;
        unused = thread;
    }
    pthread_mutex_unlock(&threads_lock);
}

__attribute__((constructor(101))) static void prepare(void) {
    pthread_key_create(&exit_key, thread_exit);
    at_rest = system_has_barrier() ? 0 : NEEDS_FENCE;
}

pyroctx_thread *thread_create(void) {
    standalone_first_event();
    if (this_thread) /* that call started the tools, which created this thread's state */
        return this_thread;
    uint32_t id = system_thread_id();
    pthread_mutex_lock(&threads_lock);
    pyroctx_thread *thread = unused;
    if (thread) {
        unused = thread->next_free;
    } else {
        /* Use whole cache lines, so that two threads never share one. */
        size_t size = (sizeof *thread + 127) / 128 * 128;
        if (!(thread = aligned_alloc(128, size)))
            abort(); /* as the C library does when it cannot allocate thread-local storage */
        memset(thread, 0, size);
        thread->held = at_rest;
        thread->calling[true] = NO_TOOL;
        thread->row_id = count++ < NAMED_THREADS ? id : 0;
        stack_reset(&thread->own, 0);
        stack_reset(&thread->inside_tool, 0);
        thread->next = all;
        PUBLISH(all, thread);
    }
    thread->id = id;
    thread->live = true;
    thread->stack = &thread->own;
    thread->context_version = 0;
    thread->error = NULL;
    thread->in_callback = false;
    thread->find_stack = NULL;
    pthread_mutex_unlock(&threads_lock);
    pthread_setspecific(exit_key, thread);
    return this_thread = thread;
}

pyroctx_thread *pyroctx_self(void) {
    return thread_self();
}

uint64_t pyroctx_now(void) {
    return clock_read(&thread_self()->clock);
}

void pyroctx_bus_wait(pyroctx_thread *thread) {
    for (;;) {
        atomic_store(&thread->busy, true);
        if (!(atomic_load(&thread->held) & HELD))
            return;
        atomic_store(&thread->busy, false);
        while (ACQUIRE(thread->held) & HELD)
            sched_yield();
    }
}

/* Threads are held one at a time, because a held thread may own the GIL that a busy thread is
 * waiting for. */
static bool visit_one(pyroctx_thread *thread, thread_visitor *visit, void *context,
                      uint64_t deadline) {
    atomic_store(&thread->held, HELD | at_rest);
    pthread_mutex_lock(&threads_lock);
    bool running = thread->live && thread != this_thread;
    pthread_mutex_unlock(&threads_lock);
    if (running && !at_rest)
        system_barrier();
    bool busy;
    while ((busy = atomic_load(&thread->busy)) && running && clock_kernel_ns() < deadline)
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    if (!busy && visit)
        visit(thread, context);
    PUBLISH(thread->held, at_rest);
    return !busy;
}

bool threads_visit(thread_visitor *visit, void *context, toolset leaving) {
    uint64_t deadline = clock_kernel_ns() + PATIENCE_NS;
    bool whole = true;
    /* The lock ensures that a new thread is either in this list, or sees the table that was just
     * swapped in. A release store and an acquire load alone could be reordered. */
    pthread_mutex_lock(&threads_lock);
    pyroctx_thread *first = PEEK(all);
    pthread_mutex_unlock(&threads_lock);
    for (pyroctx_thread *thread = first; thread; thread = thread->next) {
        uint64_t soon = clock_kernel_ns() + LEAST_PATIENCE_NS;
        if ((thread->missed & leaving) ||
            !visit_one(thread, visit, context,
                       thread->missed || soon > deadline ? soon : deadline)) {
            thread->missed |= leaving;
            whole = false;
        }
    }
    return whole;
}

toolset threads_revisit(thread_visitor *visit, void *context) {
    toolset missed = 0;
    for (pyroctx_thread *thread = ACQUIRE(all); thread; thread = thread->next) {
        if (thread->missed && visit_one(thread, visit, context, 0))
            thread->missed = 0;
        missed |= thread->missed;
    }
    return missed;
}

toolset threads_stuck_in(toolset leaving) {
    /* With no barrier we cannot be sure of what another thread has just written. */
    if (at_rest)
        return ALL_TOOLS;
    system_barrier();
    toolset running = 0;
    for (pyroctx_thread *thread = ACQUIRE(all); thread; thread = thread->next)
        if ((thread->missed & leaving) && ACQUIRE(thread->busy))
            running |= 1u << PEEK(thread->calling[0]) | 1u << PEEK(thread->calling[1]);
    return running & ALL_TOOLS;
}

void threads_forget_tools(toolset gone) {
    for (pyroctx_thread *thread = ACQUIRE(all); thread; thread = thread->next) {
        for (toolset rest = gone; rest; rest &= rest - 1) {
            tool_state *state = &thread->tools[__builtin_ctz(rest)];
            free(state->local);
            free(state->rows);
            *state = (tool_state){0};
        }
    }
}

void threads_forked(void) {
    /* The other threads' states may be half written, so they are left as they are. */
    pyroctx_thread *thread = all = this_thread;
    unused = NULL;
    count = thread != NULL;
    if (!thread)
        return;
    thread->next = NULL;
    thread->held = at_rest;
    thread->id = thread->row_id = system_thread_id();
    threads_forget_tools(ALL_TOOLS);
    for (uint32_t i = 0; i < thread->span_count; i++)
        thread->spans[i].tools = 0;
}
