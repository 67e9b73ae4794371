/* Tracked and resident memory over time, in a record of fixed size. When the slots run out,
 * neighbouring slots are merged in pairs. The memory tool owns it, and calls with its lock held. */
#ifndef PYROCTX_MEMORY_TIMELINE_H
#define PYROCTX_MEMORY_TIMELINE_H

#include "resident.h"

enum { TIMELINE_SLOTS = 256 };

typedef struct {
    uint64_t tracked, resident; /* the maximum of each during the slot */
} timeline_slot;

typedef struct {
    uint64_t start_ns, slot_ns, last_slot;
    uint64_t resident, resident_peak; /* the newest reading */
    timeline_slot slots[TIMELINE_SLOTS];
    uint64_t read_ns;         /* when that reading was taken; 0 before the first */
    _Atomic uint64_t watched; /* 1 while a watcher supplies readings */
} timeline;

/* Advances a zeroed or running timeline to `now_ns`. `tracked` is the bytes held since the last
 * event. `fresh` is null, or a new reading. Returns the time at which to call again. */
uint64_t timeline_advance(timeline *line, uint64_t now_ns, uint64_t tracked, const resident *fresh);

static inline void timeline_raise(timeline *line, uint64_t tracked) {
    timeline_slot *slot = &line->slots[line->last_slot];
    if (tracked > slot->tracked)
        slot->tracked = tracked;
}

#endif
