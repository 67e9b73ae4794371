/* Stores the trace's records. docs/formats.md describes the file.
 *
 * Finished events fill a ring of blocks, which grows up to the cap and then reuses the oldest. A
 * record that must not be overwritten, such as an open span, is kept in a slot. The bus owns the
 * memory of both. Any thread may call, with its own writer. */
#ifndef PYROCTX_TRACE_STORE_H
#define PYROCTX_TRACE_STORE_H

#include <pthread.h>
#include <stdatomic.h>

#include "pyroctx.h"

/* A record has four bits for its kind. Kinds not listed here keep the bus's numbers. */
enum {
    COUNT = PYROCTX_METADATA, /* this number is free, since the bus itself writes metadata */
    OTHER_SPAN = 14, /* a span whose kind does not fit; its path's definition has the kind */
    DETAIL = 15,     /* continues the record before it */
};
enum { KIND_MASK = 15, FLAGS_SHIFT = 4, NAME_SHIFT = 8, DEVICE_SHIFT = 56 };

typedef struct {
    uint64_t time_ns, value;
    uint32_t track, tag;
} record;

/* A cache line, so that the slots of two threads share none. */
typedef struct slot {
    _Alignas(64) record record;
    struct slot *next_free;
} slot;

typedef struct writer {
    /* Set by the owner while it writes, or by a thread that is taking its idle block away. */
    atomic_bool busy;
    bool listed;
    uint32_t shared_writes, spare_count;
    struct block *block;
    slot *spare;
    struct writer *next;
} writer;

typedef struct {
    int64_t level;
    uint64_t time_ns;
    slot *baseline; /* the space's newest record that the ring has dropped */
} memory_space;

typedef struct {
    pyroctx_tool *tool;
    uint64_t cap;
    _Atomic uint32_t epoch; /* counts the slabs that the ring has entered */

    _Alignas(64) pthread_mutex_t lock; /* guards all below */
    bool closed, full;
    uint64_t size;
    struct summary *summary;
    struct slab *slab; /* the current slab; the slabs form a circular list */
    uint32_t slab_count, next_block;
    writer shared, *writers;
    slot *spare;
    memory_space *spaces; /* by label id */
    uint32_t space_count;
} store;

/* Also in a forked child, which must forget the parent's blocks. */
void store_reset(store *store, pyroctx_tool *tool, uint64_t cap);
void store_close(store *store);

/* Appends one event: a record, or a record and its detail. */
void store_write(store *store, writer *writer, const record *records, uint32_t count);
/* Appends an allocation or a free, whose value becomes the bytes then held in its space. */
void store_write_level(store *store, record change, int64_t nbytes);

/* Keeps a record in a slot until any thread releases the slot. Null when out of memory. */
slot *store_hold(store *store, writer *writer, record open);
void store_release(store *store, writer *writer, slot *held);

#endif
