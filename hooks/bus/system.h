/* The bus's Linux-specific system calls. Any thread may call these functions. */
#ifndef PYROCTX_SYSTEM_H
#define PYROCTX_SYSTEM_H

#include "bus.h"

uint32_t system_thread_id(void);
bool system_has_thread(uint32_t id);
/* Whether the caller is the only thread that has not ended. Also true if that cannot be
 * determined. */
bool system_is_last_thread(void);
/* Sleeps while `word` has this value, until system_wake or for at most `most_ns`. It may return
 * early. */
void system_wait(_Atomic uint32_t *word, uint32_t value, uint64_t most_ns);
void system_wake(_Atomic uint32_t *word);
bool system_trusts_cycle_counter(void);

/* system_barrier runs a memory barrier on every thread of the process, so that the other threads
 * need no barrier of their own. */
bool system_has_barrier(void);
void system_barrier(void);

/* Reserves disk space first, so that a full disk is an error here and not a SIGBUS later.
 * Returns null and sets errno on failure. Keeps no descriptor open. */
void *system_map_file(const char *path, bool create, uint64_t offset, size_t size);
void *system_map_memory(size_t size);
void system_evict(void *start, size_t size);

/* Returns zeroed memory that forked children share, or null on failure. Other processes of this
 * user can find it by `id`. It needs no file or descriptor, and is freed when its last user
 * exits. */
void *system_share_memory(size_t size, int *id);
/* Attaches that memory. Returns null unless it has this size, starts with `first_word`, and was
 * created by a process that is visible in our pid namespace. */
void *system_find_memory(int id, size_t size, uint64_t first_word);

/* A lock for a few instructions of work that is almost never contended. */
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
