/* A ledger covers one memory space, or all together. It has an account for each path, which says
 * what the path holds, and its peak. A single space's ledger also counts the blocks of each name.
 * The memory tool owns its ledgers, and calls with its lock held unless a comment says otherwise.
 * The records lie in the tool's file, so they outlive a SIGKILL. docs/formats.md describes them. */
#ifndef PYROCTX_MEMORY_LEDGER_H
#define PYROCTX_MEMORY_LEDGER_H

#include <stdatomic.h>

#include "pyroctx.h"

#define UNLIKELY(x) __builtin_expect(!!(x), 0)
#define PEEK(x) atomic_load_explicit(&(x), memory_order_relaxed)
#define POKE(x, value) atomic_store_explicit(&(x), value, memory_order_relaxed)

enum {
    TIMELINE_RECORD = PYROCTX_OWN_RECORD,
    LEDGER_RECORD,
    ACCOUNT_RECORD,
    NAME_RECORD,
    FAILURE_RECORD,
};
enum { PATHS = 1 << 18 }; /* more than the bus hands out */

typedef struct {
    uint32_t number, space; /* `space` is a label id, or 0 for several */
    uint64_t held, peak, peak_ns;
    uint32_t peak_path;
} ledger_totals;

typedef struct {
    uint32_t ledger : 8, parent : 24;
    uint32_t path;
    uint64_t allocated, allocations, held; /* of this path alone, without its children */
    /* Saved lazily, so that a new peak need not visit every account: an account saves what it held
     * at the peak just before its next change. */
    uint64_t held_at_peak, saved_for_peak;
    _Atomic int64_t since_entry; /* bytes gained since the path was entered, children included */
    int64_t peak;
} account;

/* The live blocks of one name in one space. It saves its figures for a peak as an account does. */
typedef struct {
    uint32_t space, name; /* label ids */
    uint64_t held, blocks, held_at_peak, blocks_at_peak, saved_for_peak;
} name_account;

typedef struct {
    ledger_totals *totals;
    name_account **names; /* by label id */
    uint32_t name_capacity;
    uint32_t path_limit; /* every account's path is below this */
    account *_Atomic accounts[PATHS];
} ledger;

/* These three return null when out of memory. A new ledger starts as a copy of `model`, if given,
 * and takes over its names. */
ledger *ledger_create(pyroctx_tool *tool, uint32_t number, uint32_t space, ledger *model);
account *ledger_add_account(pyroctx_tool *tool, ledger *book, uint32_t path);
name_account *ledger_add_name(pyroctx_tool *tool, ledger *book, uint32_t name);
void ledger_destroy(ledger *book);

/* Needs no lock. Null if nothing was allocated or freed under the path yet. */
static inline account *ledger_find(ledger *book, uint32_t path) {
    return atomic_load_explicit(&book->accounts[path], memory_order_acquire);
}

static inline account *ledger_account(pyroctx_tool *tool, ledger *book, uint32_t path) {
    account *found = ledger_find(book, path);
    return UNLIKELY(!found) ? ledger_add_account(tool, book, path) : found;
}

/* Null for an outermost path. The root is not a parent: it holds what is outside all regions. */
static inline account *ledger_parent(ledger *book, const account *child) {
    return child->parent ? PEEK(book->accounts[child->parent]) : NULL;
}

static inline void ledger_hold(ledger_totals *totals, account *owner, uint64_t change) {
    if (UNLIKELY(owner->saved_for_peak != totals->peak)) {
        owner->held_at_peak = owner->held;
        atomic_signal_fence(memory_order_release); /* a kill may come between any two stores */
        owner->saved_for_peak = totals->peak;
        atomic_signal_fence(memory_order_release);
    }
    owner->held += change;
    totals->held += change;
}

/* Call it before the ledger's peak rises. `blocks` is 1 for an allocation, and -1 for a free. */
static inline void ledger_count_name(pyroctx_tool *tool, ledger *book, const pyroctx_event *event,
                                     int64_t blocks) {
    if (!book->totals->space)
        return;
    uint32_t id = event->name->id;
    name_account *named = id < book->name_capacity ? book->names[id] : NULL;
    if (UNLIKELY(!named) && (blocks < 0 || !(named = ledger_add_name(tool, book, id))))
        return;
    if (UNLIKELY(named->saved_for_peak != book->totals->peak)) {
        named->held_at_peak = named->held;
        named->blocks_at_peak = named->blocks;
        atomic_signal_fence(memory_order_release);
        named->saved_for_peak = book->totals->peak;
        atomic_signal_fence(memory_order_release);
    }
    named->held += (uint64_t)blocks * event->nbytes;
    named->blocks += (uint64_t)blocks;
}

static inline int64_t account_move(account *each, uint64_t change) {
    int64_t since_entry = (int64_t)((uint64_t)PEEK(each->since_entry) + change);
    POKE(each->since_entry, since_entry);
    return since_entry;
}

/* Counts an allocation. Returns the account of the event's path if `since_entry` passed the peak
 * there or in an ancestor, and otherwise null. */
static inline account *ledger_allocate(pyroctx_tool *tool, ledger *book,
                                       const pyroctx_event *event) {
    account *owner = ledger_account(tool, book, event->path);
    if (UNLIKELY(!owner))
        return NULL;
    ledger_totals *totals = book->totals;
    uint64_t nbytes = event->nbytes;
    owner->allocated += nbytes;
    owner->allocations++;
    ledger_hold(totals, owner, nbytes);
    ledger_count_name(tool, book, event, 1);
    if (totals->held > totals->peak) {
        totals->peak = totals->held;
        totals->peak_ns = pyroctx_now();
        totals->peak_path = event->path;
    }
    bool passed = false;
    for (account *each = owner; each; each = ledger_parent(book, each))
        passed |= account_move(each, nbytes) > each->peak;
    return passed ? owner : NULL;
}

/* Counts a free. Lowers `since_entry` once in the allocating path, the freeing path and each of
 * their ancestors. */
static inline void ledger_free(pyroctx_tool *tool, ledger *book, const pyroctx_event *event) {
    account *owner = ledger_find(book, event->path);
    uint64_t nbytes = event->nbytes;
    if (UNLIKELY(!owner || owner->held < nbytes))
        return; /* there was no memory to record its allocation */
    ledger_hold(book->totals, owner, -nbytes);
    ledger_count_name(tool, book, event, -1);
    account *freer = NULL;
    if (event->parent != event->path && event->parent != PYROCTX_ROOT)
        freer = ledger_account(tool, book, event->parent);
    /* A path's id is above its parent's, so stepping the greater id finds the common ancestor. */
    while (freer && freer != owner) {
        account **inner = owner && owner->path > freer->path ? &owner : &freer;
        account_move(*inner, -nbytes);
        *inner = ledger_parent(book, *inner);
    }
    for (; owner; owner = ledger_parent(book, owner))
        account_move(owner, -nbytes);
}

#endif
