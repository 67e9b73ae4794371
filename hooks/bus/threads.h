/* Per-thread state, and the gate that every delivery passes.
 *
 * A thread owns its state. It is "inside the gate" while it delivers: it has set `busy`, which also
 * keeps events that tools cause from being delivered. Another thread may touch `spans` and `tools`
 * only in threads_visit, which waits until the owner is outside the gate and keeps it there. */
#ifndef PYROCTX_THREADS_H
#define PYROCTX_THREADS_H

#include "clock.h"
#include "stack.h"

/* An open region that tools heard begin. */
typedef struct {
    pyroctx_event event;
    toolset tools;
    uint64_t data[MAX_TOOLS];
    /* With PYROCTX_OVERLAPS: how long its generator has been suspended, and since when, if it is.
     */
    uint64_t idle_ns, idle_since;
    uint64_t parent_ids[MAX_TOOLS]; /* if the event has a span_id */
} span;

typedef struct {
    void *local;
    void **rows; /* by path */
    uint32_t row_count;
} tool_state;

enum { MAX_LATE = 16, NO_TOOL = MAX_TOOLS };

struct pyroctx_thread {
    _Atomic bool busy;
    _Atomic uint8_t held;
    uint8_t late_count;
    _Atomic uint8_t calling[2]; /* see thread_calls */
    uint32_t id;
    stack *stack; /* the running task's, or `own` */

    /* The Python extension's. */
    uint64_t context_version;
    void *error;
    void *tasks;
    bool in_callback; /* of an instrumenter; what that calls is not the program's work */
    stack *(*find_stack)(pyroctx_thread *thread); /* set once a task has run here */

    thread_clock clock;
    uint64_t last_kernel, kernel_ids_left;
    span *spans;
    uint32_t span_count, span_capacity;
    uint32_t row_id; /* the id, or 0 once threads share this state in turn */
    bool live;
    toolset missed; /* detached tools that could not wait for this thread; for detach.c alone */
    tool_state tools[MAX_TOOLS];
    stack own, inside_tool;
    struct floater *spare;
    uint32_t spare_count;
    uint64_t late[MAX_LATE]; /* floating spans that ended while a tool ran */
    /* For labels.h: the last few names from C, and the name that followed each such history. */
    uint8_t history;
    const pyroctx_label *followers[UINT8_MAX + 1];
    pyroctx_thread *next, *next_free;
};

extern __thread pyroctx_thread *this_thread;
extern pthread_mutex_t threads_lock;

pyroctx_thread *thread_create(void);
void standalone_first_event(void); /* hooks/standalone/unasked.c; called for each new thread */
PYROCTX_API void pyroctx_bus_wait(pyroctx_thread *thread);
PYROCTX_API void pyroctx_bus_end_late(pyroctx_thread *thread);

static inline pyroctx_thread *thread_self(void) {
    pyroctx_thread *thread = this_thread;
    return LIKELY(thread) ? thread : thread_create();
}

static inline void thread_enter(pyroctx_thread *thread) {
    POKE(thread->busy, true);
    atomic_signal_fence(memory_order_seq_cst);
    if (UNLIKELY(ACQUIRE(thread->held)))
        pyroctx_bus_wait(thread);
}

static inline void thread_leave(pyroctx_thread *thread) {
    if (UNLIKELY(thread->late_count))
        pyroctx_bus_end_late(thread);
    PUBLISH(thread->busy, false);
}

/* The stack for an event that does not come from Python. */
static inline stack *thread_stack(pyroctx_thread *thread) {
    if (UNLIKELY(PEEK(thread->busy)))
        return &thread->inside_tool;
    return UNLIKELY(thread->find_stack) ? thread->find_stack(thread) : &thread->own;
}

/* Notes which tool is about to be called, in case the thread gets stuck in it. A tool that frees
 * one of the program's blocks calls another from `inside_tool`. */
static inline void thread_calls(pyroctx_thread *thread, bool inside_tool, int slot) {
    POKE(thread->calling[inside_tool], (uint8_t)slot);
    atomic_signal_fence(memory_order_seq_cst);
}

/* The next four are for the one thread that is detaching tools. */
typedef void thread_visitor(pyroctx_thread *thread, void *context);
/* Calls `visit`, if not null, for each thread's state, while its owner is outside the gate. One
 * that stays inside for too long has missed the tools `leaving`. Returns false if any has, now or
 * before. Call it without the GIL. */
bool threads_visit(thread_visitor *visit, void *context, toolset leaving);
/* Visits those that have missed tools and are outside now. Returns what the others have missed. */
toolset threads_revisit(thread_visitor *visit, void *context);
/* The tools that the threads which missed `leaving` may be running at this moment. */
toolset threads_stuck_in(toolset leaving);
/* Frees what threads hold for tools that none of them can reach any more. */
void threads_forget_tools(toolset gone);
void threads_forked(void);

#endif
