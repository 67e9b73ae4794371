/* Owns each thread's meter, which lasts until the thread ends or the last resources tool finishes.
 * Any thread may call, with its own state.
 *
 * The tools of a process and of its sessions share the meter, so that none counts another's reads
 * of /proc as the program's. pyroctx_local would not do: it gives no notice when a thread ends,
 * which is when the descriptors must be closed. */
#ifndef RESOURCES_THREADS_H
#define RESOURCES_THREADS_H

#include "meter.h"

/* The reading from a span's begin, kept until its end. */
typedef struct reading {
    struct reading *next_spare;
    struct thread_state *thread; /* the thread of the begin, which `row` also belongs to */
    void *row;
    usage used;
    counts events;
} reading;

typedef struct thread_state {
    meter meter;
    reading *spares;
    unsigned spare_count;
    struct thread_state *next, **link;
} thread_state;

/* The calling thread's state; null when out of memory. */
thread_state *thread_own(void);

/* Null when out of memory. A reading may be given back on another thread. */
reading *reading_take(thread_state *thread);
void reading_give_back(thread_state *thread, reading *done);

/* Call when a tool starts. Returns the events to count. A thread has only one group of perf events,
 * so the result is null if `wanted` is empty or differs from an earlier tool's. */
const event_list *threads_join(const event_list *wanted);
void threads_leave(void);

#endif
