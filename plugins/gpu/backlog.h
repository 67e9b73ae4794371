/* A min-heap of device work, ordered by start time. A zeroed backlog is empty.
 * The caller owns it. Only one thread at a time may use it. */
#ifndef PYROCTX_GPU_BACKLOG_H
#define PYROCTX_GPU_BACKLOG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t start_ns, end_ns;
    uint32_t device, thread_id, path;
} work;

typedef struct {
    work *heap;
    size_t count, capacity;
} backlog;

/* False if it is full. */
bool backlog_add(backlog *self, work added);
/* Removes the earliest work, if it started at or before `time_ns`. */
bool backlog_take(backlog *self, uint64_t time_ns, work *taken);
void backlog_free(backlog *self);

#endif
