/* The histograms in a tool's file. An octave is the range of values from 2^n up to 2^(n+1).
 *
 * Most octaves hold only a few outliers. So an octave starts in a narrow entry, which covers four
 * octaves with one byte for each bucket. Once one of its bytes is full, the octave gets an entry of
 * its own. */
#include <stdlib.h>

#include "rows.h"

enum { BUCKETS = 16, ZEROS = 64, OCTAVES, NARROW_OCTAVES = 4 };
enum { MOST_ENTRIES = 25 }; /* in a record; eight records fit in a file's smallest chunk */

typedef struct {
    uint32_t path, thread_id;
    uint16_t column, octave;
    uint32_t is_narrow;
    union {
        uint32_t counts[BUCKETS];
        uint8_t narrow_counts[NARROW_OCTAVES][BUCKETS];
    };
} entry;

/* Entries share a record, because a reader's time grows with the number of records. */
typedef struct {
    _Atomic uint32_t filled;
    uint32_t unused;
    entry entries[MOST_ENTRIES];
} entries_record;

/* The index of the entries for one histogram column of one row. The row's field points here. */
struct histogram {
    entry **own; /* by octave; null until some octave has an entry of its own */
    entry *narrow[OCTAVES / NARROW_OCTAVES + 1];
    struct histogram *next;
    entries_record *newest; /* the file's newest record; current only in the list's head */
};

/* These two need a value of at least 1. */
static inline unsigned octave_of(uint64_t value) {
    return 63u ^ (unsigned)__builtin_clzll(value);
}

/* Returns the value's bucket within its octave: 16 * log2(value), rounded down, modulo 16. */
static inline unsigned bucket_of(uint64_t value) {
    /* 2^(63 + (i + 1)/16), rounded down. */
    static const uint64_t LAST[BUCKETS] = {
        0x85AAC367CC487B14, 0x8B95C1E3EA8BD6E6, 0x91C3D373AB11C336, 0x9837F0518DB8A96F,
        0x9EF5326091A111AD, 0xA5FED6A9B15138EA, 0xAD583EEA42A14AC6, 0xB504F333F9DE6484,
        0xBD08A39F580C36BE, 0xC5672A115506DADD, 0xCE248C151F8480E3, 0xD744FCCAD69D6AF4,
        0xE0CCDEEC2A94E111, 0xEAC0C6E7DD24392E, 0xF5257D152486CC2C, UINT64_MAX};
    uint64_t scaled = value << (63 - octave_of(value));
    /* Start from a linear estimate, which is at most two too low. A loop here would cause
     * mispredicted branches. */
    unsigned bucket = scaled >> 59 & (BUCKETS - 1);
    bucket += scaled > LAST[bucket];
    return bucket + (scaled > LAST[bucket]);
}

typedef struct {
    uint8_t octave, bucket;
} bin;

/* The bins of small values are looked up, since computing a bin matters only next to a very short
 * call. */
static bin small_bins[256];

__attribute__((constructor(101))) static void fill_small_bins(void) {
    for (uint64_t value = 1; value < sizeof small_bins / sizeof *small_bins; value++)
        small_bins[value] = (bin){(uint8_t)octave_of(value), (uint8_t)bucket_of(value)};
}

static inline bin bin_of(uint64_t value) {
    if (value < sizeof small_bins / sizeof *small_bins)
        return small_bins[value];
    return (bin){(uint8_t)octave_of(value), (uint8_t)bucket_of(value)};
}

/* Call this and `append` with the lock held. Both return null when out of memory. */
static struct histogram *index_of(struct file *file, uint64_t *row, uint32_t column) {
    uint64_t *field = &row[file->columns.each[column].word];
    struct histogram *index = (struct histogram *)(uintptr_t)*field;
    if (!index && (index = calloc(1, sizeof *index))) {
        index->next = file->histograms;
        index->newest = index->next ? index->next->newest : NULL;
        file->histograms = index;
        *field = (uintptr_t)index;
    }
    return index;
}

static entry *append(struct file *file, entry with) {
    entries_record **into = &file->histograms->newest;
    if ((!*into || PEEK((*into)->filled) == MOST_ENTRIES) &&
        !(*into = file_reserve(file, RECORD_HISTOGRAMS, sizeof **into, 8)))
        return NULL;
    uint32_t at = PEEK((*into)->filled);
    (*into)->entries[at] = with;
    PUBLISH((*into)->filled, at + 1);
    return &(*into)->entries[at];
}

NOINLINE void observe_in_new_entry(tool *owner, uint64_t *row, uint32_t column, unsigned octave,
                                   unsigned bucket, bool is_narrow) {
    entry first = {.path = row_ids(row)[0],
                   .thread_id = row_ids(row)[1],
                   .column = (uint16_t)column,
                   .octave = (uint16_t)(is_narrow ? octave - octave % NARROW_OCTAVES : octave),
                   .is_narrow = is_narrow};
    if (is_narrow)
        first.narrow_counts[octave % NARROW_OCTAVES][bucket] = 1;
    else
        first.counts[bucket] = 1;
    struct file *file = file_lock(owner);
    if (!file)
        return;
    struct histogram *index = index_of(file, row, column);
    if (index && is_narrow)
        index->narrow[octave / NARROW_OCTAVES] = append(file, first);
    else if (index && (index->own || (index->own = calloc(OCTAVES, sizeof *index->own))))
        index->own[octave] = append(file, first);
    file_unlock(file);
}

/* When a counter is full, counting continues in a new entry. Readers add the entries up. */
void pyroctx_bus_observe(tool *owner, uint64_t *row, uint32_t column, uint64_t value) {
    unsigned octave = value ? octave_of(value) : ZEROS;
    unsigned bucket = value ? bucket_of(value) : 0;
    const struct histogram *index = (void *)(uintptr_t)row[owner->file->columns.each[column].word];
    entry *own = index && index->own ? index->own[octave] : NULL;
    if (LIKELY(own && own->counts[bucket] < UINT32_MAX)) {
        own->counts[bucket]++;
        return;
    }
    entry *narrow = index && !own ? index->narrow[octave / NARROW_OCTAVES] : NULL;
    if (narrow && narrow->narrow_counts[octave % NARROW_OCTAVES][bucket] < UINT8_MAX)
        narrow->narrow_counts[octave % NARROW_OCTAVES][bucket]++;
    else
        observe_in_new_entry(owner, row, column, octave, bucket, !own && !narrow);
}

NOINLINE void observe_slowly(tool *owner, pyroctx_thread *thread, uint32_t path, uint32_t column,
                             uint64_t value) {
    const columns *all = pyroctx_bus_columns(owner);
    uint64_t *row;
    if (all && column < all->count && all->each[column].rule == RULE_HISTOGRAM &&
        (row = row_of_thread(owner, thread, path)))
        pyroctx_bus_observe(owner, row, column, value);
}

/* On a busy path, nearly every value's octave has an entry of its own. That case makes no calls. */
void pyroctx_observe(pyroctx_tool *public, pyroctx_thread *thread, uint32_t path, uint32_t column,
                     uint64_t value) {
    tool *owner = (tool *)public;
    tool_state *state = &thread->tools[owner->slot];
    const uint64_t *row = LIKELY(path < state->row_count) ? row_slot_of(state, path)->values : NULL;
    if (LIKELY(row && value && column < MAX_COLUMNS)) {
        const struct column *which = &owner->file->columns.each[column];
        const struct histogram *index = (void *)(uintptr_t)row[which->word];
        bin into = bin_of(value);
        entry *own;
        if (LIKELY(which->rule == RULE_HISTOGRAM && index && index->own &&
                   (own = index->own[into.octave]) && own->counts[into.bucket] < UINT32_MAX)) {
            own->counts[into.bucket]++;
            return;
        }
    }
    observe_slowly(owner, thread, path, column, value);
}

void histograms_forget(struct file *file) {
    for (struct histogram *next; file->histograms; file->histograms = next) {
        next = file->histograms->next;
        free(file->histograms->own);
        free(file->histograms);
    }
}
