/* What each path used: the difference between a reading at a span's begin and one at its end. */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pyroctx.h"
#include "threads.h"

#define SUM(name) " " name ":sum:inclusive"
/* clang-format off */
#define COLUMNS                                                                                  \
    "calls:sum" SUM("total_ns") SUM("_cpu_ns") SUM("_ticks_ns") SUM("_user_ticks_ns")            \
    SUM("runnable_ns") SUM("blocked_ns") SUM("other_threads_ns") SUM("page_faults")              \
    SUM("read_bytes") SUM("written_bytes") SUM("resident_change_bytes") SUM("_seen_clocks_ns")   \
    SUM("_seen_schedstat_ns") SUM("_seen_io_ns") SUM("_seen_statm_ns") SUM("_seen_events_ns")
/* clang-format on */

enum { QUIET_CALLS = 16 };

typedef struct {
    int64_t calls, total_ns, cpu_ns, ticks_ns, user_ticks_ns;
    int64_t runnable_ns, blocked_ns, other_threads_ns, page_faults;
    int64_t read_bytes, written_bytes, resident_change_bytes;
    int64_t seen_ns[SOURCES]; /* the part of total_ns that each source's figures cover */
    uint64_t events[];
} row;

typedef struct {
    const event_list *events; /* or null */
    char *columns;
    atomic_uint noted; /* a bit for each source whose failure is in a note */
} recorder;

static bool is_first_note(recorder *self, source bit) {
    return !(self->noted >> bit & 1) && !(atomic_fetch_or(&self->noted, 1u << bit) >> bit & 1);
}

static void note_failure(pyroctx_tool *tool, source failed, int error) {
    static const char *const LOST[SOURCES] = {
        [SCHEDSTAT] = "runnable and blocked time are",
        [IO] = "bytes read and written are",
        [STATM] = "the resident change is",
        [EVENTS] = "their counts are",
    };
    if (!error || !is_first_note(tool->context, failed))
        return;
    char text[256], cause[64];
    snprintf(text, sizeof text, "resources could not read %s (%s), so %s unknown there.",
             failed == EVENTS ? "a thread's perf events" : PROC_LAYOUTS[failed].path,
             strerror_r(error, cause, sizeof cause), LOST[failed]);
    pyroctx_note(tool, text);
}

static bool read_events(pyroctx_tool *tool, meter *own, counts *into) {
    const event_list *events = ((recorder *)tool->context)->events;
    if (!events)
        return false;
    bool done = counters_read(&own->events, events, into, &own->own_bytes);
    if (!done)
        note_failure(tool, EVENTS, own->events.error);
    return done;
}

static void read_usage(pyroctx_tool *tool, meter *own, uint64_t time_ns) {
    meter_read(own, time_ns);
    for (source each = SCHEDSTAT; each < EVENTS; each++)
        if (!(own->used.known >> each & 1))
            note_failure(tool, each, own->files[each].error);
}

/* Whether a begin of this row may reuse the previous event's reading, which halves the system calls
 * of a tight loop. A read or write between the two events would be charged to this row, which then
 * stops reusing. Ends never reuse, so no span loses anything that happened inside it. */
static bool only_computes(const row *row) {
    return row->calls >= QUIET_CALLS && !row->read_bytes && !row->written_bytes;
}

static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *event) {
    /* The outermost call in the overflow row covers those inside it. */
    if (event->parent == PYROCTX_OVERFLOW)
        return 0;
    int program_errno = errno;
    /* The row is made first, so that its page faults are not the span's. */
    row *row = pyroctx_row(tool, event->thread, event->path);
    thread_state *thread = row ? thread_own() : NULL;
    reading *first = thread ? reading_take(thread) : NULL;
    if (first) {
        first->thread = thread;
        first->row = row;
        if (!only_computes(row) || !meter_reuse(&thread->meter, event->time_ns))
            read_usage(tool, &thread->meter, event->time_ns);
        first->used = thread->meter.used;
        first->used.known |= (unsigned)read_events(tool, &thread->meter, &first->events) << EVENTS;
    }
    errno = program_errno;
    return (uintptr_t)first;
}

static int64_t within(int64_t value, int64_t most) {
    return value < 0 ? 0 : value < most ? value : most;
}

/* Keeps CPU, runnable and blocked time adding up to the elapsed time, although the readings are
 * taken a little after the events. */
static void add_usage(row *row, const usage *first, const usage *last, int64_t elapsed_ns) {
    unsigned known = first->known & last->known;
    int64_t cpu_ns = within(last->cpu_ns - first->cpu_ns, elapsed_ns);
    row->cpu_ns += cpu_ns;
    row->ticks_ns += last->ticks_ns - first->ticks_ns;
    row->user_ticks_ns += last->user_ticks_ns - first->user_ticks_ns;
    row->other_threads_ns += last->other_threads_ns - first->other_threads_ns;
    row->page_faults += last->page_faults - first->page_faults;
    row->seen_ns[CLOCKS] += elapsed_ns;
    if ((known >> SCHEDSTAT & 1) && first->schedstat_gaps == last->schedstat_gaps) {
        int64_t blocked_ns = within(last->blocked_ns - first->blocked_ns, elapsed_ns - cpu_ns);
        row->blocked_ns += blocked_ns;
        row->runnable_ns += elapsed_ns - cpu_ns - blocked_ns;
        row->seen_ns[SCHEDSTAT] += elapsed_ns;
    }
    if (known >> IO & 1) {
        row->read_bytes += last->read_bytes - first->read_bytes;
        row->written_bytes += last->written_bytes - first->written_bytes;
        row->seen_ns[IO] += elapsed_ns;
    }
    if (known >> STATM & 1) {
        row->resident_change_bytes += last->resident_bytes - first->resident_bytes;
        row->seen_ns[STATM] += elapsed_ns;
    }
}

static void measure(pyroctx_tool *tool, row *row, meter *own, const reading *first,
                    const pyroctx_event *event) {
    counts last;
    if (read_events(tool, own, &last) && (first->used.known >> EVENTS & 1) &&
        last.opening == first->events.opening && last.idle_ns == first->events.idle_ns) {
        for (unsigned i = 0; i < ((recorder *)tool->context)->events->count; i++)
            row->events[i] += last.values[i] - first->events.values[i];
        row->seen_ns[EVENTS] += (int64_t)event->elapsed_ns;
    }
    read_usage(tool, own, event->time_ns);
    add_usage(row, &first->used, &own->used, (int64_t)event->elapsed_ns);
}

/* If not, the thread's counters include other work, or miss some of the span's. */
static bool had_thread_to_itself(const pyroctx_event *end) {
    return end->flags & PYROCTX_UNINTERRUPTED ||
           !(end->flags & (PYROCTX_OVERLAPS | PYROCTX_ELSEWHERE));
}

static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    int program_errno = errno;
    reading *first = (reading *)(uintptr_t)data;
    thread_state *thread = thread_own();
    bool measured = first && first->thread == thread && had_thread_to_itself(event);
    row *row = measured ? first->row : pyroctx_row(tool, event->thread, event->path);
    if (measured)
        measure(tool, row, &thread->meter, first, event);
    if (row) {
        row->total_ns += event->parent == PYROCTX_OVERFLOW ? 0 : (int64_t)event->elapsed_ns;
        row->calls += !(event->flags & PYROCTX_CONTINUES);
    }
    if (first)
        reading_give_back(thread, first);
    errno = program_errno;
}

static void forked(pyroctx_tool *tool) {
    ((recorder *)tool->context)->noted = 0;
}

static void close_tool(pyroctx_tool *tool) {
    recorder *self = tool->context;
    threads_leave();
    free(self->columns);
    free(self);
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    const char *more_columns = pyroctx_setting(tool, "columns");
    recorder *self = calloc(1, sizeof *self);
    if (!self || asprintf(&self->columns, "%s %s", COLUMNS, more_columns ? more_columns : "") < 0) {
        free(self);
        return "out of memory";
    }
    event_list wanted;
    events_parse(pyroctx_setting(tool, "events"), &wanted);
    self->events = threads_join(&wanted);
    tool->abi = PYROCTX_ABI;
    tool->kinds = PYROCTX_SPANS;
    tool->flags = PYROCTX_NEEDS_FENCES;
    tool->context = self;
    tool->begin = begin;
    tool->end = end;
    tool->forked = forked;
    tool->close = close_tool;
    pyroctx_record(tool, "resources", 1, self->columns);
    return NULL;
}
