#include "calls.h"

bool call_begin(scope *mark, const void *owner, int code_flags) {
    (void)code_flags;
    pyroctx_thread *thread = pyroctx_self();
    opening what = {
        .owner = owner, .kind = mark->kind, .flags = PYROCTX_FROM_PYTHON, .mode = IMPLICIT};
    if (PEEK(pyroctx_bus_listening) && !(what.name = name_label(mark->name)))
        return false;
    pyroctx_bus_open(thread, running_stack(thread, PyThreadState_Get()), &what);
    label_drop(what.name);
    return !error_waits(thread) || call_end(owner);
}

bool call_suspend(const void *owner, bool awaits) {
    return awaits || call_end(owner);
}

bool call_resume(scope *mark, const void *owner, int code_flags) {
    const stack *stack = running_stack(pyroctx_self(), PyThreadState_Get());
    for (const frame *open = stack->top; open > stack->frames; open--)
        if (open->owner == owner)
            return true;
    return call_begin(mark, owner, code_flags);
}

bool call_end(const void *owner) {
    pyroctx_thread *thread = pyroctx_self();
    stack *stack = running_stack(thread, PyThreadState_Get());
    while (pyroctx_bus_close(thread, stack, owner, PYROCTX_FROM_PYTHON) && !stack->excess) {
    }
    return !error_waits(thread) || error_raise(thread);
}
