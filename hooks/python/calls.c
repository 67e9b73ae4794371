#include "calls.h"

#include "generators.h"

NOINLINE bool begin_with_help(caller who, scope *mark, const void *owner, int code_flags) {
    /* A task has its own stack, so in a task a coroutine's call stays on the stack from start to
     * end. */
    bool leaves_stack = code_flags & (who.stack->track ? CO_SUSPENDS & ~CO_COROUTINE : CO_SUSPENDS);
    opening what = {.owner = owner, .mode = IMPLICIT | CALL};
    if (leaves_stack) {
        what.key = key_of(mark, owner);
        generator_begins(who.thread, who.stack, owner);
    }
    entry_catch_up(who);
    if (!scope_open(mark, who, &what, false))
        return false;
    if (leaves_stack && who.stack->top->owner == owner && !PEEK(who.thread->busy))
        generator_holds_top(who.stack, owner);
    inheritance_note(who.thread, who.stack);
    return true;
}

bool call_begin(scope *mark, const void *owner, int code_flags) {
    caller who = caller_in(running_state());
    if (LIKELY(!(code_flags & CO_SUSPENDS)) && caller_is_plain(who)) {
        if (!scope_open(mark, who, &(opening){.owner = owner, .mode = IMPLICIT | CALL}, false))
            return false;
    } else if (!begin_with_help(who, mark, owner, code_flags)) {
        return false;
    }
    return !error_waits(who.thread) || call_end(owner);
}

bool call_suspend(const void *owner, bool awaits) {
    generator_suspend(owner, awaits, false);
    return no_error(python_thread(running_state()));
}

bool call_resume(const void *owner) {
    generator_resume(owner, true);
    return no_error(python_thread(running_state()));
}

INLINE bool end(const void *owner, unsigned flags) {
    caller who = caller_in(running_state());
    const frame *top = who.stack->top;
    if (UNLIKELY(top->owner != owner || top->holder) && generators_exist()) {
        generators_catch_up(who.thread, who.stack, innermost_runner(who.state), false);
        generator_finish(owner, flags);
    }
    pyroctx_bus_close_call(who.thread, who.stack, owner, flags);
    inheritance_note(who.thread, who.stack);
    return no_error(who.thread);
}

bool call_end(const void *owner) {
    return end(owner, PYROCTX_FROM_PYTHON);
}

bool call_hand_over(const void *owner) {
    return end(owner, PYROCTX_FROM_PYTHON | PYROCTX_CONTINUES);
}

/* Returns the runner that encloses the call. If the call is a generator's step, the innermost
 * runner is that generator, so it is skipped. */
static const runner *runner_around(caller who, const void *owner) {
    const runner *running = innermost_runner(who.state);
    return running && runner_frame(running) == owner ? outer_runner(running) : running;
}

bool implicit_begin(const void *owner, PyObject *name) {
    const pyroctx_label *label = NULL;
    if (name && PEEK(pyroctx_bus_listening) && !(label = name_label(name)))
        return false;
    caller who = caller_in(running_state());
    bool plain = caller_is_plain(who);
    if (!plain)
        generators_catch_up(who.thread, who.stack, runner_around(who, owner), true);
    pyroctx_bus_open_implicit(who.thread, who.stack, label, owner);
    label_drop(label);
    if (!plain) {
        if (runner_around(who, owner) != innermost_runner(who.state))
            generator_resume(owner, true);
        inheritance_note(who.thread, who.stack);
    }
    return no_error(who.thread);
}

bool implicit_end(const void *owner) {
    caller who = caller_in(running_state());
    if (caller_is_plain(who))
        return pyroctx_bus_close(who.thread, who.stack, owner, PYROCTX_FROM_PYTHON);
    const runner *running = innermost_runner(who.state);
    if (runner_around(who, owner) != running)
        generator_suspend(owner, PyCoro_CheckExact(runner_object(running)), true);
    bool was_open = pyroctx_bus_close(who.thread, who.stack, owner, PYROCTX_FROM_PYTHON);
    inheritance_note(who.thread, who.stack);
    return was_open;
}
