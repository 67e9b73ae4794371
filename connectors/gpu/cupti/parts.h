/* The parts of the source `gpu` on CUPTI.
 *
 * A callback on each launch notes the region under the launch's correlation id. CUPTI later fills
 * buffers with records of finished work, which carry that id. All state here is the process's,
 * since CUPTI takes one subscriber. Any thread may call, unless a comment says otherwise. */
#ifndef PYROCTX_CUPTI_PARTS_H
#define PYROCTX_CUPTI_PARTS_H

#include "../driver/driver.h"
#include "abi.h"

/* ---- subscription.c: taking CUPTI and letting it go ---- */

extern cupti_calls cupti;
extern driver cuda;

/* ---- calls.c: the program's calls of the driver ---- */

callback_function calls_callback;
void calls_watch(void *subscriber, bool allocations);

/* ---- attribution.c: the region that a launch belongs to ---- */

void attribution_prepare(void);
/* Says that the calling thread is now inside this path. */
void attribution_enter(uint32_t path);
/* The path for a launch by the calling thread. `key` stands for its stream; 0 if unknown. */
uint32_t attribution_of_launch(uintptr_t key, uint32_t *thread_id);
void attribution_forked(void);

/* ---- launches.c: launches by correlation id ---- */

typedef struct {
    uint32_t id, path, thread_id;
    bool heard;        /* not made during a pause */
    bool needs_record; /* if none comes, it was lost */
    bool done;         /* its record has come, or none will */
} launch;

void launches_add(launch made);
/* Marks it as done, and copies it into `found`. Leaves that alone if the id is unknown. */
void launches_finish(uint32_t id, launch *found);
/* The id of the last launch. */
uint32_t launches_last(void);
/* Forgets all, and returns how many needed records never came. */
uint64_t launches_clear(void);
void launches_forked(void);

/* ---- buffers.c: buffers of records ---- */

buffer_request buffers_lend;
buffer_return buffers_take_back;
/* Whether CUPTI still has one, which after a flush means that work is under way. */
bool buffers_lent(void);
/* `now`, or when the oldest unread buffer was lent. CUPTI takes a record's room at the launch, so
 * all work that started before then has been read. */
uint64_t buffers_read_until(uint64_t now);
/* Reads the buffers that have come back. `work` has its name, place and times; its end is 0 if
 * CUPTI could not time it. One thread at a time. */
void buffers_read(void (*each)(pyroctx_event *work, uint32_t id, uint64_t end_ns));

/* ---- records.c: sending finished work to the bus ---- */

void records_send_finished(void);
/* Also waits for work that is under way, for a limited time. One thread at a time. */
void records_wait(void);
/* Declares the names of the devices that have worked, for a tool that started after that. */
void records_name_devices_again(void);
/* Once CUPTI records no more: sends what is left, and counts what never came. */
void records_finish(void);
void records_forked(void);

/* ---- memory.c: device allocations ---- */

/* Once, before the others, with the path of the library of the source `torch`. */
void memory_prepare(const char *torch_source);
void memory_allocated(const char *call, uint64_t address, uint64_t nbytes);
void memory_freed(uint64_t address);
void memory_mapped(const char *call, uint64_t address, uint64_t nbytes);
void memory_unmapped(uint64_t address, uint64_t nbytes);
void memory_forked(void);

#endif
