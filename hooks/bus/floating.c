#include "floating.h"

#include <stdlib.h>
#include <string.h>

#include "spans.h"
#include "system.h"

/* The table holds 262,144 spans with consecutive keys. This limits the memory that leaked ranges
 * take. */
enum { BUCKETS = 1 << 12, BUCKET_ROOM = 64, MAX_SPARES = 64 };

typedef struct {
    spinlock lock;
    _Atomic uint32_t count;
    floater *head;
} bucket;

static bucket buckets[BUCKETS];
static _Atomic bool ever_used;
static _Atomic uint64_t last_key;

static bucket *bucket_of(uint64_t key) {
    /* Neighbouring keys go to different cache lines. */
    return &buckets[key * 5 % BUCKETS];
}

uint64_t floating_new_key(void) {
    return REGION_KEY | atomic_fetch_add_explicit(&last_key, 1, memory_order_relaxed);
}

floater *floating_reserve(pyroctx_thread *thread, uint64_t key) {
    floater *made = NULL;
    if (PEEK(bucket_of(key)->count) < BUCKET_ROOM) {
        if ((made = thread->spare)) {
            thread->spare = made->next;
            thread->spare_count--;
        } else {
            made = malloc(sizeof *made);
        }
    }
    if (!made) {
        pyroctx_bus_fault(FAULT_DROPPED, ALL_TOOLS);
        return NULL;
    }
    if (!PEEK(ever_used))
        ever_used = true;
    made->key = key;
    made->context_version = thread->context_version;
    made->suspended = false;
    made->span.idle_ns = made->span.idle_since = 0;
    return made;
}

void floating_insert(floater *made) {
    bucket *home = bucket_of(made->key);
    spin_lock(&home->lock);
    made->next = home->head;
    home->head = made;
    POKE(home->count, PEEK(home->count) + 1);
    spin_unlock(&home->lock);
}

static floater **find(bucket *home, uint64_t key) {
    floater **link = &home->head;
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    return link;
}

bool floating_is_open(uint64_t key) {
    bucket *home = bucket_of(key);
    spin_lock(&home->lock);
    bool found = *find(home, key);
    spin_unlock(&home->lock);
    return found;
}

static inline void set_clock(uint64_t key, uint64_t now, bool runs) {
    bucket *home = bucket_of(key);
    spin_lock(&home->lock);
    for (floater *each = home->head; each; each = each->next) {
        span *open = &each->span;
        each->suspended |= each->key == key;
        if (each->key != key || runs == !open->idle_since)
            continue;
        if (runs && now > open->idle_since)
            open->idle_ns += now - open->idle_since;
        open->idle_since = runs ? 0 : now;
    }
    spin_unlock(&home->lock);
}

void floating_suspend(uint64_t key, uint64_t now, bool stops_clock) {
    set_clock(key, now, !stops_clock);
}

void floating_start_clock(uint64_t key, uint64_t now) {
    set_clock(key, now, true);
}

toolset floating_tools(uint64_t key) {
    bucket *home = bucket_of(key);
    spin_lock(&home->lock);
    const floater *found = *find(home, key);
    toolset tools = found ? found->span.tools : 0;
    spin_unlock(&home->lock);
    return tools;
}

floater *floating_remove(uint64_t key) {
    bucket *home = bucket_of(key);
    spin_lock(&home->lock);
    floater **link = find(home, key), *found = *link;
    if (found) {
        *link = found->next;
        POKE(home->count, PEEK(home->count) - 1);
    }
    spin_unlock(&home->lock);
    return found;
}

bool floating_end(pyroctx_thread *thread, uint64_t key, unsigned flags) {
    floater *found = floating_remove(key);
    if (!found)
        return false;
    if (!found->suspended && found->context_version == thread->context_version &&
        found->span.event.thread_id == thread->id && !(flags & PYROCTX_UNCLOSED))
        flags |= PYROCTX_UNINTERRUPTED;
    deliver_end(thread, ACQUIRE(current_table), &found->span, clock_read(&thread->clock), flags);
    event_drop(&found->span.event);
    if (thread->spare_count < MAX_SPARES) {
        found->next = thread->spare;
        thread->spare = found;
        thread->spare_count++;
    } else {
        free(found);
    }
    return true;
}

bool pyroctx_bus_end_floating(pyroctx_thread *thread, uint64_t key, unsigned flags) {
    if (!PEEK(ever_used) || !PEEK(bucket_of(key)->count))
        return false;
    if (UNLIKELY(PEEK(thread->busy))) {
        /* The garbage collector can finish a generator in the middle of a Python hook. */
        bool found = floating_is_open(key);
        if (found && thread->late_count < MAX_LATE)
            thread->late[thread->late_count++] = key;
        return found;
    }
    thread_enter(thread);
    bool found = floating_end(thread, key, flags);
    thread_leave(thread);
    return found;
}

void pyroctx_bus_end_late(pyroctx_thread *thread) {
    for (int i = 0; i < thread->late_count; i++)
        floating_end(thread, thread->late[i], 0);
    thread->late_count = 0;
}

void floating_visit(void (*visit)(span *open, void *context), void *context) {
    for (bucket *home = buckets; ever_used && home < buckets + BUCKETS; home++) {
        if (!PEEK(home->count))
            continue;
        spin_lock(&home->lock);
        for (floater **link = &home->head, *open; (open = *link);) {
            visit(&open->span, context);
            if (open->span.tools) {
                link = &open->next;
                continue;
            }
            *link = open->next;
            POKE(home->count, PEEK(home->count) - 1);
            event_drop(&open->span.event);
            free(open);
        }
        spin_unlock(&home->lock);
    }
}

void floating_free_spares(pyroctx_thread *thread) {
    for (floater *next; thread->spare; thread->spare = next) {
        next = thread->spare->next;
        free(thread->spare);
    }
    thread->spare_count = 0;
}

void floating_forked(void) {
    if (ever_used)
        memset(buckets, 0, sizeof buckets);
}
