/* Reads the process's resident memory, either once or periodically on a watcher thread.
 * The caller owns the watcher. Any thread may call.
 *
 * The out-of-memory killer often strikes during a long native call, when no event has come for a
 * while. Only a thread of our own has a recent reading then.
 *
 * The program must not notice that thread. It blocks all signals, and has its own table of file
 * descriptors. It also ends before each fork, since Python warns about forking with threads. */
#ifndef PYROCTX_MEMORY_RESIDENT_H
#define PYROCTX_MEMORY_RESIDENT_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The time between two readings, and the age at which a reading shows that the watcher is late. */
enum { WATCHER_PERIOD_NS = 16000000, WATCHER_LATE_NS = 20000000 };

typedef struct {
    uint64_t bytes, peak, time_ns;
} resident;

/* False if the kernel gives no figure. */
bool resident_read(resident *reading);

typedef void watcher_callback(void *context, const resident *reading);

/* A zeroed watcher is stopped. Its fields are private to resident.c. */
typedef struct watcher {
    watcher_callback *callback;
    void *context;
    _Atomic uint64_t *watching;
    _Atomic int started, stopping;
    int thread_id;
    pthread_t thread;
    struct watcher *next;
} watcher;

/* Starts the thread, unless it has started already or a fork is under way, so call it again now
 * and then. `callback` runs on that thread. `*watching` is 1 for as long as readings come. */
void watcher_start(watcher *self, watcher_callback *callback, void *context,
                   _Atomic uint64_t *watching);
void watcher_stop(watcher *self);

#endif
