/* A Kokkos tool as a row of the bus. Such a tool has one stack, global state and no locks, so all
 * calls into it, and all fields here, are under its listener's lock. */
#ifndef PYROCTX_KOKKOS_TOOL_H
#define PYROCTX_KOKKOS_TOOL_H

#include <pthread.h>

#include "../kokkos.h"

enum { DEEPEST = 256 }; /* simple-kernel-timer has room for 512 regions, and does not check */

typedef struct {
    uint64_t serial; /* ours, to find it by */
    uint64_t id;     /* the tool's */
    int kind;
} open_span;

typedef struct listener {
    kokkos_tool calls;
    void *library;
    struct listener *next;
    bool forked; /* the tool's state and files are the parent's; read with no lock */

    pthread_mutex_t lock;
    open_span stack[DEEPEST + 1];
    int depth;
    uint64_t last_serial, cut_short;
    void *blocks; /* a tsearch tree of the allocations that the tool knows */
} listener;

/* Sets the row's kinds and its begin, end and mark. Its context must be a listener. */
void stream_connect(pyroctx_tool *row);

#endif
