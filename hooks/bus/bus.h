/* Definitions that the bus's modules and the Python extension share. This header is private, and
 * may change in any version.
 *
 * docs/architecture.md has a glossary. threads.h explains "inside the gate", stack.h explains
 * frames and levels, and floating.h explains floating spans. */
#ifndef PYROCTX_BUS_H
#define PYROCTX_BUS_H

#include <pthread.h>
#include <stdatomic.h>

#include "pyroctx.h"

#define LIKELY(x) __builtin_expect(!!(x), 1)
#define UNLIKELY(x) __builtin_expect(!!(x), 0)
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#define PEEK(x) atomic_load_explicit(&(x), memory_order_relaxed)
#define POKE(x, value) atomic_store_explicit(&(x), value, memory_order_relaxed)
#define ACQUIRE(x) atomic_load_explicit(&(x), memory_order_acquire)
#define PUBLISH(x, value) atomic_store_explicit(&(x), value, memory_order_release)

/* docs/limits.md states these. */
enum {
    MAX_TOOLS = 16,
    MAX_LABELS = 440000, /* labels.c divides these into quotas */
    MAX_PATHS = 200000,
    NEW_PATHS = 50000, /* each start of tools allows this many more, up to MAX_PATHS */
    MAX_DEPTH = 512,
    MAX_FRAMES = 4096,
};

/* What the bus repaired or lost. Files store the counts in this order. */
typedef enum {
    FAULT_EXTRA_END,
    FAULT_UNCLOSED,
    FAULT_OVERFLOW,
    FAULT_UNKNOWN_FREE,
    FAULT_DROPPED,
    FAULT_BAD_AMOUNT,
    FAULT_COUNT
} fault;

_Static_assert(PYROCTX_KINDS <= 32, "a set of kinds has 32 bits");

/* One bit for each attached tool. */
typedef uint32_t toolset;
_Static_assert(MAX_TOOLS <= 16, "frames and blocks keep a toolset in 16 bits");
#define ALL_TOOLS ((toolset)((1u << MAX_TOOLS) - 1))

/* Most events go to one tool, which can be called without a loop over the calling order. */
static inline bool is_one_tool(toolset tools) {
    return tools && !(tools & (tools - 1));
}

/* Whether a count's amount is not NaN, and is small enough that no sum reaches infinity. */
static inline bool amount_is_sound(double amount) {
    return __builtin_fabs(amount) <= 1e100;
}

static inline bool amount_is_whole(double amount) {
    return __builtin_fabs(amount) < 0x1p63 && (double)(int64_t)amount == amount;
}

static inline uint64_t mix(uint64_t value) {
    value *= 0x9E3779B97F4A7C15u;
    return value ^ (value >> 32);
}

#endif
