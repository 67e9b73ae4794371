#include "rows.h"

#include <stdlib.h>
#include <string.h>

#include "paths.h"

enum { CACHE_LINE = 64, MAX_GUESTS = 256 };

typedef struct {
    uint32_t path, thread_id;
    uint64_t values[];
} row_record;

/* The rows of a thread whose events are recorded by another thread. */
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
    /* Use whole cache lines, so that the rows of two threads never share one. */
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

uint64_t *row_of_thread(tool *owner, pyroctx_thread *thread, uint32_t path) {
    return row_in(owner, &thread->tools[owner->slot], &thread->row_id, path);
}

void *pyroctx_row(pyroctx_tool *public, pyroctx_thread *thread, uint32_t path) {
    return row_of_thread((tool *)public, thread, path);
}

/* After MAX_GUESTS threads, the rest share thread id 0, so that memory stays bounded. */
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
    histograms_forget(file);
    for (struct guest *next; file->guests; file->guests = next) {
        next = file->guests->next;
        free(file->guests->state.rows);
        free(file->guests);
    }
}
