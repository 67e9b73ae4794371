/* The functions of pyroctx.h that a program or a library calls to send events. */
#include "allocations.h"
#include "filter.h"
#include "instants.h"
#include "nesting.h"

bool pyroctx_enabled(void) {
    return PEEK(pyroctx_bus_listening);
}

int pyroctx_push(const char *name) {
    pyroctx_thread *thread = thread_self();
    stack *stack = thread_stack(thread);
    if (stack_open_unheard(stack, NULL, 0))
        return stack->top->level - 1;
    opening what = {.name = pyroctx_enabled() ? label_of_span(thread, name) : NULL};
    if (what.name && stack_open_shunned(stack, what.name, NULL, 0))
        return stack->top->level - 1;
    int level = pyroctx_bus_open(thread, stack, &what);
    label_drop(what.name);
    return level;
}

int pyroctx_pop(void) {
    pyroctx_thread *thread = thread_self();
    return pyroctx_bus_pop(thread, thread_stack(thread), 0);
}

uint64_t pyroctx_start(const char *name) {
    const pyroctx_label *label = pyroctx_enabled() ? pyroctx_bus_label(name) : NULL;
    uint64_t id = pyroctx_bus_start(thread_self(), label, 0);
    label_drop(label);
    return id;
}

void pyroctx_stop(uint64_t range_id) {
    pyroctx_bus_stop(thread_self(), range_id, 0);
}

void pyroctx_begin(const pyroctx_event *span, const void *owner) {
    pyroctx_thread *thread = thread_self();
    bool heard = pyroctx_enabled() && span->kind < PYROCTX_GPU && span->kind != PYROCTX_RANGE;
    opening what = {heard ? span->name : NULL, span, owner, .kind = span->kind, .mode = IMPLICIT};
    pyroctx_bus_open(thread, thread_stack(thread), &what);
}

void pyroctx_end(const void *owner) {
    pyroctx_thread *thread = thread_self();
    if (!pyroctx_bus_close(thread, thread_stack(thread), owner, 0) && !PEEK(thread->busy))
        pyroctx_bus_fault(FAULT_EXTRA_END, ALL_TOOLS);
}

static void emit(pyroctx_event *event) {
    pyroctx_thread *thread = thread_self();
    pyroctx_bus_instant(thread, thread_stack(thread), event);
}

void pyroctx_emit(const pyroctx_event *instant) {
    pyroctx_event event = *instant;
    event.flags = 0;
    if (event.kind == PYROCTX_MARK || event.kind == PYROCTX_GPU)
        emit(&event);
}

void pyroctx_mark(const char *name) {
    if (!pyroctx_enabled())
        return;
    pyroctx_event event = {.kind = PYROCTX_MARK, .name = pyroctx_bus_label(name)};
    emit(&event);
    event_drop(&event);
}

void pyroctx_declare_metadata(const char *key, const char *value) {
    if (!PEEK(pyroctx_bus_attached))
        return;
    pyroctx_event event = {.kind = PYROCTX_METADATA,
                           .name = pyroctx_bus_label(key),
                           .space = pyroctx_bus_label(value)};
    emit(&event);
    event_drop(&event);
}

/* With every field given, GCC stores each once. Else it starts with a slow `rep stos`. */
static inline pyroctx_event block_event(const pyroctx_label *name, const pyroctx_label *space,
                                        uint64_t address, uint64_t nbytes) {
    return (pyroctx_event){0,      0, 0, 0,    0,     0,    0,    address,
                           nbytes, 0, 0, name, space, NULL, NULL, NULL};
}

void pyroctx_allocate(const pyroctx_label *name, const pyroctx_label *space, uint64_t address,
                      uint64_t nbytes) {
    pyroctx_thread *thread = thread_self();
    pyroctx_event event = block_event(name, space, address, nbytes);
    pyroctx_bus_allocate(thread, thread_stack(thread), &event);
}

void pyroctx_deallocate(const pyroctx_label *space, uint64_t address, bool expected) {
    pyroctx_thread *thread = thread_self();
    pyroctx_event event = block_event(NULL, space, address, 0);
    pyroctx_bus_deallocate(thread, thread_stack(thread), &event, expected);
}

uint32_t pyroctx_current_path(void) {
    pyroctx_thread *thread = thread_self();
    /* Not thread_stack: a tool that asks means the program's path. */
    return (thread->find_stack ? thread->find_stack(thread) : &thread->own)->top->path;
}
