/* Counts the time that outermost spans count twice. Tasks and ranges run at the same time as other
 * outermost spans, so their totals exceed the time that they cover. Reports need the excess to get
 * the time outside all regions.
 * The timer owns the state. Any thread may call; a nested span takes no lock. */
#ifndef TIMER_OVERLAPS_H
#define TIMER_OVERLAPS_H

#include <stdatomic.h>

#include "pyroctx.h"

#define OVERLAP_COLUMNS "_overlap_ns:sum _overlapping:sum"
typedef struct {
    int64_t twice_ns;
    uint64_t calls; /* of tasks and ranges */
} overlap_columns;

/* Until this is set, a span that neither overlaps nor ends elsewhere needs neither call below. */
extern atomic_bool overlaps_seen;

void overlaps_begin(pyroctx_tool *tool, overlap_columns *row, const pyroctx_event *event);
void overlaps_end(pyroctx_tool *tool, overlap_columns *row, const pyroctx_event *event);

/* Sets the tool's `context`, `forked` and `close`. False when out of memory. */
bool overlaps_open(pyroctx_tool *tool);

#endif
