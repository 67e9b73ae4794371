/* An adapter that delivers the bus's events to a tool written for Kokkos. loading.c creates it, and
 * it is never freed. Any thread may call. Such a tool has one stack, global state and no locks, so
 * the adapter's lock guards all calls into the tool, and all fields here. */
#ifndef PYROCTX_KOKKOS_TOOL_H
#define PYROCTX_KOKKOS_TOOL_H

#include <pthread.h>

#include "../listeners.h"

enum { MAX_DEPTH = 256 }; /* simple-kernel-timer has room for 512 regions, and does not check */

typedef struct {
    uint64_t serial; /* our number for the span, which its end passes back */
    uint64_t id;     /* the id that the tool gave it */
    int kind;
} open_span;

typedef struct adapter {
    kokkos_tool calls;
    void *library;
    const char *name; /* the library's file name */
    struct adapter *_Atomic next;
    /* Whether the tool gets Kokkos's arguments. One that started before Kokkos has already had a
     * call of parse_args, so it gets another only if there are arguments. */
    enum { NEVER, IF_ANY, ALWAYS } takes_arguments;
    int getopt_place; /* `optind` as the tool left it; 0 before its first arguments */
    bool passed_over; /* a tuner that Kokkos will not ask; the warning has been printed */
    bool forked;      /* the tool's state and files belong to the parent; read with no lock */

    pthread_mutex_t lock;
    open_span stack[MAX_DEPTH + 1];
    int depth;
    uint64_t last_serial, ended_early;
    void *blocks; /* a tsearch tree of the allocations that the tool knows */
} adapter;

/* ---- direct.c ---- */

extern PYROCTX_API kokkos_listeners pyroctx_kokkos_listeners;
extern __thread const kokkos_call *current_call; /* null outside a call from Kokkos */

/* False if another adapter is using the same library. */
bool adapter_join(adapter *self);
void adapter_leave(const adapter *self);
void fence_for_tool(uint32_t device_id);
void adapter_forked(adapter *self);
void adapter_give_arguments(adapter *self, int count, char *const *arguments);

/* ---- stream.c ---- */

/* Sets the tool's kinds and its begin, end and mark. Its context must be an adapter. */
void stream_connect(pyroctx_tool *tool);

#endif
