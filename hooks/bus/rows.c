#include "rows.h"

#include <stdlib.h>
#include <string.h>

#include "paths.h"

enum { CACHE_LINE = 64, MAX_GUESTS = 256 };
enum { BUCKETS = 16, ZEROS = 64, OCTAVES }; /* an octave is the values from 2^n up to 2^(n+1) */

typedef struct {
    uint32_t path, thread_id;
    uint64_t values[];
} row_record;

typedef struct {
    uint32_t path, thread_id;
    uint16_t column, octave;
    uint32_t unused;
    uint32_t counts[BUCKETS];
} octave_record;

/* Finds the records of one histogram column of one row. That row's field points here. */
struct histogram {
    struct histogram *next;
    uint32_t *counts[OCTAVES];
};

/* The rows of a thread that does not write them itself. */
struct guest {
    struct guest *next;
    uint32_t thread_id;
    tool_state state;
};

__attribute__((noinline)) static void *add_row(tool *owner, tool_state *state, uint32_t thread_id,
                                               uint32_t path) {
    if (path >= MAX_PATHS)
        return NULL;
    if (path >= state->row_count) {
        uint32_t count = 2 * path + 32;
        row_slot *larger = realloc(state->rows, count * sizeof *larger);
        if (!larger)
            return NULL;
        memset(larger + state->row_count, 0, (count - state->row_count) * sizeof *larger);
        state->rows = (void **)larger;
        state->row_count = count;
    }
    struct file *file = file_lock(owner);
    if (!file)
        return NULL;
    file_write_path(owner, path);
    /* Whole cache lines, so that the rows of two threads share none. */
    size_t size = sizeof(row_record) + file->columns.words * sizeof(uint64_t);
    row_record *made = file_reserve(file, RECORD_ROW, size, CACHE_LINE);
    if (made) {
        *made = (row_record){path, thread_id};
        row_slot_of(state, path)->values = made->values;
    }
    file_unlock(file);
    return row_slot_of(state, path)->values;
}

static inline void *row_in(tool *owner, tool_state *state, const uint32_t *thread_id,
                           uint32_t path) {
    if (LIKELY(path < state->row_count && row_slot_of(state, path)->values))
        return row_slot_of(state, path)->values;
    return add_row(owner, state, *thread_id, path);
}

void *pyroctx_row(pyroctx_tool *public, pyroctx_thread *thread, uint32_t path) {
    tool *owner = (tool *)public;
    return row_in(owner, &thread->tools[owner->slot], &thread->row_id, path);
}

/* Later threads share thread 0, so that memory stays bounded. */
static struct guest *guest_of(struct file *file, uint32_t thread_id) {
    int count = 0;
    for (struct guest *each = file->guests; each; each = each->next, count++)
        if (each->thread_id == thread_id || !each->thread_id)
            return each;
    struct guest *made = calloc(1, sizeof *made), **last = &file->guests;
    while (*last)
        last = &(*last)->next;
    if (made)
        made->thread_id = count < MAX_GUESTS ? thread_id : 0;
    return *last = made;
}

uint64_t *pyroctx_bus_row_for(tool *owner, uint32_t thread_id, uint32_t path) {
    struct guest *guest = owner->file ? guest_of(owner->file, thread_id) : NULL;
    return guest ? row_in(owner, &guest->state, &guest->thread_id, path) : NULL;
}

/* The place of a value within its octave: 16 * log2(value), rounded down, modulo 16. */
static inline unsigned bucket_of(uint64_t value) {
    /* 2^(63 + i/16), rounded up. */
    static const uint64_t STARTS[BUCKETS] = {
        0x8000000000000000, 0x85AAC367CC487B15, 0x8B95C1E3EA8BD6E7, 0x91C3D373AB11C337,
        0x9837F0518DB8A970, 0x9EF5326091A111AE, 0xA5FED6A9B15138EB, 0xAD583EEA42A14AC7,
        0xB504F333F9DE6485, 0xBD08A39F580C36BF, 0xC5672A115506DADE, 0xCE248C151F8480E4,
        0xD744FCCAD69D6AF5, 0xE0CCDEEC2A94E112, 0xEAC0C6E7DD24392F, 0xF5257D152486CC2D};
    uint64_t scaled = value << __builtin_clzll(value);
    unsigned bucket = scaled >> 59 & (BUCKETS - 1); /* a straight line, which is never too high */
    while (bucket + 1 < BUCKETS && scaled >= STARTS[bucket + 1])
        bucket++;
    return bucket;
}

__attribute__((noinline)) static uint32_t *add_octave(tool *owner, uint64_t *row, uint32_t column,
                                                      unsigned octave) {
    struct file *file = file_lock(owner);
    if (!file)
        return NULL;
    uint64_t *field = &row[file->columns.each[column].word];
    struct histogram *index = (struct histogram *)(uintptr_t)*field;
    if (!index && (index = calloc(1, sizeof *index))) {
        index->next = file->histograms;
        file->histograms = index;
        *field = (uintptr_t)index;
    }
    octave_record *made = index ? file_reserve(file, RECORD_HISTOGRAM, sizeof *made, 8) : NULL;
    if (made) {
        *made = (octave_record){.path = row_ids(row)[0],
                                .thread_id = row_ids(row)[1],
                                .column = (uint16_t)column,
                                .octave = (uint16_t)octave};
        index->counts[octave] = made->counts;
    }
    file_unlock(file);
    return made ? made->counts : NULL;
}

void pyroctx_bus_observe(tool *owner, uint64_t *row, uint32_t column, uint64_t value) {
    unsigned octave = value ? 63u - (unsigned)__builtin_clzll(value) : ZEROS;
    unsigned bucket = value ? bucket_of(value) : 0;
    const struct histogram *index = (void *)(uintptr_t)row[owner->file->columns.each[column].word];
    uint32_t *counts = index ? index->counts[octave] : NULL;
    /* A full count goes on in a new record, and readers add them up. */
    if (LIKELY(counts && counts[bucket] < UINT32_MAX) ||
        (counts = add_octave(owner, row, column, octave)))
        counts[bucket]++;
}

void pyroctx_observe(pyroctx_tool *public, pyroctx_thread *thread, uint32_t path, uint32_t column,
                     uint64_t value) {
    const columns *all = pyroctx_bus_columns((tool *)public);
    uint64_t *row;
    if (all && column < all->count && all->each[column].rule == RULE_HISTOGRAM &&
        (row = pyroctx_row(public, thread, path)))
        pyroctx_bus_observe((tool *)public, row, column, value);
}

const columns *pyroctx_bus_columns(const tool *owner) {
    return owner->file ? &owner->file->columns : NULL;
}

int pyroctx_bus_path_names(const tool *owner, uint32_t path,
                           const pyroctx_label *names[MAX_DEPTH]) {
    int first = MAX_DEPTH;
    for (; path != PYROCTX_ROOT; path = path_nodes[path].parent)
        if (!file_hides_path(owner, path))
            names[--first] = pyroctx_label_of(path_nodes[path].label);
    memmove(names, names + first, (size_t)(MAX_DEPTH - first) * sizeof *names);
    return MAX_DEPTH - first;
}

void rows_forget(struct file *file) {
    sums_forget(file);
    for (struct guest *next; file->guests; file->guests = next) {
        next = file->guests->next;
        free(file->guests->state.rows);
        free(file->guests);
    }
    for (struct histogram *next; file->histograms; file->histograms = next) {
        next = file->histograms->next;
        free(file->histograms);
    }
}
