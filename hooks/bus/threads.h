/* Per-thread state, and the gate that every delivery passes.
 *
 * A thread owns its state. It raises `busy` while it delivers, which also keeps events that tools
 * cause from being delivered. Another thread may touch `spans` and `tools` only in threads_visit,
 * which waits until the owner is outside the gate and keeps it there. */
#ifndef PYROCTX_THREADS_H
#define PYROCTX_THREADS_H

#include "clock.h"

/* How a frame was opened. A frame with neither of the first two counts in push and pop's level. */
enum {
    IMPLICIT = 1, /* by an instrumenter or a library, which the program's own marks cannot see */
    YIELDS = 2,   /* in a generator, so it may close out of turn, or on another thread */
    NESTED = 4,   /* set by the bus: its span is in its thread's `spans` */
};

/* An open region, whether or not a tool heard it begin: levels are the same with tools off. */
typedef struct {
    const void *owner; /* null for a push */
    uint64_t key;      /* its span's key in floating.h, or 0 */
    uint32_t path;
    int32_t level; /* how many frames up to this one count */
    uint32_t mode;
} frame;

/* The frames of a thread or of an asyncio task. frames[0] is the root, and never closes. */
typedef struct {
    frame *frames, *top, *last;
    uint32_t excess; /* frames past MAX_FRAMES, which are only counted */
    uint32_t unseen; /* how many of those do not count in the level */
    uint32_t track;  /* 0 on a thread's own stack */
    frame first[8];
} stack;

/* An open region that tools heard begin. */
typedef struct {
    pyroctx_event event;
    uint64_t idle_ns;
    toolset tools;
    uint64_t data[MAX_TOOLS];
} span;

typedef struct {
    void *local;
    void **rows; /* by path */
    uint32_t row_count;
} tool_state;

enum { MAX_LATE = 16 };

struct pyroctx_thread {
    _Atomic bool busy;
    _Atomic uint8_t held;
    uint8_t late_count;
    uint32_t id;
    stack *stack; /* the running task's, or `own` */

    /* The Python extension's. */
    uint64_t context_version;
    void *error;
    void *tasks;
    stack *(*find_stack)(pyroctx_thread *thread); /* set once a task has run here */

    thread_clock clock;
    uint64_t last_kernel, kernel_ids_left;
    span *spans;
    uint32_t span_count, span_capacity;
    uint32_t row_id; /* the id, or 0 once threads share this state in turn */
    bool live;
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

/* Calls `visit` for each thread's state, while its owner is outside the gate. Returns false if
 * some thread stayed inside a tool for too long, and was left out. Call it without the GIL. */
bool threads_visit(void (*visit)(pyroctx_thread *thread, void *context), void *context);
void thread_forget_tool(pyroctx_thread *thread, int slot);
void threads_forked(void);

#endif
