/* An adapter that lets a tool written for Kokkos hear the bus. Such a tool has one stack, global
 * state and no locks, so all calls into it, and all fields here, are under its adapter's lock. */
#ifndef PYROCTX_KOKKOS_TOOL_H
#define PYROCTX_KOKKOS_TOOL_H

#include <pthread.h>

#include "../listeners.h"

enum { MAX_DEPTH = 256 }; /* simple-kernel-timer has room for 512 regions, and does not check */

typedef struct {
    uint64_t serial; /* our number for it, which its end brings back */
    uint64_t id;     /* the id that the tool gave it */
    int kind;
} open_span;

typedef struct adapter {
    kokkos_tool calls;
    void *library;
    const char *name; /* of its file */
    struct adapter *_Atomic next;
    /* Those of Kokkos. A tool that started without Kokkos has had its call of parse_args. */
    enum { NEVER, IF_ANY, ALWAYS } takes_arguments;
    int getopt_place; /* `optind` as the tool left it; 0 before its first arguments */
    bool passed_over; /* it is a tuner, and has been told that Kokkos will not ask it */
    bool forked;      /* the tool's state and files are the parent's; read with no lock */

    pthread_mutex_t lock;
    open_span stack[MAX_DEPTH + 1];
    int depth;
    uint64_t last_serial, ended_early;
    void *blocks; /* a tsearch tree of the allocations that the tool knows */
} adapter;

/* ---- direct.c ---- */

extern PYROCTX_API kokkos_listeners pyroctx_kokkos_listeners;
extern __thread const kokkos_call *current_call; /* null outside a call from Kokkos */

/* False if another adapter has its library. */
bool adapter_join(adapter *self);
void adapter_leave(const adapter *self);
void fence_for_tool(uint32_t device_id);
void adapter_forked(adapter *self);
void adapter_give_arguments(adapter *self, int count, char *const *arguments);

/* ---- stream.c ---- */

/* Sets the tool's kinds and its begin, end and mark. Its context must be an adapter. */
void stream_connect(pyroctx_tool *tool);

#endif
