/* For each space, records the last allocation that failed, and what each path held at that moment.
 * The peak cannot show that: it may have come earlier, and unwinding the error frees memory. The
 * memory tool owns the records, and calls with its lock held. docs/formats.md describes them. */
#ifndef PYROCTX_MEMORY_FAILURES_H
#define PYROCTX_MEMORY_FAILURES_H

#include "ledger.h"

enum { FAILING_SPACES = 32 };

typedef struct {
    uint32_t space, path;
    uint64_t count; /* the space's failures so far; 0 while the record is being written */
    uint64_t time_ns, nbytes;
    uint32_t holder_count, capacity;
    struct {
        uint64_t path, held;
    } holders[];
} failure;

/* A zeroed one is empty. */
typedef struct {
    failure *last[FAILING_SPACES];
} failures;

/* `book` is the ledger of the event's space, or null if nothing was ever allocated there. */
void failures_add(pyroctx_tool *tool, failures *all, ledger *book, const pyroctx_event *event);

#endif
