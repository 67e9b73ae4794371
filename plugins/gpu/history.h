/* A ring of the recent changes of one value, such as a thread's path. Its creator owns it.
 * One thread at a time may write, and never waits. One other thread may read meanwhile. */
#ifndef PYROCTX_GPU_HISTORY_H
#define PYROCTX_GPU_HISTORY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { HISTORY_SIZE = 1 << 18 };
#define FORGOTTEN UINT32_MAX /* in place of a value that has been overwritten */

typedef struct {
    _Atomic uint64_t count; /* of the changes ever made */
    uint64_t last_ns;       /* the writer's copy of the last change */
    uint32_t last_value;
    _Alignas(64) uint64_t hint; /* where the reader last looked */
    _Alignas(64) struct change {
        _Atomic uint64_t time_ns;
        _Atomic uint32_t value;
    } changes[HISTORY_SIZE];
} history;

/* The value is 0 at first. Only the pages in use take memory. Null when out of memory. */
history *history_create(void);
void history_free(history *self);

static inline void history_add(history *self, uint64_t time_ns, uint32_t value) {
    uint64_t count = atomic_load_explicit(&self->count, memory_order_relaxed);
    struct change *made = &self->changes[count % HISTORY_SIZE];
    /* Readers search by time, and a generator's end can lie in the past. */
    self->last_ns = time_ns > self->last_ns ? time_ns : self->last_ns;
    self->last_value = value;
    atomic_store_explicit(&made->time_ns, self->last_ns, memory_order_release);
    atomic_store_explicit(&made->value, value, memory_order_release);
    atomic_store_explicit(&self->count, count + 1, memory_order_release);
}

/* Returns the value at `time_ns`. Lowers `until` to the next change, if that is earlier. */
uint32_t history_at(history *self, uint64_t time_ns, uint64_t *until);
/* Whether the entry for this time will soon be overwritten. */
bool history_is_fading(const history *self, uint64_t time_ns);

#endif
