/* Reads a thread's resource usage from the kernel's counters. Only differences are meaningful.
 *
 * System calls are most of an event's cost, so a reading asks the kernel only for what can have
 * changed since the last one. A meter belongs to one thread. */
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
    uint64_t schedstat_gaps; /* `blocked_ns` is comparable only while this stays the same */
} usage;

typedef struct {
    usage used;
    uint64_t own_bytes;    /* bytes read by this tool, which are not charged to the program */
    int64_t tick, last_ns; /* the coarse clock and the time, at the last reading */
    int64_t checked_ns;    /* when its descriptors were last checked */
    int64_t accounted_us;  /* getrusage's CPU time when the ticks were last known */
    long sleeps, preemptions;
    uint64_t quiet_readings; /* consecutive readings with no new page fault, read or write */
    int64_t cpu_origin_ns;   /* while the thread keeps its core, CPU time = clock - this */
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
/* Like meter_read, but with no system call. Works only just after a reading, in a thread that has
 * had no I/O or page fault for many readings. Returns false if meter_read is needed. */
bool meter_reuse(meter *self, uint64_t time_ns);
/* Closes the meter's descriptors. Any thread may call, unless the owner is taking a reading. */
void meter_close(meter *self);

#endif
