/* The rows, histograms and counts in a tool's file. Each thread has its own row for each path, so
 * adding to one takes no lock. The file owns them all. */
#ifndef PYROCTX_ROWS_H
#define PYROCTX_ROWS_H

#include "files.h"

/* What a thread keeps for each path, in tool_state.rows. */
typedef struct {
    uint64_t *values;
    struct sum *sums; /* sums.c's */
} row_slot;

static inline row_slot *row_slot_of(tool_state *state, uint32_t path) {
    return (row_slot *)state->rows + path;
}

/* The ids of a row's path and thread, which stand just before its values. */
static inline const uint32_t *row_ids(const uint64_t *row) {
    return (const uint32_t *)row - 2;
}

/* As pyroctx_row. The compiler does not inline an exported function. */
uint64_t *row_of_thread(tool *owner, pyroctx_thread *thread, uint32_t path);
/* Null if the tool has no file. */
PYROCTX_API const columns *pyroctx_bus_columns(const tool *owner);
/* As pyroctx_row, on behalf of a thread whose event is delivered later or in another process.
 * One caller at a time, until it has written to the row. */
PYROCTX_API uint64_t *pyroctx_bus_row_for(tool *owner, uint32_t thread_id, uint32_t path);
/* Counts a value in a histogram column of a row that the caller may write to. */
PYROCTX_API void pyroctx_bus_observe(tool *owner, uint64_t *row, uint32_t column, uint64_t value);
/* A path's names as the tool's reports show them, outermost first. Returns how many there are. */
PYROCTX_API int pyroctx_bus_path_names(const tool *owner, uint32_t path,
                                       const pyroctx_label *names[MAX_DEPTH]);

/* Frees what points into the file's mapping, before that goes. */
void rows_forget(struct file *file);
void histograms_forget(struct file *file);
void sums_forget(struct file *file);

#endif
