/* CLOCK_MONOTONIC, read through the cycle counter where the kernel does so itself.
 * Each thread owns its clock, and sets it by the kernel's about once a millisecond: no calibration
 * at start-up, no drift, and nothing shared. */
#ifndef PYROCTX_CLOCK_H
#define PYROCTX_CLOCK_H

#include "bus.h"

typedef struct {
    uint64_t cycles, ns; /* the last setting */
    uint64_t scale;      /* ns per cycle, times 2^32 */
    uint64_t valid;      /* cycles for which the setting holds; 0 to ask the kernel */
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
    /* Never the same twice: viewers tell what is inside what by the times alone. */
    return clock->last = LIKELY(now > clock->last) ? now : clock->last + 1;
}

/* Not the time, but in order with this thread's other readings. */
static inline uint64_t clock_tick(thread_clock *clock) {
    return ++clock->last;
}

#endif
