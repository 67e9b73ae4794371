/* What the source (source/) and the Kokkos tools in PYROCTX_TOOLS_LIBS (tool/) say to each other
 * past the bus: the calls that are no events, and the parts of a call that an event has no room
 * for. libkokkos_tool.so defines the one `kokkos_listeners`, and the source looks it up. */
#ifndef PYROCTX_KOKKOS_LISTENERS_H
#define PYROCTX_KOKKOS_LISTENERS_H

#include <stdatomic.h>

#include "kokkos.h"

enum { KOKKOS_OTHER_CALL = -1 };

/* Kokkos's own arguments, while the bus delivers the event that was made of them. */
typedef struct {
    int kind;         /* the event's, or KOKKOS_OTHER_CALL for a call with nothing to add */
    const char *name; /* of a kernel, not demangled; of a DualView */
    uint32_t device_id;
    const void *address, *src_address; /* of a deep copy or a DualView */
    bool is_sync, on_device;           /* of a DualView */
} kokkos_call;

typedef struct {
    /* Makes a call, or null, the thread's current one. Returns the one before. */
    const kokkos_call *(*swap_call)(const kokkos_call *call);
    /* Kokkos starts. Picks the tool that hears the calls for tuning, unless `taken` says that one
     * in KOKKOS_TOOLS_LIBS does. Returns whether the picked tool asks to choose values. */
    bool (*pick_tuner)(bool taken);
    /* parse_args and print_help, which reach each tool, and the calls for tuning. */
    kokkos_tool calls;

    atomic_int running; /* how many such tools there are */
    /* Set by the source. */
    bool kokkos_is_starting; /* so it is about to give arguments */
    void (*_Atomic fence)(uint32_t device_id);
} kokkos_listeners;

#endif
