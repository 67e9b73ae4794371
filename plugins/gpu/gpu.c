/* Device time for each path, from the events of the source `gpu`. Each thread writes its own rows,
 * so a region takes no lock. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "idle.h"
#include "rows.h"

typedef struct {
    uint64_t start_ns; /* the source may have started before us: drop earlier events */
    bool takes_work, takes_cuda_pairs, takes_other_pairs;
    threads threads;
    idle *idle; /* null if a forked child had no memory for it */
    atomic_bool has_windows;

    pthread_mutex_t lock; /* guards the records below, which are made when first needed */
    uint64_t *missed;
    windows_record *windows;
    bool told_why_attached;
} recording;

static void keep_greatest(uint64_t *greatest, uint64_t value) {
    if (value > *greatest)
        *greatest = value;
}

static void add_missed(pyroctx_tool *tool, miss what, uint64_t count) {
    recording *self = tool->context;
    pthread_mutex_lock(&self->lock);
    if (!self->missed)
        self->missed = pyroctx_append(tool, MISSED_RECORD, MISSES * sizeof *self->missed);
    if (self->missed)
        self->missed[what] += count;
    pthread_mutex_unlock(&self->lock);
}

static void add_work(pyroctx_tool *tool, const pyroctx_event *work) {
    const recording *self = tool->context;
    if (!work->thread_id && work->path == PYROCTX_ROOT)
        add_missed(tool, WORK_WITHOUT_LAUNCH, 1);
    uint32_t path = pyroctx_child_path(work->path, work->name, PYROCTX_GPU);
    row *row = pyroctx_row(tool, work->thread, path);
    if (!row)
        return;
    uint64_t elapsed = work->elapsed_ns;
    if (self->has_windows && work->path == work->parent) {
        row->cut_ns += elapsed;
        row->cut_launches++;
        return;
    }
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

static void add_window(pyroctx_tool *tool, const pyroctx_event *window) {
    recording *self = tool->context;
    self->has_windows = true;
    pthread_mutex_lock(&self->lock);
    if (!self->windows)
        self->windows = pyroctx_append(tool, WINDOWS_RECORD, sizeof *self->windows);
    if (self->windows) {
        self->windows->count += window->elapsed_ns != 0;
        self->windows->measured_ns += window->elapsed_ns;
    }
    if (window->space && !self->told_why_attached) {
        self->told_why_attached = true;
        pyroctx_note(tool, window->space->text);
    }
    pthread_mutex_unlock(&self->lock);
}

static void add_covered(pyroctx_tool *tool, const pyroctx_event *call) {
    row *row = pyroctx_row(tool, call->thread, call->path);
    if (row)
        row->covered++;
}

/* Whether to record the event. Work records and event pairs measure the same time, so the tool
 * keeps only those of its chosen back end. */
static bool takes(const recording *self, const pyroctx_event *event) {
    uint64_t kind = event->kind == PYROCTX_LOST ? event->id : event->kind;
    bool counts_by_its_end = event->kind != PYROCTX_DEVICE_TIME && event->kind != PYROCTX_COVERED;
    if (event->time_ns + (counts_by_its_end ? event->elapsed_ns : 0) < self->start_ns)
        return false;
    if (kind != PYROCTX_DEVICE_TIME)
        return self->takes_work;
    const pyroctx_label *api = event->space;
    return api && strcmp(api->text, "CUDA") == 0 ? self->takes_cuda_pairs : self->takes_other_pairs;
}

static void add_to_rows(pyroctx_tool *tool, const pyroctx_event *event) {
    if (event->kind == PYROCTX_GPU && event->name)
        add_work(tool, event);
    else if (event->kind == PYROCTX_DEVICE_TIME)
        add_pair(tool, event);
    else if (event->kind == PYROCTX_COVERED)
        add_covered(tool, event);
    else if (event->kind == PYROCTX_WINDOW)
        add_window(tool, event);
    else if (event->kind == PYROCTX_LOST && event->id == PYROCTX_GPU)
        add_missed(tool, LOST_WORK, event->nbytes);
    else if (event->kind == PYROCTX_LOST && event->id == PYROCTX_DEVICE_TIME)
        add_missed(tool, CALL_WITHOUT_PAIR, event->nbytes);
}

static void add_to_idle(idle *idle, const pyroctx_event *event) {
    if (event->kind == PYROCTX_GPU || event->kind == PYROCTX_DEVICE_BUSY)
        idle_work(idle, event);
    else if (event->kind == PYROCTX_COVERED)
        idle_covered(idle, event);
    else if (event->kind == PYROCTX_CAUGHT_UP)
        idle_caught_up(idle, event);
    else if (event->kind == PYROCTX_WINDOW && event->elapsed_ns)
        idle_window(idle, event);
    else if (event->kind == PYROCTX_PAUSE || event->kind == PYROCTX_RESUME)
        idle_pause(idle, event);
    else if (event->kind == PYROCTX_LOST)
        idle_lost(idle, event);
}

static void mark(pyroctx_tool *tool, const pyroctx_event *event) {
    const recording *self = tool->context;
    if (event->kind == PYROCTX_PATH_CHANGED) {
        threads_move(tool, event);
    } else if (takes(self, event)) {
        add_to_rows(tool, event);
        if (self->idle)
            add_to_idle(self->idle, event);
    }
}

static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *event) {
    recording *self = tool->context;
    return threads_enter(&self->threads, tool, event);
}

static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    threads_leave(event, data);
    row *row = pyroctx_row(tool, event->thread, event->path);
    if (row && !(event->flags & PYROCTX_CONTINUES))
        row->calls++;
}

/* Also runs in a forked child. The parent's state is not freed, since it may be half written. */
static void start(pyroctx_tool *tool) {
    recording *self = tool->context;
    *self = (recording){.start_ns = pyroctx_now(),
                        .takes_work = self->takes_work,
                        .takes_cuda_pairs = self->takes_cuda_pairs,
                        .takes_other_pairs = self->takes_other_pairs,
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    self->idle = idle_create(tool, &self->threads, self->start_ns);
}

static void close_tool(pyroctx_tool *tool) {
    recording *self = tool->context;
    if (self->idle)
        idle_finish(self->idle);
    threads_free(&self->threads);
    free(self);
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    const char *backend = pyroctx_setting(tool, "backend");
    bool cupti = backend && strcmp(backend, "cupti") == 0;
    bool events = backend && strcmp(backend, "events") == 0;
    recording *self = tool->context = malloc(sizeof *self);
    if (!self)
        return "out of memory";
    *self =
        (recording){.takes_work = !events, .takes_cuda_pairs = events, .takes_other_pairs = !cupti};
    start(tool);
    if (!self->idle) {
        free(self);
        return "out of memory";
    }
    tool->abi = PYROCTX_ABI;
    tool->kinds = PYROCTX_SPANS | PYROCTX_BIT(PYROCTX_GPU) | PYROCTX_BIT(PYROCTX_DEVICE_TIME) |
                  PYROCTX_BIT(PYROCTX_LOST) | PYROCTX_BIT(PYROCTX_WINDOW) |
                  PYROCTX_BIT(PYROCTX_COVERED) | PYROCTX_BIT(PYROCTX_DEVICE_BUSY) |
                  PYROCTX_BIT(PYROCTX_CAUGHT_UP) | PYROCTX_BIT(PYROCTX_PAUSE) |
                  PYROCTX_BIT(PYROCTX_RESUME) | PYROCTX_BIT(PYROCTX_PATH_CHANGED);
    /* A region's device time is the sum of all its work, whatever the work is called. */
    tool->flags = PYROCTX_ALL_DEVICE_WORK;
    tool->begin = begin;
    tool->end = end;
    tool->mark = mark;
    tool->forked = start;
    tool->close = close_tool;
    pyroctx_record(tool, "gpu", VERSION, COLUMNS);
    return NULL;
}
