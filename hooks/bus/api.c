/* The functions of pyroctx.h that a program or a library calls to send events. The ones for
 * allocations are in allocations.c. */
#include "fences.h"
#include "filter.h"
#include "instants.h"
#include "nesting.h"
#include "paths.h"

bool pyroctx_enabled(void) {
    return PEEK(pyroctx_bus_listening);
}

int pyroctx_push(const char *name) {
    pyroctx_thread *thread = thread_self();
    stack *stack = thread_stack(thread);
    if (stack_push_if_off(stack, NULL, 0))
        return stack->top->level - 1;
    opening what = {.name = pyroctx_enabled() ? label_of_span(thread, PYROCTX_REGION, name) : NULL};
    if (what.name && stack_push_if_filtered(stack, what.name, NULL, 0))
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
    const pyroctx_label *label = pyroctx_enabled() ? label_named(PYROCTX_RANGE, name) : NULL;
    uint64_t id = pyroctx_bus_start(thread_self(), label, 0);
    label_drop(label);
    return id;
}

void pyroctx_stop(uint64_t range_id) {
    pyroctx_bus_stop(thread_self(), range_id, 0);
}

/* The size of an event in version 1 of the header, whose callers pass no size. */
enum { FIRST_EVENT_SIZE = offsetof(pyroctx_event, span_id) };

/* Copies an event from another version of the header. Fields that the caller's version lacks become
 * 0, and fields that this version lacks are dropped. */
static pyroctx_event event_from(size_t size, const pyroctx_event *given) {
    pyroctx_event event = {0};
    memcpy(&event, given, size < sizeof event ? size : sizeof event);
    return event;
}

static bool kind_in(unsigned kind, uint32_t kinds) {
    return kind < PYROCTX_KINDS && (PYROCTX_BIT(kind) & kinds);
}

/* A range is not on any stack. It begins with pyroctx_start instead. */
static bool is_nested_span(unsigned kind) {
    return kind_in(kind, PYROCTX_SPANS & ~PYROCTX_BIT(PYROCTX_RANGE));
}

NOINLINE void begin_resized(pyroctx_thread *thread, stack *stack, int kind,
                            const pyroctx_label *name, size_t size, const pyroctx_event *detail,
                            const void *owner) {
    pyroctx_event resized = event_from(size, detail);
    library_open(thread, stack, kind, name, &resized, owner);
}

/* A span with no name or an unknown kind still gets a frame, so that its end has one to close. */
INLINE void begin(pyroctx_thread *thread, stack *stack, int kind, const pyroctx_label *name,
                  size_t size, const pyroctx_event *detail, const void *owner) {
    name = is_nested_span((unsigned)kind) ? name : NULL;
    if (UNLIKELY(size != sizeof *detail) && detail)
        begin_resized(thread, stack, kind, name, size, detail, owner);
    else
        library_open(thread, stack, kind, name, detail, owner);
}

void pyroctx_begin_sized(size_t size, const pyroctx_event *span, const void *owner) {
    pyroctx_thread *thread = thread_self();
    begin(thread, thread_stack(thread), span->kind, pyroctx_enabled() ? span->name : NULL, size,
          span, owner);
}

void pyroctx_begin_named_sized(size_t size, int kind, const char *text, const pyroctx_event *detail,
                               const void *owner, void (*fence)(void)) {
    pyroctx_thread *thread = thread_self();
    stack *stack = thread_stack(thread);
    if (stack_push_if_off(stack, owner, IMPLICIT))
        return;
    const pyroctx_label *name = text ? label_of_span(thread, kind, text) : NULL;
    if (name && stack_push_if_filtered(stack, name, owner, IMPLICIT))
        return;
    if (UNLIKELY(fence) && name && is_nested_span((unsigned)kind) &&
        fence_before_begin(thread, stack, name, kind))
        fence();
    begin(thread, stack, kind, name, size, detail, owner);
    label_drop(name);
}

void(pyroctx_begin)(const pyroctx_event *span, const void *owner) {
    pyroctx_begin_sized(FIRST_EVENT_SIZE, span, owner);
}

void pyroctx_end_named(const void *owner, void (*fence)(void)) {
    pyroctx_thread *thread = thread_self();
    stack *stack = thread_stack(thread);
    if (stack_pop_if_unheard(stack, owner))
        return;
    if (UNLIKELY(fence) && fence_before_end(thread, stack))
        fence();
    library_close(thread, stack, owner);
}

void pyroctx_end(const void *owner) {
    pyroctx_end_named(owner, NULL);
}

void pyroctx_begin_in(uint32_t path, const void *owner) {
    pyroctx_thread *thread = thread_self();
    stack *stack = thread_stack(thread);
    const opening unheard = {.owner = owner, .mode = IMPLICIT};
    pyroctx_bus_open(thread, stack, &unheard);
    if (!stack->excess && PEEK(pyroctx_bus_attached) && path < pyroctx_bus_path_count()) {
        stack->top->mode |= ADOPTED;
        stack->top->path = path;
        stack->top->counts_unwanted = 0;
    }
}

static void emit(pyroctx_event *event) {
    pyroctx_thread *thread = thread_self();
    pyroctx_bus_instant(thread, thread_stack(thread), event);
}

void pyroctx_emit_sized(size_t size, const pyroctx_event *instant) {
    const uint32_t have_own_functions = PYROCTX_SPANS | PYROCTX_BIT(PYROCTX_ALLOCATE) |
                                        PYROCTX_BIT(PYROCTX_DEALLOCATE) |
                                        PYROCTX_BIT(PYROCTX_METADATA) | PYROCTX_BIT(PYROCTX_PAUSE) |
                                        PYROCTX_BIT(PYROCTX_RESUME) | PYROCTX_BIT(PYROCTX_COUNT);
    pyroctx_event event = event_from(size, instant);
    event.flags = 0;
    if (kind_in(event.kind, ~have_own_functions))
        emit(&event);
}

void(pyroctx_emit)(const pyroctx_event *instant) {
    pyroctx_emit_sized(FIRST_EVENT_SIZE, instant);
}

void pyroctx_mark(const char *name) {
    if (!pyroctx_enabled() || !instant_is_heard(PYROCTX_MARK))
        return;
    pyroctx_event event = {.kind = PYROCTX_MARK, .name = label_named(PYROCTX_MARK, name)};
    emit(&event);
    event_drop(&event);
}

void pyroctx_declare_metadata(const char *key, const char *value) {
    if (!PEEK(pyroctx_bus_attached))
        return;
    pyroctx_event event = {.kind = PYROCTX_METADATA,
                           .name = label_named(PYROCTX_METADATA, key),
                           .space = label_named(PYROCTX_METADATA, value)};
    emit(&event);
    event_drop(&event);
}

uint32_t pyroctx_current_path(void) {
    pyroctx_thread *thread = thread_self();
    /* thread_stack would return `inside_tool` to a tool, but a tool wants the program's path. */
    stack *stack = thread->find_stack ? thread->find_stack(thread) : &thread->own;
    stack_refresh(thread, stack);
    return stack->top->path;
}
