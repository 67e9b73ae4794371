/* A side channel from the source (source/) to the Kokkos tools in PYROCTX_TOOLS_LIBS (tool/), which
 * are called listed tools here. It carries the calls that are not bus events, and the arguments
 * that do not fit in an event. libkokkos_tool.so owns the one `kokkos_listeners`, and the source
 * looks it up. Any thread that calls Kokkos may use it. */
#ifndef PYROCTX_KOKKOS_LISTENERS_H
#define PYROCTX_KOKKOS_LISTENERS_H

#include <stdatomic.h>

#include "kokkos.h"

enum { KOKKOS_OTHER_CALL = -1 };

/* Kokkos's original arguments. Valid while the bus delivers the event made from them. */
typedef struct {
    int kind;         /* the event's kind, or KOKKOS_OTHER_CALL if there is nothing to add */
    const char *name; /* a kernel's name, not demangled, or a DualView's */
    uint32_t device_id;
    const void *address, *src_address; /* of a deep copy or a DualView */
    bool is_sync, on_device;           /* of a DualView */
} kokkos_call;

typedef struct {
    /* Sets the thread's current call, which may be null. Returns the previous one. */
    const kokkos_call *(*swap_call)(const kokkos_call *call);
    /* Called when Kokkos starts. Picks the tool that gets the tuning calls, unless `taken` says
     * that a tool in KOKKOS_TOOLS_LIBS gets them. Returns whether the picked tool chooses
     * values. */
    bool (*pick_tuner)(bool taken);
    /* parse_args and print_help go to every listed tool, and the tuning calls to the picked one. */
    kokkos_tool calls;

    atomic_int running; /* the number of listed tools that are running */
    /* Set by the source. */
    bool kokkos_is_starting; /* so Kokkos is about to call parse_args */
    void (*_Atomic fence)(uint32_t device_id);
} kokkos_listeners;

#endif
