/* Opening and closing a region from Python, where a generator or a coroutine may be running. Each
 * function returns the same as its counterpart in nesting.h, and must run on the thread that `who`
 * describes. */
#ifndef PYROCTX_ENTRIES_H
#define PYROCTX_ENTRIES_H

#include "inheritance.h"

/* The thread and the stack that a mark runs on. */
typedef struct {
    PyThreadState *state;
    pyroctx_thread *thread;
    stack *stack;
} caller;

static inline caller caller_in(PyThreadState *state) {
    pyroctx_thread *thread = python_thread(state);
    return (caller){state, thread, running_stack(thread, state)};
}

static inline bool stack_is_plain(const stack *stack) {
    return LIKELY(!(stack->top->mode & WAITS)) && !inheriting();
}

/* Whether this caller's marks can go straight to the bus, with no work for generators or
 * inheritance. */
static inline bool caller_is_plain(caller who) {
    return LIKELY(!has_runner(who.state)) && stack_is_plain(who.stack);
}

/* Returns the running stack if it is cached and no generator is running, and otherwise null. It is
 * the fast path for marks that no tool receives, so it makes no calls. */
static inline stack *plain_stack(const PyThreadState *state) {
    const pyroctx_thread *thread = likely_python_thread();
    if (UNLIKELY(thread->context_version != context_version(state)) ||
        UNLIKELY(PEEK(thread->busy)) || UNLIKELY(has_runner(state)))
        return NULL;
    if (!thread->stack)
        __builtin_unreachable(); /* spares the caller a test */
    return thread->stack;
}

int entry_open_with_help(caller who, const opening *what);
/* A null `owner` means a pop, and `level` is then set to the pop's result. */
bool entry_close_with_help(caller who, const void *owner, int *level);
/* Updates the stack for the generators that are running. Call it before an instant, or before a
 * region that cannot span a yield. */
void entry_catch_up(caller who);
void entry_close_key(caller who, uint64_t key);

static inline int entry_open(caller who, const opening *what) {
    return caller_is_plain(who) ? pyroctx_bus_open(who.thread, who.stack, what)
                                : entry_open_with_help(who, what);
}

static inline int entry_pop(caller who) {
    if (caller_is_plain(who))
        return pyroctx_bus_pop(who.thread, who.stack, PYROCTX_FROM_PYTHON);
    int level;
    entry_close_with_help(who, NULL, &level);
    return level;
}

static inline bool entry_close(caller who, const void *owner) {
    int level;
    return caller_is_plain(who)
               ? pyroctx_bus_close(who.thread, who.stack, owner, PYROCTX_FROM_PYTHON)
               : entry_close_with_help(who, owner, &level);
}

#endif
