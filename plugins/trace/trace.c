/* Writes every event as a record. A span is written once, at its end, so that dropping old records
 * leaves no end without its begin. Until then it is kept in a slot, so a killed run shows it as
 * open. */
#include <stdlib.h>
#include <string.h>

#include "store.h"

/* A record's flags: IN_TASK is ours, and the others keep the bus's values. */
enum { IN_TASK = 4, KEPT_FLAGS = PYROCTX_OVERLAPS | PYROCTX_UNCLOSED | PYROCTX_CONTINUES };

static inline uint32_t tag(uint32_t kind, uint32_t flags, uint32_t name) {
    return (kind < OTHER_SPAN ? kind : OTHER_SPAN) | flags << FLAGS_SHIFT | name << NAME_SHIFT;
}

static inline uint64_t with_device(uint64_t duration_ns, uint64_t device) {
    uint64_t longest = (1ull << DEVICE_SHIFT) - 1;
    return (duration_ns < longest ? duration_ns : longest) |
           (device < UINT8_MAX ? device : UINT8_MAX) << DEVICE_SHIFT;
}

static inline writer *writer_of(pyroctx_tool *tool, const pyroctx_event *event) {
    return pyroctx_local(tool, event->thread, sizeof(writer));
}

static uint32_t define_label(pyroctx_tool *tool, const pyroctx_label *label) {
    if (!label)
        return 0;
    pyroctx_define_label(tool, label->id);
    return label->id;
}

/* The record's track is the event's task, or else its thread. */
static inline record record_of(const pyroctx_event *event, uint32_t name) {
    uint32_t flags = (event->flags & KEPT_FLAGS) | (event->track ? IN_TASK : 0);
    return (record){event->time_ns, with_device(0, event->device),
                    event->track ? event->track : event->thread_id, tag(event->kind, flags, name)};
}

static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *event) {
    pyroctx_define_path(tool, event->path);
    return (uintptr_t)store_hold(tool->context, writer_of(tool, event),
                                 record_of(event, event->path));
}

static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    slot *open = (slot *)(uintptr_t)data;
    record span[2];
    uint32_t count = 1;
    span[0] = record_of(event, event->path);
    span[0].time_ns = open ? open->record.time_ns : event->time_ns - event->elapsed_ns;
    uint64_t duration_ns = event->time_ns - span[0].time_ns;
    span[0].value = with_device(duration_ns, event->device);
    bool copy = event->kind == PYROCTX_DEEP_COPY;
    if (copy || event->space || duration_ns != event->elapsed_ns) {
        uint64_t spaces = define_label(tool, event->space);
        spaces |= (uint64_t)define_label(tool, event->src_space) << 32;
        span[count++] = (record){spaces, copy ? event->nbytes : event->elapsed_ns,
                                 define_label(tool, event->src_name), DETAIL};
    }
    writer *own = writer_of(tool, event);
    store_write(tool->context, own, span, count);
    if (open)
        store_release(tool->context, own, open);
}

static void mark(pyroctx_tool *tool, const pyroctx_event *event) {
    if (event->kind == PYROCTX_ALLOCATE || event->kind == PYROCTX_DEALLOCATE) {
        uint64_t change = event->kind == PYROCTX_ALLOCATE ? event->nbytes : -event->nbytes;
        store_write_level(tool->context, record_of(event, define_label(tool, event->space)),
                          (int64_t)change);
        return;
    }
    uint32_t name = define_label(tool, event->name);
    record instant = event->kind == PYROCTX_GPU
                         ? (record){event->time_ns, with_device(event->elapsed_ns, event->device),
                                    event->track, tag(PYROCTX_GPU, 0, name)}
                         : record_of(event, name);
    if (event->kind == PYROCTX_COUNT) {
        instant.tag = tag(COUNT, 0, name);
        memcpy(&instant.value, &event->amount, sizeof instant.value);
    }
    store_write(tool->context, writer_of(tool, event), &instant, 1);
}

static void forked(pyroctx_tool *tool) {
    store *inherited = tool->context;
    store_reset(inherited, tool, inherited->cap);
}

/* The store is not freed: a thread that the bus gave up waiting for may still take its lock. */
static void close_store(pyroctx_tool *tool) {
    store_close(tool->context);
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    const char *cap = pyroctx_setting(tool, "max_size");
    if (!cap)
        return "it needs the setting max_size";
    if (!(tool->context = aligned_alloc(_Alignof(store), sizeof(store))))
        return "out of memory";
    store_reset(tool->context, tool, strtoull(cap, NULL, 10));
    tool->abi = PYROCTX_ABI;
    /* Subscribe only to the instants whose kind fits a record's four bits. */
    tool->kinds = PYROCTX_SPANS | PYROCTX_BIT(PYROCTX_COUNT) |
                  ((PYROCTX_BIT(OTHER_SPAN) - 1) & ~PYROCTX_BIT(COUNT));
    tool->flags = PYROCTX_NEEDS_FENCES;
    tool->begin = begin;
    tool->end = end;
    tool->mark = mark;
    tool->forked = forked;
    tool->close = close_store;
    pyroctx_record(tool, "trace", 2, "");
    return NULL;
}
