/* Which region each thread was in, and which of them a device was waiting for.
 * A thread writes its own history. One thread at a time may call the functions that read. */
#ifndef PYROCTX_GPU_THREADS_H
#define PYROCTX_GPU_THREADS_H

#include "history.h"
#include "pyroctx.h"

typedef struct tracked {
    history *paths;
    _Atomic uint32_t id;
    struct tracked *next;
} tracked;

/* Every thread that has entered a region. A zeroed one is empty. */
typedef struct {
    tracked *_Atomic first;
} threads;

/* The threads that last launched on a device, the latest first. */
enum { LAUNCHERS = 4 };
typedef tracked *launchers[LAUNCHERS];

/* ---- On the thread of the event. Pass what `threads_enter` returns to `threads_leave` ---- */

uint64_t threads_enter(threads *all, pyroctx_tool *tool, const pyroctx_event *begin);
void threads_leave(const pyroctx_event *end, uint64_t entered);
void threads_move(pyroctx_tool *tool, const pyroctx_event *moved);

/* ---- Reading ---- */

/* Notes who launched work that was given to `path`, and started at this time. */
void threads_note_launch(threads *all, launchers recent, uint32_t thread_id, uint32_t path,
                         uint64_t time_ns);
/* The path of the first of them that was in a region, or PYROCTX_ROOT, or FORGOTTEN.
 * Lowers `until` to the time when that may change. */
uint32_t threads_path_at(launchers recent, uint64_t time_ns, uint64_t *until);
bool threads_are_fading(const threads *all, uint64_t time_ns);
void threads_free(threads *all);

#endif
