#include "store.h"

#include <stdlib.h>
#include <string.h>

enum { SUMMARY = PYROCTX_OWN_RECORD, BLOCKS, SLOTS };
enum {
    BLOCK_RECORDS = 127,
    /* A thread gets its own block only after this many writes to the shared one, so that short
     * threads leave no empty blocks behind. */
    SHARED_WRITES = 4 * BLOCK_RECORDS,
    LARGEST_SLAB = 64, /* blocks */
    EVICTED_SLAB = 16, /* smaller ones are not worth the system call and the page faults */
    LARGEST_SLOTS = 256,
    MAX_SPARES = 32,
    LEAST_RESERVE = 24 << 10,
    LARGEST_RESERVE = 5 << 20,
};

typedef struct summary {
    uint64_t cap, dropped;
} summary;

typedef struct block {
    _Atomic uint32_t count;
    _Atomic uint32_t uses;  /* incremented on reuse, so that a live reader can detect it */
    _Atomic uint32_t epoch; /* the store's epoch at the block's last write */
    uint32_t held;
    uint64_t unused;
    record records[BLOCK_RECORDS];
} block;

/* Blocks that share one record of the file. */
typedef struct slab {
    struct slab *next;
    block *blocks;
    uint32_t count;
} slab;

#define PEEK(x) atomic_load_explicit(&(x), memory_order_relaxed)
#define POKE(x, value) atomic_store_explicit(&(x), value, memory_order_relaxed)
#define PUBLISH(x, value) atomic_store_explicit(&(x), value, memory_order_release)

static uint64_t clamp(uint64_t value, uint64_t least, uint64_t most) {
    return value < least ? least : value > most ? most : value;
}

void store_reset(store *store, pyroctx_tool *tool, uint64_t cap) {
    memset(store, 0, sizeof *store);
    store->tool = tool;
    store->cap = cap;
    pthread_mutex_init(&store->lock, NULL);
}

void store_close(store *store) {
    pthread_mutex_lock(&store->lock);
    for (slab *next; store->slab_count; store->slab_count--, store->slab = next) {
        next = store->slab->next;
        free(store->slab);
    }
    free(store->spaces);
    store->closed = true;
    pthread_mutex_unlock(&store->lock);
}

/* The tag is written last, so that a live reader or a killed run never shows half a record. */
static void fill(slot *into, record with) {
    into->record.time_ns = with.time_ns;
    into->record.value = with.value;
    into->record.track = with.track;
    __atomic_store_n(&into->record.tag, with.tag, __ATOMIC_RELEASE);
}

static bool append(const store *store, block *into, const record *records, uint32_t count) {
    uint32_t used = into ? PEEK(into->count) : BLOCK_RECORDS;
    if (used > BLOCK_RECORDS - count)
        return false;
    for (uint32_t i = 0; i < count; i++)
        into->records[used + i] = records[i];
    POKE(into->epoch, PEEK(store->epoch));
    PUBLISH(into->count, used + count);
    return true;
}

/* ---- With the lock held ---- */

static void *extend(store *store, uint32_t type, size_t size) {
    void *made = pyroctx_append(store->tool, type, size);
    store->size += made ? size : 0;
    return made;
}

static slot *take_slot(store *store) {
    if (!store->spare) {
        size_t count = clamp(store->size / 64 / sizeof(slot), 8, LARGEST_SLOTS);
        /* Records are aligned to 8 bytes only. */
        char *start = extend(store, SLOTS, (count + 1) * sizeof(slot) - 8);
        if (!start)
            return NULL;
        store->spare = (slot *)(start + -(uintptr_t)start % sizeof(slot));
        for (size_t i = 1; i < count; i++)
            store->spare[i - 1].next_free = &store->spare[i];
    }
    slot *taken = store->spare;
    store->spare = taken->next_free;
    return taken;
}

static slab *add_slab(store *store) {
    /* Part of the cap is reserved for names, and for the steps in which the bus grows the file. */
    uint64_t budget = store->cap - clamp(store->cap / 4, LEAST_RESERVE, LARGEST_RESERVE);
    uint32_t count = (uint32_t)clamp(store->size / 64 / sizeof(block), 1, LARGEST_SLAB);
    if (store->slab_count > 1 && store->size + count * sizeof(block) > budget)
        return NULL;
    slab *made = malloc(sizeof *made);
    block *blocks = made ? extend(store, BLOCKS, count * sizeof(block)) : NULL;
    if (!blocks) {
        free(made);
        return NULL;
    }
    *made = (slab){store->slab ? store->slab->next : made, blocks, count};
    if (store->slab)
        store->slab->next = made;
    store->slab_count++;
    return made;
}

static bool enter_next_slab(store *store) {
    slab *left = store->slab, *next = store->full ? NULL : add_slab(store);
    if (!left && !next)
        return false;
    if (left && left->count >= EVICTED_SLAB)
        pyroctx_evict(store->tool, left->blocks, left->count * sizeof(block));
    store->full = !next;
    store->slab = next ? next : left->next;
    store->next_block = 0;
    POKE(store->epoch, PEEK(store->epoch) + 1);
    return true;
}

/* Whether the block was written lately. A slow thread may still use a block that it took long
 * ago. */
static bool is_recent(const store *store, const block *used) {
    return PEEK(used->count) && PEEK(store->epoch) - PEEK(used->epoch) <= store->slab_count / 2;
}

/* Takes a block away from a thread that is idle or gone, which would otherwise hold it for good. */
static bool take_back(store *store, block *held) {
    writer *owner = store->shared.block == held ? &store->shared : store->writers;
    while (owner && owner->block != held)
        owner = owner->next;
    if (!owner || atomic_exchange_explicit(&owner->busy, true, memory_order_acquire))
        return false;
    owner->block = NULL;
    owner->shared_writes = 0;
    PUBLISH(owner->busy, false);
    return true;
}

static void keep_baseline(store *store, const record *change) {
    uint32_t id = change->tag >> NAME_SHIFT;
    if (id >= store->space_count)
        return;
    memory_space *space = &store->spaces[id];
    if (!space->baseline && (space->baseline = take_slot(store)))
        fill(space->baseline, *change);
    else if (space->baseline && space->baseline->record.time_ns < change->time_ns)
        fill(space->baseline, *change);
}

static void empty(store *store, block *old) {
    uint32_t count = (uint32_t)clamp(PEEK(old->count), 0, BLOCK_RECORDS), events = 0;
    for (const record *each = old->records; each < old->records + count; each++) {
        uint32_t kind = each->tag & KIND_MASK;
        events += kind != DETAIL;
        if (kind == PYROCTX_ALLOCATE || kind == PYROCTX_DEALLOCATE)
            keep_baseline(store, each);
    }
    POKE(old->count, 0);
    store->summary->dropped += events;
    PUBLISH(old->uses, PEEK(old->uses) + 1);
    atomic_thread_fence(memory_order_release);
}

static block *take_block(store *store) {
    /* After one lap no block is recent, so a second lap fails only if all are being written. */
    for (uint32_t entered = 0; entered <= 2 * store->slab_count;) {
        if (!store->slab || store->next_block == store->slab->count) {
            if (!enter_next_slab(store))
                break;
            entered++;
        }
        block *next = &store->slab->blocks[store->next_block++];
        if (store->full) {
            if (is_recent(store, next) || (next->held && !take_back(store, next)))
                continue;
            empty(store, next);
        }
        next->held = true;
        return next;
    }
    return NULL;
}

static void retire(store *store, block *filled) {
    filled->held = false;
    /* If the ring has moved to another slab, the writer has paged this block back in: evict it. */
    const slab *current = store->slab;
    if (current->count >= EVICTED_SLAB &&
        (uintptr_t)filled - (uintptr_t)current->blocks >= current->count * sizeof(block))
        pyroctx_evict(store->tool, filled, sizeof *filled);
}

static void write_locked(store *store, writer *into, const record *records, uint32_t count) {
    if (append(store, into->block, records, count))
        return;
    if (!store->summary) {
        if (!(store->summary = extend(store, SUMMARY, sizeof(summary))))
            return;
        store->summary->cap = store->cap;
    }
    if (into->block)
        retire(store, into->block);
    into->block = NULL;
    into->block = take_block(store);
    if (!append(store, into->block, records, count))
        store->summary->dropped++;
}

static memory_space *space_of(store *store, uint32_t id) {
    if (id >= store->space_count) {
        uint32_t count = id + 64;
        memory_space *larger = realloc(store->spaces, count * sizeof *larger);
        if (!larger)
            return NULL;
        memset(larger + store->space_count, 0, (count - store->space_count) * sizeof *larger);
        store->spaces = larger;
        store->space_count = count;
    }
    return &store->spaces[id];
}

/* ---- These take the lock when they need it ---- */

__attribute__((noinline)) static void write_slowly(store *store, writer *own, const record *records,
                                                   uint32_t count) {
    pthread_mutex_lock(&store->lock);
    bool has_own_block = own && own->shared_writes == SHARED_WRITES;
    if (own && !has_own_block)
        own->shared_writes++;
    if (has_own_block && !own->listed) {
        own->listed = true;
        own->next = store->writers;
        store->writers = own;
    }
    if (!store->closed)
        write_locked(store, has_own_block ? own : &store->shared, records, count);
    pthread_mutex_unlock(&store->lock);
}

void store_write(store *store, writer *own, const record *records, uint32_t count) {
    if (own && !atomic_exchange_explicit(&own->busy, true, memory_order_acquire)) {
        bool written = append(store, own->block, records, count);
        PUBLISH(own->busy, false);
        if (written)
            return;
    }
    write_slowly(store, own, records, count);
}

void store_write_level(store *store, record change, int64_t nbytes) {
    pthread_mutex_lock(&store->lock);
    memory_space *space = store->closed ? NULL : space_of(store, change.tag >> NAME_SHIFT);
    if (space) {
        /* Threads read the clock before they take the lock, so force the times to increase. */
        space->time_ns = change.time_ns = clamp(change.time_ns, space->time_ns + 1, UINT64_MAX);
        space->level = (int64_t)((uint64_t)space->level + (uint64_t)nbytes);
        change.value = space->level < 0 ? 0 : clamp(space->level, 0, (1ull << DEVICE_SHIFT) - 1);
        write_locked(store, &store->shared, &change, 1);
    }
    pthread_mutex_unlock(&store->lock);
}

slot *store_hold(store *store, writer *own, record open) {
    slot *taken = own ? own->spare : NULL;
    if (taken) {
        own->spare = taken->next_free;
        own->spare_count--;
    } else {
        pthread_mutex_lock(&store->lock);
        taken = take_slot(store);
        pthread_mutex_unlock(&store->lock);
    }
    if (taken)
        fill(taken, open);
    return taken;
}

void store_release(store *store, writer *own, slot *held) {
    __atomic_store_n(&held->record.tag, 0, __ATOMIC_RELEASE);
    if (own && own->spare_count < MAX_SPARES) {
        held->next_free = own->spare;
        own->spare = held;
        own->spare_count++;
        return;
    }
    pthread_mutex_lock(&store->lock);
    held->next_free = store->spare;
    store->spare = held;
    pthread_mutex_unlock(&store->lock);
}
