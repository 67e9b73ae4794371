/* Nesting under a region of another thread or task. Any thread that may run Python may call these
 * functions, with its own `thread`.
 *
 * `here()` returns a place: a snapshot of the stack's top, which any thread can enter. With
 * PYROCTX_INHERIT=1, each mark also stores its place in a context variable. Python copies the
 * variable into every new task, and into the work that asyncio, Trio and AnyIO hand to threads. So
 * that work nests under the region that created it. hooks/tasks.py does the same for executors and
 * gevent, which copy no context. */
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

/* These start a new stack under an inherited region. A null `context` means the running one. Call
 * them with no exception set. */
void inherit_from_context(pyroctx_thread *thread, stack *heir, PyObject *context);
void inherit_from_stack(pyroctx_thread *thread, stack *heir, stack *from);
/* Call it after a switch of context that leaves the thread in no task. */
void inherit_on_own_stack(pyroctx_thread *thread);

int inheritance_setup(PyObject *module);

#endif
