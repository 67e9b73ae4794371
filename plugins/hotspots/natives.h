/* Finds which native function a running thread was in at a look, which is the sampler's reading of
 * one thread at one tick.
 *
 * The kernel takes its samples on its own clock (perf.h). A look gets the function of the nearest
 * sample, so it is counted one tick late, once the following sample has arrived. If the nearest
 * sample is in another path, the look gets the last function seen in the look's own path.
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
    store *store;
    symbols *symbols;
    uint64_t period_ns;
    native_sample by_path[2][1024]; /* the last sample in each path; [1] is for workers */
} natives;

/* Reads the thread's new samples, and counts the pending look, if any. `marks` is used to find each
 * sample's path, and may be null. `cpu_ns` is the thread's CPU time since the last call. */
void natives_settle(natives *self, native_thread *thread, native_look *look, const place *marks,
                    uint64_t cpu_ns, uint64_t now);

#endif
