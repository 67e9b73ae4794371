/* Finds which native function a running thread was in at a look, which is the sampler's reading of
 * one thread at one tick.
 *
 * The kernel takes its samples on its own clock (perf.h). A look gets the function of the nearest
 * sample, so it is counted one tick late, once the following sample has arrived. If the nearest
 * sample is in another path, the look gets the last function seen in the look's own path.
 *
 * The kernel takes no sample in its own code, so a missing sample means kernel time. But it has no
 * path, and near the edge of a short region it may belong to the neighbour. So samples are swapped:
 * one that fell into another path than its look is a spare for that path. A look whose sample is
 * missing takes a spare of its own path first, and passes the kernel time on to a later look that
 * has neither a sample nor a spare. The total kernel time stays the same.
 *
 * The sampler owns this state, and only its thread may call. */
#ifndef HOTSPOTS_NATIVES_H
#define HOTSPOTS_NATIVES_H

#include "perf.h"
#include "places.h"
#include "symbols.h"

typedef struct {
    uint64_t address, time_ns;
    uint32_t path;
} native_sample;

/* Zeroed when new. */
typedef struct {
    perf_ring *ring;
    bool refused;
    native_sample latest;
    uint64_t quiet_cpu_ns; /* CPU time since the thread's last sample */
} native_thread;

/* A look at a running thread. */
typedef struct {
    uint64_t samples, time_ns; /* `samples` is 0 if no look is pending */
    /* `path` comes from the thread's nested spans, or for a worker from its caller's. */
    uint32_t node, path;
    bool in_python, is_worker, kept_core;
} native_look;

typedef struct {
    native_sample last;
    uint32_t spare;
} native_path;

typedef struct {
    store *store;
    symbols *symbols;
    uint64_t period_ns;
    native_path by_path[2][1024]; /* [1] is for workers */
    uint64_t spare_in_kernel;
} natives;

/* Reads the thread's new samples, and counts the pending look, if any. `marks` is used to find each
 * sample's path, and may be null. `cpu_ns` is the thread's CPU time since the last call. */
void natives_settle(natives *self, native_thread *thread, native_look *look, const place *marks,
                    uint64_t cpu_ns, uint64_t now);

#endif
