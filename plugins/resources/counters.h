/* One thread's perf events, as one group that a single read covers. */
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

/* From the text that events.py makes: the four numbers of each event, by spaces. */
void events_parse(const char *text, event_list *into);

typedef struct {
    descriptor each[MOST_EVENTS];
    uint64_t openings;
    uint64_t retry_ns; /* after a failure, the time of the next attempt to open them */
    int error;
} counters;

/* Two readings can be subtracted if they have the same `opening` and `idle_ns`. */
typedef struct {
    uint64_t opening; /* counts start from 0 each time that the events are opened */
    uint64_t idle_ns; /* for how long the kernel had given the hardware's counters to others */
    uint64_t values[MOST_EVENTS];
} counts;

/* Opens them for the calling thread if need be. Adds the bytes that it read to `own_bytes`. */
bool counters_read(counters *group, const event_list *events, counts *into, uint64_t *own_bytes);
void counters_close(counters *group);

#endif
