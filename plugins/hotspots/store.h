/* The samples in the tool's file, as a tree of stacks with a count in each node. Its size has a
 * bound, whatever the length of the run. docs/formats.md describes the records.
 * Only the sampler's thread may call. */
#ifndef HOTSPOTS_STORE_H
#define HOTSPOTS_STORE_H

#include "common.h"

typedef struct store store;

typedef struct {
    uint32_t function, line;
} location;

typedef struct {
    uint64_t period_ns;
    uint64_t periods, ticks; /* the time that was sampled, and how often the sampler looked */
    uint64_t torn;           /* these three count samples */
    uint64_t shortened;      /* stored without their callers */
    uint64_t lost;
} store_totals;

enum { LONGEST_TEXT = 4096 };

store *store_create(pyroctx_tool *tool, uint64_t period_ns); /* null when out of memory */
void store_free(store *self);
store_totals *store_totals_of(store *self);

/* A function's number, from 1. Once the table is full, new functions share one. */
uint32_t store_function(store *self, const char *name, const char *file);

/* A node's number, or 0 if there is no room. `frames` has the innermost first. */
uint32_t store_stack(store *self, uint32_t path, bool other_thread, const location *frames,
                     size_t count, uint64_t samples);
/* What ends a stack: a native function, or the system call in which the thread waits. */
uint32_t store_native(store *self, uint32_t stack, uint32_t function);
uint32_t store_waiting(store *self, uint32_t stack, uint32_t function);

void store_count(store *self, uint32_t node, uint64_t samples);

#endif
