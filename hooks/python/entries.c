#include "entries.h"

#include "generators.h"
#include "repair.h"

void entry_catch_up(caller who) {
    generators_catch_up(who.thread, who.stack, innermost_runner(who.state), true);
}

int entry_open_with_help(caller who, const opening *what) {
    const runner *running = innermost_runner(who.state);
    stack *stack = who.stack;
    if (!PEEK(pyroctx_bus_attached)) {
        int level = stack->top->level;
        if (what->mode & YIELDS)
            return level;
        if (stack_push_if_off(stack, what->owner, what->mode)) {
            stack->top->runner = running;
            return level;
        }
    }
    entry_catch_up(who);
    int level = pyroctx_bus_open(who.thread, stack, what);
    if (running && !stack->excess && (!(what->mode & YIELDS) || stack->top->key == what->key)) {
        stack->top->runner = running;
        if (!PEEK(who.thread->busy))
            generators_hold_top(stack, running);
    }
    inheritance_note(who.thread, stack);
    return level;
}

/* Returns the generator or coroutine that is being closed, if the running code is its cleanup. A
 * coroutine's cleanup may be a few awaits deeper, as in __aexit__. */
static PyObject *being_closed(const runner *running) {
    enum { DEEPEST = 3 };
    for (int depth = 0; running && depth < DEEPEST; depth++, running = outer_runner(running)) {
        PyObject *object = UNLIKELY(runner_is_closing(running)) ? runner_object(running) : NULL;
        if (object && (!depth || PyCoro_CheckExact(object)))
            return object;
    }
    return NULL;
}

/* Whether it is safe to close the innermost frame of `owner`. The garbage collector closes a
 * coroutine on top of whatever is running, so that frame may belong to other code. */
static bool closes_as_usual(const stack *stack, const void *owner, const runner *running) {
    PyObject *closed = being_closed(running);
    if (LIKELY(!closed) || stack->excess)
        return true;
    bool only_its_own = true;
    for (const frame *open = stack->top; open > stack->frames; open--) {
        if (open->mode & YIELDS)
            continue;
        if (open->owner == owner && open->runner == running)
            return only_its_own;
        if (open->owner == owner && !open->runner && !PyCoro_CheckExact(closed)) {
            /* A generator may close a frame that ordinary code opened for it, unless it has such a
             * frame of its own. */
            while (open > stack->frames && (open->owner != owner || open->runner != running))
                open--;
            return open == stack->frames;
        }
        only_its_own &= open->runner == running || (open->mode & IMPLICIT);
    }
    return false;
}

bool entry_close_with_help(caller who, const void *owner, int *level) {
    const runner *running = innermost_runner(who.state);
    generators_catch_up(who.thread, who.stack, running, false);
    bool found = true;
    if (UNLIKELY(!closes_as_usual(who.stack, owner, running)))
        pyroctx_bus_close_own(who.thread, who.stack, owner, running, PYROCTX_FROM_PYTHON, level);
    else if (stack_pop_if_unheard(who.stack, owner))
        *level = who.stack->top->level;
    else if (owner)
        found = pyroctx_bus_close(who.thread, who.stack, owner, PYROCTX_FROM_PYTHON);
    else
        *level = pyroctx_bus_pop(who.thread, who.stack, PYROCTX_FROM_PYTHON);
    inheritance_note(who.thread, who.stack);
    return found;
}

void entry_close_key(caller who, uint64_t key) {
    if (!PEEK(pyroctx_bus_attached))
        return;
    generators_catch_up(who.thread, who.stack, innermost_runner(who.state), false);
    pyroctx_bus_close_key(who.thread, who.stack, key, PYROCTX_FROM_PYTHON);
    inheritance_note(who.thread, who.stack);
}
