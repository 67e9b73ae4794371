/* Device time for each path, from the events of the source `gpu`. docs/gpu.md describes the file.
 * Each thread writes its own rows and its own count of gaps, so there is no lock. */
#include <stdlib.h>
#include <string.h>

#include "pyroctx.h"

#define COLUMNS                                                                         \
    "device_ns:tree _launches:sum _shortest:min _longest:max _squares:real _calls:sum " \
    "_pair_ns:sum _bytes:sum _durations:histogram:ns"
enum { DURATIONS = 8 }; /* its place in COLUMNS */

typedef struct {
    uint64_t device_ns, launches, inverted_shortest, longest;
    double squares;
    uint64_t calls; /* of a region, for a report that has no timer's file */
    uint64_t pair_ns;
    uint64_t bytes, durations; /* of work */
} row;

/* What the figures lack. The record holds a count of each, in this order. */
typedef enum { LOST_WORK, WORK_WITHOUT_LAUNCH, CALL_WITHOUT_PAIR, GAPS } gap;
enum { GAPS_RECORD = PYROCTX_OWN_RECORD };

typedef struct {
    uint64_t start_ns; /* a source that ran before we did also sends what happened before */
    bool takes_work, takes_cuda_pairs, takes_other_pairs;
} recording;

static void keep_greatest(uint64_t *greatest, uint64_t value) {
    if (value > *greatest)
        *greatest = value;
}

static void add_gap(pyroctx_tool *tool, pyroctx_thread *thread, gap what, uint64_t count) {
    uint64_t **gaps = pyroctx_local(tool, thread, sizeof *gaps);
    if (gaps && (*gaps || (*gaps = pyroctx_append(tool, GAPS_RECORD, GAPS * sizeof **gaps))))
        (*gaps)[what] += count;
}

static void add_work(pyroctx_tool *tool, const pyroctx_event *work) {
    if (!work->thread_id && work->path == PYROCTX_ROOT)
        add_gap(tool, work->thread, WORK_WITHOUT_LAUNCH, 1);
    uint32_t path = pyroctx_child_path(work->path, work->name, PYROCTX_GPU);
    row *row = pyroctx_row(tool, work->thread, path);
    if (!row)
        return;
    uint64_t elapsed = work->elapsed_ns;
    row->device_ns += elapsed;
    row->squares += (double)elapsed * (double)elapsed;
    keep_greatest(&row->inverted_shortest, ~elapsed);
    keep_greatest(&row->longest, elapsed);
    row->bytes += work->nbytes;
    row->launches++;
    pyroctx_observe(tool, work->thread, path, DURATIONS, elapsed);
}

static void add_pair(pyroctx_tool *tool, const pyroctx_event *pair) {
    row *row = pyroctx_row(tool, pair->thread, pair->path);
    if (row)
        row->pair_ns += pair->elapsed_ns;
}

/* Work and pairs measure the same time, so a tool records only those of its own back end. */
static bool takes(const recording *self, uint64_t kind, const pyroctx_label *api) {
    if (kind != PYROCTX_DEVICE_TIME)
        return kind == PYROCTX_GPU && self->takes_work;
    return api && strcmp(api->text, "CUDA") == 0 ? self->takes_cuda_pairs : self->takes_other_pairs;
}

static void mark(pyroctx_tool *tool, const pyroctx_event *event) {
    const recording *self = tool->context;
    bool lost = event->kind == PYROCTX_LOST, work = event->kind == PYROCTX_GPU;
    if (!takes(self, lost ? event->id : event->kind, event->space) ||
        event->time_ns + (work ? event->elapsed_ns : 0) < self->start_ns)
        return;
    if (lost)
        add_gap(tool, event->thread, event->id == PYROCTX_GPU ? LOST_WORK : CALL_WITHOUT_PAIR,
                event->nbytes);
    else if (!work)
        add_pair(tool, event);
    else if (event->name)
        add_work(tool, event);
}

static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    (void)data;
    row *row = pyroctx_row(tool, event->thread, event->path);
    if (row && !(event->flags & PYROCTX_CONTINUES))
        row->calls++;
}

static void close_tool(pyroctx_tool *tool) {
    free(tool->context);
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    const char *backend = pyroctx_setting(tool, "backend");
    bool cupti = backend && strcmp(backend, "cupti") == 0;
    bool events = backend && strcmp(backend, "events") == 0;
    recording *self = tool->context = malloc(sizeof *self);
    if (!self)
        return "out of memory";
    *self = (recording){.start_ns = pyroctx_now(),
                        .takes_work = !events,
                        .takes_cuda_pairs = events,
                        .takes_other_pairs = !cupti};
    tool->abi = PYROCTX_ABI;
    tool->kinds = PYROCTX_SPANS | PYROCTX_BIT(PYROCTX_GPU) | PYROCTX_BIT(PYROCTX_DEVICE_TIME) |
                  PYROCTX_BIT(PYROCTX_LOST);
    /* A region's device time is the sum of all its work, whatever the work is called. */
    tool->flags = PYROCTX_ALL_DEVICE_WORK;
    tool->end = end;
    tool->mark = mark;
    tool->close = close_tool;
    pyroctx_record(tool, "gpu", 2, COLUMNS);
    return NULL;
}
