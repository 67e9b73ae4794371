/* Device time for each path. A back end in connectors/ measures it, and this file records it. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "../../connectors/gpu/backend.h"

#define COLUMNS                                                                         \
    "device_ns:tree _launches:sum _shortest:min _longest:max _squares:real _calls:sum " \
    "_pair_ns:sum"

enum { GAPS_RECORD = PYROCTX_OWN_RECORD };

typedef struct {
    uint64_t device_ns, launches, inverted_shortest, longest;
    double squares;
    uint64_t calls; /* of a region, for a report that has no timer's file */
    uint64_t pair_ns;
} row;

typedef struct {
    recorder recorder;
    const backend *backend;
    uint64_t *gaps;
} state;

static void keep_greatest(uint64_t *greatest, uint64_t value) {
    if (value > *greatest)
        *greatest = value;
}

static void add_work(recorder *to, const pyroctx_event *work) {
    uint32_t path = pyroctx_child_path(work->path, work->name, PYROCTX_GPU);
    row *row = pyroctx_row(to->tool, pyroctx_self(), path);
    if (!row)
        return;
    uint64_t elapsed = work->elapsed_ns;
    row->device_ns += elapsed;
    row->squares += (double)elapsed * (double)elapsed;
    keep_greatest(&row->inverted_shortest, ~elapsed);
    keep_greatest(&row->longest, elapsed);
    row->launches++;
}

static void add_pair(recorder *to, uint32_t path, uint64_t elapsed_ns) {
    row *row = pyroctx_row(to->tool, pyroctx_self(), path);
    if (row)
        row->pair_ns += elapsed_ns;
}

static void add_gap(recorder *to, gap what, uint64_t count) {
    state *self = (state *)to;
    if (self->gaps || (self->gaps = pyroctx_append(to->tool, GAPS_RECORD, GAPS * sizeof(uint64_t))))
        self->gaps[what] += count;
}

static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *event) {
    state *self = tool->context;
    return self->backend->begin(&self->recorder, event);
}

static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    state *self = tool->context;
    self->backend->end(&self->recorder, event, data);
    row *row = pyroctx_row(tool, event->thread, event->path);
    if (row && !(event->flags & PYROCTX_CONTINUES))
        row->calls++;
}

static void flush(pyroctx_tool *tool) {
    state *self = tool->context;
    self->backend->flush(&self->recorder);
}

static void forked(pyroctx_tool *tool) {
    state *self = tool->context;
    self->gaps = NULL;
    if (self->backend->forked)
        self->backend->forked(&self->recorder);
}

static void close_tool(pyroctx_tool *tool) {
    state *self = tool->context;
    self->backend->stop(&self->recorder);
    free(self);
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    void *library = dlopen(pyroctx_setting(tool, "backend"), RTLD_NOW | RTLD_LOCAL);
    const backend *chosen = library ? dlsym(library, "pyroctx_gpu_backend") : NULL;
    if (!chosen)
        return dlerror();
    state *self = malloc(sizeof *self);
    if (!self)
        return "out of memory";
    *self = (state){{tool, add_work, add_pair, add_gap, NULL}, chosen, NULL};
    tool->abi = PYROCTX_ABI;
    pyroctx_record(tool, "gpu", 1, COLUMNS);
    const char *refusal = chosen->start(&self->recorder);
    if (refusal) {
        /* No error, which would stop the job. */
        pyroctx_warn("gpu cannot run here, and the job goes on without it: %s.", refusal);
        free(self);
        return NULL;
    }
    tool->context = self;
    tool->kinds = PYROCTX_SPANS;
    tool->begin = begin;
    tool->end = end;
    tool->flush = flush;
    tool->forked = forked;
    tool->close = close_tool;
    return NULL;
}
