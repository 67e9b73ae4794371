/* Helpers for all parts of the sampler. They keep no state, and any thread may call them. */
#ifndef HOTSPOTS_COMMON_H
#define HOTSPOTS_COMMON_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "pyroctx.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define RELAXED(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define ACQUIRE(variable) atomic_load_explicit(&(variable), memory_order_acquire)
#define RELEASE(variable, value) atomic_store_explicit(&(variable), value, memory_order_release)

enum { SECOND = 1000000000 };

/* Returns 0 if the clock cannot be read, such as the CPU clock of a thread that has ended. */
static inline uint64_t read_clock(clockid_t clock) {
    struct timespec now;
    return clock_gettime(clock, &now) ? 0 : (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

/* The CPU time of a thread of this process. This is the clock that pthread_getcpuclockid makes. */
static inline uint64_t cpu_time_of(uint32_t thread_id) {
    return read_clock((clockid_t)(~thread_id << 3 | 6));
}

static inline uint32_t own_thread_id(void) {
    return (uint32_t)syscall(SYS_gettid);
}

/* Joins the thread, then waits until the kernel has removed it, which takes a moment longer. */
static inline void join_wholly(pthread_t thread, const uint32_t *thread_id) {
    pthread_join(thread, NULL);
    for (int i = 0; i < 10000 && cpu_time_of(*thread_id); i++)
        nanosleep(&(struct timespec){.tv_nsec = 10000}, NULL);
}

static inline uint32_t hash_of(uint64_t value) {
    return (uint32_t)((value ^ value >> 29) * 0x9E3779B97F4A7C15u >> 32);
}

#endif
