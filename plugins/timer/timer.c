/* Time and counts for each path. Each thread writes its own rows, straight into the file. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "overlaps.h"
#include "pyroctx.h"

#define COLUMNS                                                                           \
    "calls:sum total_ns:sum:inclusive min_ns:min _squares:real open:sum _open_since:sum " \
    "unclosed:sum _durations:histogram:ns _first:min:wide _slowest:max:wide " OVERLAP_COLUMNS
enum { DURATIONS = 7 }; /* its index in COLUMNS */

typedef struct {
    uint64_t calls, total_ns, inverted_min_ns;
    double squares;
    /* How many calls are open, and the sum of their begin times. A call may end on another thread,
     * so only the sum of all threads' rows has a meaning. */
    uint64_t open, open_since;
    uint64_t unclosed, durations;
    struct {
        uint64_t inverted_begin, inverted_ns;
    } first;
    struct {
        uint64_t ns, number;
    } slowest;
    overlap_columns overlaps;
    uint64_t optional[]; /* cpu_ns and _skip_ns, each only if it was asked for */
} row;

/* The state that a call's end needs from its begin. For a nested call, the end computes it. An
 * overlapping call stores it, since it may be suspended at a yield, come in parts, or end after
 * calls that began later. */
typedef struct {
    uint64_t began;
    uint64_t earlier_ns; /* the time of its earlier parts on this path */
    uint64_t number;     /* among the calls of this path that began on its thread, from 1 */
    uint64_t cpu_began;
} call;

/* A tag bit in `begin`'s result: it points to the `call` of a nested span that had earlier
 * parts. */
enum { RESUMED = 1 };

static const pyroctx_label *_Atomic bytes; /* the count that a copy adds to */

static inline void end_call(pyroctx_tool *tool, row *row, const pyroctx_event *event, call ended) {
    uint64_t duration = ended.earlier_ns + event->elapsed_ns;
    row->open--;
    row->open_since -= ended.began;
    /* The outermost call in the overflow row covers the time of those inside it. */
    if (event->parent != PYROCTX_OVERFLOW) {
        row->total_ns += event->elapsed_ns;
        /* Over the parts of a call, this adds up to the square of its duration. */
        row->squares +=
            (double)(int64_t)event->elapsed_ns * (double)(int64_t)(duration + ended.earlier_ns);
    }
    if (event->flags & PYROCTX_CONTINUES)
        return;
    if (~duration > row->inverted_min_ns)
        row->inverted_min_ns = ~duration;
    if (duration >= row->slowest.ns) {
        row->slowest.number = ended.number;
        row->slowest.ns = duration;
    }
    if (~ended.began > row->first.inverted_begin) {
        row->first.inverted_ns = ~duration;
        row->first.inverted_begin = ~ended.began;
    }
    if (event->flags & PYROCTX_UNCLOSED)
        row->unclosed++;
    row->calls++;
    if (event->kind == PYROCTX_DEEP_COPY)
        pyroctx_add_count(tool, event->thread, event->path, bytes, (double)event->nbytes);
    pyroctx_observe(tool, event->thread, event->path, DURATIONS, duration);
}

static inline void open_call(row *row, const pyroctx_event *event) {
    row->open_since += event->time_ns;
    row->open++;
}

static __attribute__((noinline)) uint64_t begin_with_call(pyroctx_tool *tool, row *row,
                                                          const pyroctx_event *event) {
    call *begun = malloc(sizeof *begun);
    if (begun) {
        open_call(row, event);
        overlaps_begin(tool, &row->overlaps, event);
        *begun = (call){event->time_ns, event->elapsed_ns, row->calls + row->open, 0};
    }
    return (uintptr_t)begun | (begun && !(event->flags & PYROCTX_OVERLAPS) ? RESUMED : 0);
}

/* Returns the row for a nested span, a `call` for an overlapping or resumed span, or 0 when out of
 * memory. */
static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *event) {
    row *row = pyroctx_row(tool, event->thread, event->path);
    if (!row)
        return 0;
    if ((event->flags & PYROCTX_OVERLAPS) | event->elapsed_ns)
        return begin_with_call(tool, row, event);
    open_call(row, event);
    if (overlaps_seen)
        overlaps_begin(tool, &row->overlaps, event);
    return (uintptr_t)row;
}

static inline call nested_call(const row *row, const pyroctx_event *event) {
    return (call){event->time_ns - event->elapsed_ns, 0, row->calls + row->open, 0};
}

/* Ends any span, even one that began on another thread, whose row this thread must not write. */
static __attribute__((noinline)) void end_anywhere(pyroctx_tool *tool, const pyroctx_event *event,
                                                   uint64_t data) {
    bool has_call = (event->flags & PYROCTX_OVERLAPS) || (data & RESUMED);
    void *begun = (void *)(uintptr_t)(data & ~(uint64_t)RESUMED);
    row *own = pyroctx_row(tool, event->thread, event->path);
    if (own) {
        overlaps_end(tool, &own->overlaps, event);
        end_call(tool, own, event, has_call ? *(call *)begun : nested_call(begun, event));
    }
    if (has_call)
        free(begun);
}

static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    void *begun = (void *)(uintptr_t)data;
    if (!begun)
        return;
    if (event->flags & (PYROCTX_OVERLAPS | PYROCTX_ELSEWHERE) || (data & RESUMED) || overlaps_seen)
        end_anywhere(tool, event, data);
    else
        end_call(tool, begun, event, nested_call(begun, event));
}

static void count(pyroctx_tool *tool, const pyroctx_event *event) {
    pyroctx_add_count(tool, event->thread, event->path, event->name, event->amount);
}

static uint64_t cpu_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

/* A span that overlaps shares its thread with other work, so it gets no CPU time. */
static uint64_t begin_with_cpu(pyroctx_tool *tool, const pyroctx_event *event) {
    uint64_t data = begin(tool, event);
    if (event->flags & PYROCTX_OVERLAPS || !data)
        return data;
    if (!(data & RESUMED))
        return cpu_now() & ~(uint64_t)RESUMED;
    ((call *)(uintptr_t)(data - RESUMED))->cpu_began = cpu_now();
    return data;
}

static void end_with_cpu(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    if (event->flags & PYROCTX_OVERLAPS || !data) {
        end(tool, event, data);
        return;
    }
    uint64_t began = data & RESUMED ? ((call *)(uintptr_t)(data - RESUMED))->cpu_began : data;
    uint64_t used = cpu_now() - began;
    row *row = pyroctx_row(tool, event->thread, event->path);
    if (row && event->parent != PYROCTX_OVERFLOW && !(event->flags & PYROCTX_ELSEWHERE))
        row->optional[0] += used < event->elapsed_ns ? used : event->elapsed_ns;
    end(tool, event, data & RESUMED ? data : (uintptr_t)row);
}

/* Readers subtract a call's time from its parent path's self time. That is wrong if the parent's
 * call was skipped. _skip_ns moves the subtraction to the nearest enclosing call that was
 * recorded. */
static void end_with_skip(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    bool cpu = tool->begin == begin_with_cpu;
    (cpu ? end_with_cpu : end)(tool, event, data);
    if (event->parent <= PYROCTX_OVERFLOW || (event->flags & PYROCTX_ELSEWHERE))
        return;
    row *around = pyroctx_row(tool, event->thread, event->parent);
    if (!around || (int64_t)around->open > 0)
        return;
    around->optional[cpu] += event->elapsed_ns;
    for (uint32_t path = event->parent; (path = pyroctx_parent_path(path));) {
        if ((around = pyroctx_row(tool, event->thread, path)) && (int64_t)around->open > 0) {
            around->optional[cpu] -= event->elapsed_ns;
            return;
        }
    }
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    const char *setting = pyroctx_setting(tool, "cpu");
    bool cpu = setting && strcmp(setting, "1") == 0;
    bool skip = pyroctx_setting(tool, "pyroctx.skip");
    static const char *const columns[2][2] = {
        {COLUMNS, COLUMNS " _skip_ns:sum"},
        {COLUMNS " cpu_ns:sum:inclusive", COLUMNS " cpu_ns:sum:inclusive _skip_ns:sum"}};
    if (!overlaps_open(tool))
        return "out of memory";
    bytes = bytes ? bytes : pyroctx_intern("bytes", strlen("bytes"));
    tool->abi = PYROCTX_ABI;
    tool->kinds = PYROCTX_SPANS | PYROCTX_BIT(PYROCTX_COUNT);
    tool->flags = PYROCTX_NEEDS_FENCES | PYROCTX_UNTIMED_BLOCKS;
    tool->mark = count;
    tool->begin = cpu ? begin_with_cpu : begin;
    tool->end = skip ? end_with_skip : cpu ? end_with_cpu : end;
    pyroctx_record(tool, "timer", 2, columns[cpu][skip]);
    return NULL;
}
