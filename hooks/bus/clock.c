#include "clock.h"

#include <time.h>

#include "system.h"

enum {
    SETTING_CYCLES = 1 << 21,
    /* A reading that takes longer was interrupted, so its cycle count and its time do not match. */
    CLEAN_READING_CYCLES = 2000,
};

static bool trusted;

__attribute__((constructor(101))) static void check_counter(void) {
    trusted = system_trusts_cycle_counter() && clock_cycles();
}

uint64_t clock_kernel_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

uint64_t clock_set(thread_clock *clock) {
    if (!trusted)
        return clock_kernel_ns();
    uint64_t before = clock_cycles(), now = clock_kernel_ns(), took = clock_cycles() - before;
    uint64_t cycles = before + took / 2, passed = cycles - clock->cycles;
    if (took > CLEAN_READING_CYCLES || passed < SETTING_CYCLES)
        return now;
    if (clock->ns) {
        clock->scale = (uint64_t)(0x1p32 * (double)(now - clock->ns) / (double)passed);
        clock->valid = SETTING_CYCLES;
    }
    clock->cycles = cycles;
    clock->ns = now;
    return now;
}
