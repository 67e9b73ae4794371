/* Every Linux-only call of the bus. Any thread may call these. */
#ifndef PYROCTX_SYSTEM_H
#define PYROCTX_SYSTEM_H

#include "bus.h"

uint32_t system_thread_id(void);
bool system_has_thread(uint32_t id);
/* Whether the caller is the only thread that has not ended. True if that cannot be told. */
bool system_is_last_thread(void);
/* Sleeps while `word` has this value, until a wake or for so long. It may return early. */
void system_wait(_Atomic uint32_t *word, uint32_t value, uint64_t most_ns);
void system_wake(_Atomic uint32_t *word);
bool system_trusts_cycle_counter(void);

/* A memory barrier on every thread of the process, so that they need none of their own. */
bool system_has_barrier(void);
void system_barrier(void);

/* Reserves disk space first, so that a full disk is an error here and not a SIGBUS later.
 * Returns null and sets errno on failure. Keeps no descriptor open. */
void *system_map_file(const char *path, bool create, uint64_t offset, size_t size);
void *system_map_memory(size_t size);
void system_evict(void *start, size_t size);

/* Zeroed memory that forked children share, and that other processes of this user can find by `id`.
 * It needs no file and no descriptor, and goes when its last user does. Null on failure. */
void *system_share_memory(size_t size, int *id);
/* Null unless it has this size and starts with `first_word`, and its users' process ids are ours.
 */
void *system_find_memory(int id, size_t size, uint64_t first_word);

/* For a few instructions' worth of work that threads almost never want at once. */
typedef _Atomic bool spinlock;
void system_spin(spinlock *lock);

static inline void spin_lock(spinlock *lock) {
    if (UNLIKELY(atomic_exchange_explicit(lock, true, memory_order_acquire)))
        system_spin(lock);
}

static inline void spin_unlock(spinlock *lock) {
    PUBLISH(*lock, false);
}

#endif
