/* One thread's perf events, opened as a group so that one read gets them all.
 * The thread's meter owns the group, and only that thread may read it. */
#ifndef RESOURCES_COUNTERS_H
#define RESOURCES_COUNTERS_H

#include "descriptors.h"

enum { MOST_EVENTS = 16 }; /* as in events.py */

typedef struct {
    unsigned count;
    struct {
        uint64_t config;
        uint32_t type, exclude_user, exclude_kernel;
    } each[MOST_EVENTS];
} event_list;

/* Parses the text from events.py: four numbers for each event, separated by spaces. */
void events_parse(const char *text, event_list *into);

typedef struct {
    descriptor each[MOST_EVENTS];
    uint64_t openings;
    uint64_t retry_ns; /* after a failure, the time of the next attempt to open the events */
    int error;
} counters;

/* Two readings can be subtracted if they have the same `opening` and `idle_ns`. */
typedef struct {
    uint64_t opening; /* counts start from 0 each time that the events are opened */
    uint64_t idle_ns; /* the time for which multiplexing gave the hardware counters to others */
    uint64_t values[MOST_EVENTS];
} counts;

/* Reads the calling thread's events, and opens them first if needed. Adds the size of the read to
 * `own_bytes`. */
bool counters_read(counters *group, const event_list *events, counts *into, uint64_t *own_bytes);
void counters_close(counters *group);

#endif
