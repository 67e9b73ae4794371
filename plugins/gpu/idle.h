/* Finds the gaps in each device's work, and attributes each gap to the regions that the launching
 * threads were in at the time. The gpu tool owns the state, and any thread may call. The event
 * functions other than `idle_pause` run when the source sends records, and write to the calling
 * thread's rows. */
#ifndef PYROCTX_GPU_IDLE_H
#define PYROCTX_GPU_IDLE_H

#include "threads.h"

typedef struct idle idle;

/* Null when out of memory. Time before `start_ns` is left out. */
idle *idle_create(pyroctx_tool *tool, threads *all, uint64_t start_ns);
/* Accounts for the remaining work, and frees `self`. */
void idle_finish(idle *self);

/* Each takes an event of the kind that it is named for. */
void idle_work(idle *self, const pyroctx_event *event); /* or a PYROCTX_DEVICE_BUSY */
void idle_caught_up(idle *self, const pyroctx_event *event);
void idle_window(idle *self, const pyroctx_event *event);
void idle_covered(idle *self, const pyroctx_event *event);
void idle_pause(idle *self, const pyroctx_event *event); /* or a PYROCTX_RESUME */
void idle_lost(idle *self, const pyroctx_event *event);

#endif
