/* CLOCK_MONOTONIC, read from the cycle counter if the kernel uses that counter too. Each thread
 * owns its clock, and synchronizes it with the kernel's about once a millisecond. So the clock
 * needs no calibration at start-up, does not drift, and shares no state. */
#ifndef PYROCTX_CLOCK_H
#define PYROCTX_CLOCK_H

#include "bus.h"

typedef struct {
    uint64_t cycles, ns; /* both clocks at the last synchronization */
    uint64_t scale;      /* ns per cycle, times 2^32 */
    uint64_t valid;      /* cycles until the next one; 0 means always ask the kernel */
    uint64_t last;
} thread_clock;

uint64_t clock_kernel_ns(void);
uint64_t clock_set(thread_clock *clock);

static inline uint64_t clock_cycles(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

INLINE uint64_t clock_read(thread_clock *clock) {
    uint64_t passed = clock_cycles() - clock->cycles;
    uint64_t now = LIKELY(passed < clock->valid) ? clock->ns + (passed * clock->scale >> 32)
                                                 : clock_set(clock);
    /* Never return the same time twice, because trace viewers infer nesting from the times
     * alone. */
    return clock->last = LIKELY(now > clock->last) ? now : clock->last + 1;
}

/* Returns a fake time, without reading the clock. It is still later than this thread's earlier
 * readings. */
static inline uint64_t clock_tick(thread_clock *clock) {
    return ++clock->last;
}

#endif
