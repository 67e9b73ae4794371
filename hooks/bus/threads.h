/* Per-thread state, and the "gate" that every delivery of an event passes through.
 *
 * A thread owns its state. It is "inside the gate" between thread_enter and thread_leave, while its
 * `busy` flag is set. That flag also keeps the events that tools cause from being delivered.
 * Another thread may touch `spans` and `tools` only in threads_visit, which waits until the owner
 * is outside the gate and keeps it out. */
#ifndef PYROCTX_THREADS_H
#define PYROCTX_THREADS_H

#include "clock.h"
#include "stack.h"

/* An open region whose begin was delivered to tools. */
typedef struct {
    pyroctx_event event;
    toolset tools;
    uint64_t data[MAX_TOOLS];
    /* With PYROCTX_OVERLAPS: the total time that its generator has been suspended, and the start of
     * the current suspension, or 0. */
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

    /* These five belong to the Python extension. */
    uint64_t context_version;
    void *error;
    void *tasks;
    bool in_callback; /* in an instrumenter's callback, whose calls are not the program's work */
    stack *(*find_stack)(pyroctx_thread *thread); /* set once a task has run here */

    thread_clock clock;
    uint64_t last_kernel, kernel_ids_left;
    span *spans;
    uint32_t span_count, span_capacity;
    uint32_t row_id; /* the thread's id, or 0 if later threads reuse this state */
    bool live;
    toolset missed; /* tools that were detached while this thread was stuck */
    tool_state tools[MAX_TOOLS];
    stack own, inside_tool;
    struct floater *spare;
    uint32_t spare_count;
    uint64_t late[MAX_LATE]; /* floating spans that ended while a tool ran */
    /* For label_of_span: a hash of the last few names from C, and the name that followed each
     * hash. */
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

/* Returns the stack for an event that does not come from Python. */
static inline stack *thread_stack(pyroctx_thread *thread) {
    if (UNLIKELY(PEEK(thread->busy)))
        return &thread->inside_tool;
    return UNLIKELY(thread->find_stack) ? thread->find_stack(thread) : &thread->own;
}

/* Records which tool is about to be called, in case the thread gets stuck in it. `inside_tool` is
 * true for a nested call, which happens when a tool frees one of the program's blocks. */
static inline void thread_calls(pyroctx_thread *thread, bool inside_tool, int slot) {
    POKE(thread->calling[inside_tool], (uint8_t)slot);
    atomic_signal_fence(memory_order_seq_cst);
}

/* Only the one thread that is detaching tools may call the next four functions. */
typedef void thread_visitor(pyroctx_thread *thread, void *context);
/* Calls `visit`, if not null, for each thread's state while that thread is outside the gate. If a
 * thread stays inside for too long, the tools in `leaving` are added to its `missed`. Returns false
 * if any thread has missed those tools, in this call or an earlier one. Call it without the GIL. */
bool threads_visit(thread_visitor *visit, void *context, toolset leaving);
/* Visits the threads that missed tools and are now outside the gate. Returns the tools missed by
 * the threads that are still inside. */
toolset threads_revisit(thread_visitor *visit, void *context);
/* Returns the tools that may be running right now on the threads that missed `leaving`. */
toolset threads_stuck_in(toolset leaving);
/* Frees each thread's memory for the tools in `gone`. No thread may be able to reach those
 * tools. */
void threads_forget_tools(toolset gone);
void threads_forked(void);

#endif
