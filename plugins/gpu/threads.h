/* Tracks which region each thread was in, and which thread a device was waiting for.
 * The gpu tool owns the list. Each thread writes its own history, and one thread at a time may call
 * the functions that read. */
#ifndef PYROCTX_GPU_THREADS_H
#define PYROCTX_GPU_THREADS_H

#include "history.h"
#include "pyroctx.h"

typedef struct tracked {
    history *paths;
    _Atomic uint32_t id;
    struct tracked *next;
} tracked;

/* The list of all threads that have entered a region. A zeroed list is empty. */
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

/* Moves the thread that launched some work to the front of `recent`. The work was attributed to
 * `path`, and started at `time_ns`. */
void threads_note_launch(threads *all, launchers recent, uint32_t thread_id, uint32_t path,
                         uint64_t time_ns);
/* Returns the path of the first thread of `recent` that was in a region at `time_ns`, or
 * PYROCTX_ROOT, or FORGOTTEN. Lowers `until` to the time when the result may change. */
uint32_t threads_path_at(launchers recent, uint64_t time_ns, uint64_t *until);
bool threads_are_fading(const threads *all, uint64_t time_ns);
void threads_free(threads *all);

#endif
