/* Nesting under a region of another thread or task.
 *
 * `here()` returns a place, which any thread can enter. With PYROCTX_INHERIT=1, each mark also
 * stores its place in a context variable. Python copies that into every new task, and into the work
 * that asyncio, Trio and AnyIO hand to threads, so those find where they were made. hooks/tasks.py
 * does the same for executors and gevent, which copy no context. */
#ifndef PYROCTX_INHERITANCE_H
#define PYROCTX_INHERITANCE_H

#include "extension.h"

extern _Atomic bool inheritance_on;

static inline bool inheriting(void) {
    return UNLIKELY(PEEK(inheritance_on));
}

void inheritance_store(pyroctx_thread *thread, stack *stack);

/* Call after each change to the running stack. */
static inline void inheritance_note(pyroctx_thread *thread, stack *stack) {
    if (inheriting())
        inheritance_store(thread, stack);
}

/* For a new stack. A null context stands for the running one. Call with no exception set. */
void inherit_from_context(pyroctx_thread *thread, stack *heir, PyObject *context);
void inherit_from_stack(pyroctx_thread *thread, stack *heir, stack *from);
/* After a switch of context that leaves the thread in no task. */
void inherit_on_own_stack(pyroctx_thread *thread);

int inheritance_setup(PyObject *module);

#endif
