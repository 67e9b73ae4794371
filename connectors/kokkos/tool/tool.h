/* An adapter that lets a tool written for Kokkos hear the bus. Such a tool has one stack, global
 * state and no locks, so all calls into it, and all fields here, are under its adapter's lock. */
#ifndef PYROCTX_KOKKOS_TOOL_H
#define PYROCTX_KOKKOS_TOOL_H

#include <pthread.h>

#include "../kokkos.h"

enum { MAX_DEPTH = 256 }; /* simple-kernel-timer has room for 512 regions, and does not check */

typedef struct {
    uint64_t serial; /* our number for it, which its end brings back */
    uint64_t id;     /* the id that the tool gave it */
    int kind;
} open_span;

typedef struct adapter {
    kokkos_tool calls;
    void *library;
    struct adapter *next;
    bool forked; /* the tool's state and files are the parent's; read with no lock */

    pthread_mutex_t lock;
    open_span stack[MAX_DEPTH + 1];
    int depth;
    uint64_t last_serial, ended_early;
    void *blocks; /* a tsearch tree of the allocations that the tool knows */
} adapter;

/* Sets the tool's kinds and its begin, end and mark. Its context must be an adapter. */
void stream_connect(pyroctx_tool *tool);

#endif
