/* What a thread has used so far, by the kernel's counts. Only differences have a meaning.
 *
 * A system call costs more than all else in an event, so a reading asks the kernel only for what
 * can have changed since the last one. A meter belongs to one thread. */
#ifndef RESOURCES_METER_H
#define RESOURCES_METER_H

#include "counters.h"

/* The places that figures come from. Any but the first can fail. */
typedef enum { CLOCKS, SCHEDSTAT, IO, STATM, EVENTS, SOURCES } source;

typedef struct {
    unsigned known; /* a bit for each source */
    int64_t cpu_ns, blocked_ns, other_threads_ns;
    /* CPU time as the kernel's ticks have sampled it: all of it, and that in user mode. */
    int64_t ticks_ns, user_ticks_ns;
    int64_t page_faults, read_bytes, written_bytes, resident_bytes;
    uint64_t schedstat_gaps; /* `blocked_ns` holds between readings that have the same number */
} usage;

typedef struct {
    usage used;
    uint64_t own_bytes;    /* that this tool has read, which are none of the program's */
    int64_t tick, last_ns; /* of the last reading */
    int64_t checked_ns;    /* when its descriptors were last checked */
    int64_t accounted_us;  /* getrusage's CPU time when the ticks were last known */
    long sleeps, preemptions;
    uint64_t quiet_readings; /* in a row that found no new page fault, read or write */
    int64_t cpu_origin_ns; /* while the thread keeps its core, its CPU time is the time less this */
    /* When schedstat was last read: the time neither on a core nor waiting for one, and `sleeps`.
     */
    int64_t asleep_ns;
    long asleep_count;
    proc_file files[EVENTS]; /* by source */
    counters events;
} meter;

extern const proc_layout PROC_LAYOUTS[EVENTS];

/* Brings `used` up to `time_ns`, the time of the event that is being delivered. */
void meter_read(meter *self, uint64_t time_ns);
/* The same with no system call, if the last reading is only just over, and the thread has long
 * been doing nothing but compute. Returns false if meter_read is needed. */
bool meter_reuse(meter *self, uint64_t time_ns);
/* Closes its descriptors. Any thread may call this while the meter's own makes no reading. */
void meter_close(meter *self);

#endif
