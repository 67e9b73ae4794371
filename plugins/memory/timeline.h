/* Tracked and resident memory over time, in a record of fixed size: when its slots are used up,
 * each pair of them becomes one. The memory tool owns it, and calls with its lock held. */
#ifndef PYROCTX_MEMORY_TIMELINE_H
#define PYROCTX_MEMORY_TIMELINE_H

#include "resident.h"

enum { TIMELINE_SLOTS = 256 };

typedef struct {
    uint64_t tracked, resident; /* the most of each during the slot */
} timeline_slot;

typedef struct {
    uint64_t start_ns, slot_ns, last_slot;
    uint64_t resident, resident_peak; /* the newest reading */
    timeline_slot slots[TIMELINE_SLOTS];
    uint64_t read_ns;         /* when that reading was taken; 0 before the first */
    _Atomic uint64_t watched; /* 1 while a watcher keeps it recent */
} timeline;

/* Brings a zeroed or running timeline up to `now_ns`. `tracked` has been the level since the last
 * event. `fresh` is null, or a new reading. Returns when to call again. */
uint64_t timeline_advance(timeline *line, uint64_t now_ns, uint64_t tracked, const resident *fresh);

static inline void timeline_raise(timeline *line, uint64_t tracked) {
    timeline_slot *slot = &line->slots[line->last_slot];
    if (tracked > slot->tracked)
        slot->tracked = tracked;
}

#endif
