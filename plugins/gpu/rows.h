/* The gpu tool's file. docs/formats.md describes it, and reader_file.py reads the records. */
#ifndef PYROCTX_GPU_ROWS_H
#define PYROCTX_GPU_ROWS_H

#include "pyroctx.h"

#define COLUMNS                                                                         \
    "device_ns:tree _launches:sum _shortest:min _longest:max _squares:real _calls:sum " \
    "_pair_ns:sum _bytes:sum _durations:histogram:ns device_idle_ns:tree _covered:sum " \
    "_cut_ns:sum _cut_launches:sum"
enum { VERSION = 3, DURATIONS = 8 /* its index in COLUMNS */ };

typedef struct {
    uint64_t device_ns, launches, inverted_shortest, longest;
    double squares;
    uint64_t calls; /* a region's calls, for reports of runs without the timer */
    uint64_t pair_ns;
    uint64_t bytes, durations; /* only in rows of device work */
    uint64_t idle_ns;
    uint64_t covered;              /* the calls that lay wholly in a window */
    uint64_t cut_ns, cut_launches; /* work of calls not wholly in a window; in no column above */
} row;

enum { MISSED_RECORD = PYROCTX_OWN_RECORD, DEVICE_RECORD, WINDOWS_RECORD };

/* Kinds of missing data. MISSED_RECORD holds a count of each, in this order. */
typedef enum { LOST_WORK, WORK_WITHOUT_LAUNCH, CALL_WITHOUT_PAIR, MISSES } miss;

typedef struct {
    uint64_t number, busy_ns, idle_ns;
    uint64_t outside_ns, unplaced_ns; /* the parts of idle_ns that are in no row */
    uint64_t late;                    /* records that came after their time had counted as idle */
} device_record;

typedef struct {
    uint64_t count, measured_ns;
} windows_record;

#endif
