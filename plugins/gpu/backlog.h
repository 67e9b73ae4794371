/* Device work that waits to be taken in the order of its start. A zeroed one is empty.
 * One thread at a time. */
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
/* Takes out the earliest, if that started by this time. */
bool backlog_take(backlog *self, uint64_t time_ns, work *taken);
void backlog_free(backlog *self);

#endif
