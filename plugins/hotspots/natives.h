/* Which native function a running thread was in when the sampler looked at it.
 *
 * The kernel takes its samples on a clock of its own (perf.h). A look gets the function of the
 * nearest one, so it is counted one tick late, when the next has come too. If the thread was in
 * another path by then, the look gets the last function that was seen in its own path.
 * For the sampler's thread. */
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
    uint64_t quiet_cpu_ns; /* the CPU time for which no sample has come */
} native_thread;

/* A look at a running thread. */
typedef struct {
    uint64_t samples, time_ns; /* no samples: there is none */
    uint32_t node, path;       /* the path by the thread's own spans, or its caller's */
    bool in_python, is_worker, kept_core;
} native_look;

typedef struct {
    store *store;
    symbols *symbols;
    uint64_t period_ns;
    native_sample by_path[2][1024]; /* the second is for workers */
} natives;

/* Reads the thread's new samples, and counts the look, if there is one. `marks` tells the path of a
 * sample, and may be null. The thread has used `cpu_ns` since the last call. */
void natives_settle(natives *self, native_thread *thread, native_look *look, const place *marks,
                    uint64_t cpu_ns, uint64_t now);

#endif
