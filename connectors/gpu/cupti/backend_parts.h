/* The parts of the CUPTI back end.
 *
 * A callback on each launch notes the region under the launch's correlation id. CUPTI later fills
 * buffers with records of finished work, which carry that id. All state here is the process's,
 * since CUPTI takes one subscriber. Any thread may call, unless a comment says otherwise. */
#ifndef PYROCTX_ACTIVITY_H
#define PYROCTX_ACTIVITY_H

#include "../backend.h"
#include "../driver/driver.h"
#include "abi.h"

/* ---- activity.c: the subscription, and who records ---- */

extern cupti_calls cupti;
extern driver cuda;

/* ---- activity_calls.c: the program's calls of the driver ---- */

callback_function calls_callback;
void calls_watch(void *subscriber, bool allocations);

/* ---- activity_threads.c: whose region a launch belongs to ---- */

void threads_prepare(void);
/* The calling thread is now under this path. */
void threads_moved(uint32_t path);
/* The path for a launch by the calling thread. `queue` stands for its stream; 0 if unknown. */
uint32_t threads_launch_path(uintptr_t queue, uint32_t *thread_id);
void threads_forked(void);

/* ---- activity_launches.c: launches by correlation id ---- */

typedef struct {
    uint32_t id, path, thread_id;
    bool heard;   /* not made during a pause */
    bool awaited; /* a record must come, or it was lost */
    bool settled; /* a record has come, or none will */
} launch;

void launches_add(launch made);
/* Marks it as settled. False if it is unknown. */
bool launches_settle(uint32_t id, launch *found);
/* The id of the last launch. */
uint32_t launches_last(void);
/* Forgets all, and returns how many awaited records never came. */
uint64_t launches_clear(void);
void launches_forked(void);

/* ---- activity_buffers.c: buffers of records ---- */

buffer_request buffers_lend;
buffer_return buffers_take_back;
/* Whether CUPTI still has one, which after a flush means that work is under way. */
bool buffers_lent(void);
/* Reads the buffers that have come back. `work` has its name, place and times; its end is 0 if
 * CUPTI could not time it. One thread at a time. */
void buffers_read(void (*each)(pyroctx_event *work, uint32_t id, uint64_t end_ns));

/* ---- activity_memory.c: device allocations ---- */

void memory_allocated(const char *call, uint64_t address, uint64_t nbytes);
void memory_freed(uint64_t address);
void memory_mapped(const char *call, uint64_t address, uint64_t nbytes);
void memory_unmapped(uint64_t address, uint64_t nbytes);
void memory_forked(void);

#endif
