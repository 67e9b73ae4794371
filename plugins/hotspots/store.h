/* Stores the samples in the tool's file, as a tree of stacks with a count in each node. Its size is
 * bounded, however long the run is. docs/formats.md describes the records.
 * The sampler owns the store, and only its thread may call. */
#ifndef HOTSPOTS_STORE_H
#define HOTSPOTS_STORE_H

#include "common.h"

typedef struct store store;

typedef struct {
    uint32_t function, line;
} location;

typedef struct {
    uint64_t period_ns;
    uint64_t periods, ticks; /* the sampled time in periods, and the number of ticks */
    uint64_t torn;           /* these three count samples */
    uint64_t shortened;      /* stored without their callers */
    uint64_t lost;
} store_totals;

enum { LONGEST_TEXT = 4096 };

store *store_create(pyroctx_tool *tool, uint64_t period_ns); /* null when out of memory */
void store_free(store *self);
store_totals *store_totals_of(store *self);

/* Returns a function's number, from 1. Once the table is full, new functions share one number. */
uint32_t store_function(store *self, const char *name, const char *file);

/* Returns a stack's node number, or 0 if there is no room. `frames` has the innermost first. */
uint32_t store_stack(store *self, uint32_t path, bool other_thread, const location *frames,
                     size_t count, uint64_t samples);
/* These add a leaf to a stack: a native function, or the system call in which the thread waits. */
uint32_t store_native(store *self, uint32_t stack, uint32_t function);
uint32_t store_waiting(store *self, uint32_t stack, uint32_t function);

void store_count(store *self, uint32_t node, uint64_t samples);

#endif
