/* Samples a thread's instruction pointer with perf events. The kernel writes a sample to a ring
 * once per period of the thread's CPU time, but not while the thread is in the kernel.
 * The caller owns each ring. Only the sampler's thread may call. */
#ifndef HOTSPOTS_PERF_H
#define HOTSPOTS_PERF_H

#include "common.h"

typedef struct perf_event_mmap_page perf_ring;

typedef struct {
    uint64_t address, time_ns;
} perf_sample;

/* Null, with errno set, if the kernel refuses. A forked child does not inherit a ring. */
perf_ring *perf_open(uint32_t thread_id, uint64_t period_ns);
bool perf_next(perf_ring *ring, perf_sample *into);
void perf_close(perf_ring *ring);

/* Opening the first ring on a machine takes tens of milliseconds. A helper thread does that, so
 * that Python sampling goes on meanwhile. Zeroed when new. */
typedef struct {
    bool started, done;
    pthread_t thread;
    uint32_t thread_id;
} perf_warm_up;

/* Starts the helper thread on the first call. Returns whether it has finished. */
bool perf_is_warm(perf_warm_up *self);
void perf_join(perf_warm_up *self);

#endif
