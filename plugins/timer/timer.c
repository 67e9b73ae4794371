/* Time for each path. Each thread writes its own rows, straight into the file. */
#include <string.h>
#include <time.h>

#include "pyroctx.h"

#define COLUMNS                                                                      \
    "calls:sum total_ns:sum:inclusive min_ns:min max_ns:max _squares:real open:sum " \
    "_open_since:sum unclosed:sum _durations:histogram:ns _first:min:wide _slowest:max:wide"
enum { DURATIONS = 8 }; /* its place in COLUMNS */

typedef struct {
    uint64_t calls, total_ns, inverted_min_ns, max_ns;
    double squares;
    /* How many calls are open, and the sum of their begin times. A call may end on another thread,
     * so only the sum of all threads' rows has a meaning. */
    uint64_t open, open_since;
    uint64_t unclosed, durations;
    struct {
        uint64_t inverted_begin, inverted_ns;
    } first;
    struct {
        uint64_t ns, call;
    } slowest;
    uint64_t cpu_ns;
} row;

static inline void open_call(row *row, const pyroctx_event *event) {
    row->open_since += event->time_ns;
    row->open++;
}

static inline void end_call(pyroctx_tool *tool, row *row, const pyroctx_event *event,
                            uint64_t began) {
    uint64_t elapsed = event->elapsed_ns;
    row->open--;
    row->open_since -= began;
    /* The outermost call in the overflow row covers the time of those inside it. */
    if (event->parent != PYROCTX_OVERFLOW) {
        row->total_ns += elapsed;
        row->squares += (double)elapsed * (double)elapsed;
    }
    if (event->flags & PYROCTX_CONTINUES)
        return;
    if (~elapsed > row->inverted_min_ns)
        row->inverted_min_ns = ~elapsed;
    if (elapsed > row->max_ns || !row->calls) {
        row->slowest.call = row->calls + 1;
        row->max_ns = row->slowest.ns = elapsed;
    }
    if (~began > row->first.inverted_begin) {
        row->first.inverted_ns = ~elapsed;
        row->first.inverted_begin = ~began;
    }
    if (event->flags & PYROCTX_UNCLOSED)
        row->unclosed++;
    row->calls++;
    pyroctx_observe(tool, event->thread, event->path, DURATIONS, elapsed);
}

static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *event) {
    row *row = pyroctx_row(tool, event->thread, event->path);
    if (row)
        open_call(row, event);
    /* A nested span ends on this thread, so its end can use the same row. An overlapping one may be
     * suspended, so its end cannot work out when it began. */
    return event->flags & PYROCTX_OVERLAPS ? event->time_ns : (uintptr_t)row;
}

static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    bool moves = event->flags & (PYROCTX_OVERLAPS | PYROCTX_ELSEWHERE);
    row *row = moves ? pyroctx_row(tool, event->thread, event->path) : (void *)(uintptr_t)data;
    if (row)
        end_call(tool, row, event,
                 event->flags & PYROCTX_OVERLAPS ? data : event->time_ns - event->elapsed_ns);
}

static uint64_t cpu_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

/* A span that overlaps shares its thread with other work, so it gets no CPU time. */
static uint64_t begin_with_cpu(pyroctx_tool *tool, const pyroctx_event *event) {
    uint64_t data = begin(tool, event);
    return event->flags & PYROCTX_OVERLAPS ? data : cpu_now();
}

static void end_with_cpu(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    if (event->flags & (PYROCTX_OVERLAPS | PYROCTX_ELSEWHERE)) {
        end(tool, event, data);
        return;
    }
    uint64_t used = cpu_now() - data;
    row *row = pyroctx_row(tool, event->thread, event->path);
    if (row && event->parent != PYROCTX_OVERFLOW)
        row->cpu_ns += used < event->elapsed_ns ? used : event->elapsed_ns;
    end(tool, event, (uintptr_t)row);
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    const char *setting = pyroctx_setting(tool, "cpu");
    bool cpu = setting && strcmp(setting, "1") == 0;
    tool->abi = PYROCTX_ABI;
    tool->kinds = PYROCTX_SPANS;
    tool->flags = PYROCTX_NEEDS_FENCES;
    tool->begin = cpu ? begin_with_cpu : begin;
    tool->end = cpu ? end_with_cpu : end;
    pyroctx_record(tool, "timer", 2, cpu ? COLUMNS " cpu_ns:sum:inclusive" : COLUMNS);
    return NULL;
}
