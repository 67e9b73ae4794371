/* Each thread's meter, which lasts until the thread ends or the last of these tools finishes.
 *
 * The tools of a process and of its sessions share it, so that none counts another's reads of
 * /proc as the program's. The bus's block for a thread would not do: it does not say when the
 * thread ends, which is when its descriptors must be closed. */
#ifndef RESOURCES_THREADS_H
#define RESOURCES_THREADS_H

#include "meter.h"

/* A reading, from the begin of a span to its end. */
typedef struct reading {
    struct reading *next_spare;
    struct thread_state *thread; /* that of the begin, as is the row */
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

/* The calling thread's; null when out of memory. */
thread_state *thread_own(void);

/* Null when out of memory. A reading may be given back on another thread. */
reading *reading_take(thread_state *thread);
void reading_give_back(thread_state *thread, reading *done);

/* A tool starts. Threads have one group of perf events, so this returns null if `wanted` is empty,
 * or differs from what an earlier tool has asked for. */
const event_list *threads_join(const event_list *wanted);
void threads_leave(void);

#endif
