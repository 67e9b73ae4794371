/* The time and the bytes of each path's communication. docs/formats.md describes the file. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "pyroctx.h"

#define COLUMNS "wait_ns:tree sent_bytes:tree _calls:sum _waiting:sum _on_device:sum"
enum { DURATION_RECORD = PYROCTX_OWN_RECORD };

typedef struct {
    uint64_t wait_ns, sent_bytes, calls, waiting, on_device;
} row;

/* A thread's running totals. Only that thread writes them, but a range that ends on another thread
 * reads them. */
typedef struct {
    _Atomic uint64_t wait_ns, sent_bytes;
} totals;

/* A range has no children, so it gets the growth of its thread's totals while it is open. */
typedef struct {
    const totals *thread;
    uint64_t wait_ns, sent_bytes;
} range;

typedef struct {
    const pyroctx_label *communication;
    _Atomic uint64_t since_ns, heard_ns; /* `since_ns` is 0 during a pause */
} recording;

static inline void add(_Atomic uint64_t *total, uint64_t amount) {
    uint64_t before = atomic_load_explicit(total, memory_order_relaxed);
    atomic_store_explicit(total, before + amount, memory_order_relaxed);
}

static inline bool is_call(const pyroctx_tool *tool, const pyroctx_event *event) {
    return event->space == ((const recording *)tool->context)->communication;
}

__attribute__((noinline)) static uint64_t begin_range(pyroctx_tool *tool,
                                                      const pyroctx_event *event) {
    const totals *thread = pyroctx_local(tool, event->thread, sizeof *thread);
    row *row = pyroctx_row(tool, event->thread, event->path);
    range *made = thread && row ? malloc(sizeof *made) : NULL;
    if (made) {
        *made = (range){thread, thread->wait_ns, thread->sent_bytes};
        row->waiting++;
    }
    return (uintptr_t)made;
}

__attribute__((noinline)) static void end_range(pyroctx_tool *tool, const pyroctx_event *event,
                                                range *open) {
    row *row = pyroctx_row(tool, event->thread, event->path);
    if (row) {
        row->wait_ns += open->thread->wait_ns - open->wait_ns;
        row->sent_bytes += open->thread->sent_bytes - open->sent_bytes;
        row->waiting--;
    }
    free(open);
}

static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *event) {
    if (!is_call(tool, event))
        return event->kind == PYROCTX_RANGE ? begin_range(tool, event) : 0;
    row *row = pyroctx_row(tool, event->thread, event->path);
    if (row) {
        row->sent_bytes += event->nbytes;
        row->calls++;
        row->waiting++;
        row->on_device += event->device != 0;
    }
    return (uintptr_t)row;
}

static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    if (!data)
        return;
    if (event->kind == PYROCTX_RANGE) {
        end_range(tool, event, (range *)(uintptr_t)data);
        return;
    }
    row *row = event->flags & PYROCTX_ELSEWHERE ? pyroctx_row(tool, event->thread, event->path)
                                                : (void *)(uintptr_t)data;
    if (row) {
        row->wait_ns += event->elapsed_ns;
        row->waiting--;
    }
    totals *thread = pyroctx_local(tool, event->thread, sizeof *thread);
    if (thread) {
        add(&thread->wait_ns, event->elapsed_ns);
        add(&thread->sent_bytes, event->nbytes);
    }
}

/* Calls are not delivered during a pause, so paused time is left out, or it would look like
 * work. */
static void stop_clock(recording *self, uint64_t now) {
    uint64_t since = atomic_exchange(&self->since_ns, 0);
    self->heard_ns += since && now > since ? now - since : 0;
}

static void mark(pyroctx_tool *tool, const pyroctx_event *event) {
    recording *self = tool->context;
    if (event->kind == PYROCTX_PAUSE)
        stop_clock(self, event->time_ns);
    else
        self->since_ns = event->time_ns;
}

static void forked(pyroctx_tool *tool) {
    recording *self = tool->context;
    self->since_ns = self->since_ns ? pyroctx_now() : 0;
    self->heard_ns = 0;
}

static void close_tool(pyroctx_tool *tool) {
    recording *self = tool->context;
    stop_clock(self, pyroctx_now());
    uint64_t *duration = pyroctx_append(tool, DURATION_RECORD, sizeof *duration);
    if (duration)
        *duration = self->heard_ns;
    pyroctx_release(self->communication);
    free(self);
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    static const char SPACE[] = "communication";
    recording *self = tool->context = malloc(sizeof *self);
    if (!self)
        return "out of memory";
    *self = (recording){pyroctx_intern(SPACE, strlen(SPACE)), pyroctx_now(), 0};
    tool->abi = PYROCTX_ABI;
    tool->kinds = PYROCTX_BIT(PYROCTX_REGION) | PYROCTX_BIT(PYROCTX_RANGE) |
                  PYROCTX_BIT(PYROCTX_PAUSE) | PYROCTX_BIT(PYROCTX_RESUME);
    tool->begin = begin;
    tool->end = end;
    tool->mark = mark;
    tool->forked = forked;
    tool->close = close_tool;
    pyroctx_record(tool, "mpi", 1, COLUMNS);
    return NULL;
}
