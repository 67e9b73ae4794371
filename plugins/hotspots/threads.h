/* The threads of the process, and what the sampler remembers of each. For the sampler's thread. */
#ifndef HOTSPOTS_THREADS_H
#define HOTSPOTS_THREADS_H

#include "cpython.h"
#include "natives.h"
#include "places.h"

typedef struct {
    uint32_t id;
    bool ours, ended;
    const place *place; /* null until it has marked */
    cpython_thread python;
    native_thread native;
    native_look pending;

    /* From the last look. */
    uint64_t looked_at, cpu_ns;
    uint64_t off_core_ns; /* since the look before */
    bool waiting;
    bool is_worker; /* it works for whichever thread called its library */
    uint32_t path, node;
    const place *place_then;
    uint64_t python_id_then;
} thread;

typedef struct {
    thread *each; /* in the order of their ids */
    size_t count, capacity;
    uint32_t main_id, places_version;
    uint64_t updates, changed_at; /* the second is a value of the first */
    bool unsettled;               /* Python has a thread that is yet to tell its id */
    int error;                    /* why they cannot be listed, or 0 */
} threads;

/* Finds new threads, and forgets those that have ended. `python` may be null. */
void threads_update(threads *self, const places *places, cpython_reader *python);
/* A forked child has none of their rings. */
void threads_free(threads *self, bool forked);

#endif
