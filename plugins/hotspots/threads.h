/* The process's threads, and the sampler's state for each.
 * The sampler owns the list, and only its thread may call. */
#ifndef HOTSPOTS_THREADS_H
#define HOTSPOTS_THREADS_H

#include "cpython.h"
#include "natives.h"
#include "places.h"

typedef struct {
    uint32_t id;
    bool ours, ended;
    const place *place; /* null until the thread's first span */
    cpython_thread python;
    native_thread native;
    native_look pending;

    /* From the last look. */
    uint64_t looked_at, cpu_ns;
    uint64_t off_core_ns;       /* between the last two looks */
    uint64_t moved_at, read_at; /* the last looks that saw it run, and that read its stack */
    bool waiting;
    bool is_worker; /* a library's thread, with no spans and no Python stack */
    uint32_t path, node;
    const place *place_then;
    uint64_t python_id_then;
} thread;

typedef struct {
    thread *each; /* in the order of their ids */
    size_t count, capacity;
    uint32_t main_id, places_version;
    uint64_t updates, changed_at; /* `changed_at` is the value of `updates` at the last change */
    bool unsettled;               /* some Python thread has not set its thread id yet */
    int error;                    /* the errno from listing the threads, or 0 */
} threads;

/* Finds new threads, and forgets those that have ended. `python` may be null. */
void threads_update(threads *self, const places *places, cpython_reader *python);
/* With `forked`, the rings are not closed, since a child does not inherit them. */
void threads_free(threads *self, bool forked);

#endif
