/* Where in its machine code a thread runs. The kernel notes that in a ring, once in each period of
 * the thread's CPU time, but not while the thread is in the kernel. For the sampler's thread. */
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

/* A machine's first ring takes the kernel tens of milliseconds. So that Python is sampled
 * meanwhile, a thread of its own waits for that. Zeroed when new. */
typedef struct {
    bool started, done;
    pthread_t thread;
    uint32_t thread_id;
} perf_warm_up;

/* Starts it at the first call, and returns whether it is done. */
bool perf_is_warm(perf_warm_up *self);
void perf_join(perf_warm_up *self);

#endif
