/* Hash tables that find our record for a Python object by the object's address. Each entry is
 * embedded in its record, which the caller owns. Any thread that may run Python may call these
 * functions. Hold address_lock around address_find, and run no Python meanwhile. In a build with a
 * GIL, that lock does nothing. */
#ifndef PYROCTX_ADDRESSES_H
#define PYROCTX_ADDRESSES_H

#include "extension.h" /* first, as Python.h must be */

#include <sched.h>

typedef struct address_entry {
    const void *address; /* null while it is in no table */
    struct address_entry *next;
} address_entry;

enum { ADDRESS_BUCKETS = 1 << 14 };

typedef struct {
    _Atomic size_t count; /* may be read with no lock */
    address_entry *buckets[ADDRESS_BUCKETS];
#ifdef Py_GIL_DISABLED
    _Atomic bool locks[ADDRESS_BUCKETS];
#endif
} address_table;

#define RECORD_OF(entry, type, member) \
    ((entry) ? (type *)((char *)(entry) - offsetof(type, member)) : NULL)

static inline size_t address_bucket(const void *address) {
    return mix((uintptr_t)address) % ADDRESS_BUCKETS;
}

static inline void address_lock(address_table *table, const void *address) {
#ifdef Py_GIL_DISABLED
    while (atomic_exchange_explicit(&table->locks[address_bucket(address)], true,
                                    memory_order_acquire))
        sched_yield();
#else
    (void)table, (void)address;
#endif
}

static inline void address_unlock(address_table *table, const void *address) {
#ifdef Py_GIL_DISABLED
    PUBLISH(table->locks[address_bucket(address)], false);
#else
    (void)table, (void)address;
#endif
}

/* Returns the newest entry for the address, or null. */
static inline address_entry *address_find(const address_table *table, const void *address) {
    address_entry *entry = table->buckets[address_bucket(address)];
    while (entry && entry->address != address)
        entry = entry->next;
    return entry;
}

/* These three take the lock themselves. */
static inline address_entry *address_lookup(address_table *table, const void *address) {
    address_lock(table, address);
    address_entry *entry = address_find(table, address);
    address_unlock(table, address);
    return entry;
}

static inline void address_add(address_table *table, address_entry *entry, const void *address) {
    address_entry **bucket = &table->buckets[address_bucket(address)];
    address_lock(table, address);
    *entry = (address_entry){address, *bucket};
    *bucket = entry;
    address_unlock(table, address);
    table->count++;
}

static inline void address_remove(address_table *table, address_entry *entry) {
    const void *address = entry->address;
    if (!address)
        return;
    address_lock(table, address);
    address_entry **link = &table->buckets[address_bucket(address)];
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    entry->address = NULL;
    address_unlock(table, address);
    table->count--;
}

#endif
