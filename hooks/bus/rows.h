/* The rows, histograms and counts in a tool's file, which owns them all. Each thread has its own
 * row for each path, so adding to a row takes no lock. */
#ifndef PYROCTX_ROWS_H
#define PYROCTX_ROWS_H

#include "files.h"

/* What a thread keeps for each path, in tool_state.rows. */
typedef struct {
    uint64_t *values;
    struct sum *sums; /* owned by sums.c */
} row_slot;

static inline row_slot *row_slot_of(tool_state *state, uint32_t path) {
    return (row_slot *)state->rows + path;
}

/* Returns the row's path id and thread id, which are stored just before its values. */
static inline const uint32_t *row_ids(const uint64_t *row) {
    return (const uint32_t *)row - 2;
}

/* An internal copy of pyroctx_row, because the compiler does not inline an exported function. */
uint64_t *row_of_thread(tool *owner, pyroctx_thread *thread, uint32_t path);
/* Returns null if the tool has no file. */
PYROCTX_API const columns *pyroctx_bus_columns(const tool *owner);
/* Like pyroctx_row, on behalf of a thread whose event is delivered later or in another process.
 * Callers must exclude each other, from this call until they have written to the row. */
PYROCTX_API uint64_t *pyroctx_bus_row_for(tool *owner, uint32_t thread_id, uint32_t path);
/* Counts a value in a histogram column of a row that the caller may write to. */
PYROCTX_API void pyroctx_bus_observe(tool *owner, uint64_t *row, uint32_t column, uint64_t value);
/* Stores a path's names as the tool's reports show them, outermost first. Returns their number. */
PYROCTX_API int pyroctx_bus_path_names(const tool *owner, uint32_t path,
                                       const pyroctx_label *names[MAX_DEPTH]);

/* These free the indexes that point into the file's mapping. Call them before it is unmapped. */
void rows_forget(struct file *file);
void histograms_forget(struct file *file);
void sums_forget(struct file *file);

#endif
