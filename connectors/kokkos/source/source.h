/* What the parts of libkokkos_source.so share; setup.c owns the variables. Kokkos starts and
 * finishes on one thread, and may send events from any. Nothing here runs Python, which may have
 * shut down before Kokkos. */
#ifndef PYROCTX_KOKKOS_SOURCE_H
#define PYROCTX_KOKKOS_SOURCE_H

#include <stdatomic.h>

#include "../listeners.h"

#define X(name, parameters) PYROCTX_API void kokkosp_##name parameters;
KOKKOS_CALLBACKS(X)
#undef X

/* What Kokkos passes as the device of a fence on all devices. */
enum { GLOBAL_FENCE = 0 };

static inline const pyroctx_label *label_of(const char *text) {
    return pyroctx_intern(text ? text : "", text ? strlen(text) : 0);
}

/* ---- setup.c. Written only while Kokkos starts or finishes ---- */

/* The tool after us in KOKKOS_TOOLS_LIBS. Kokkos loads only the first, so we pass every call on. */
extern kokkos_tool next_tool;
/* The Kokkos tools in PYROCTX_TOOLS_LIBS. All zero until Kokkos starts. */
extern kokkos_listeners *listeners;
/* Waits for all devices. Null if Kokkos fences by itself, or if nothing is to be fenced. */
typedef void fence_function(void);
extern fence_function *_Atomic our_fence;
/* Prebuilt event details for each backend's first device. Building one each time would add a tenth
 * to a kernel's cost. */
extern pyroctx_event first_devices[KOKKOS_BACKENDS];
extern const pyroctx_label *host_space;

static inline const pyroctx_label *space_name(const kokkos_space *space) {
    /* Only Host needs a fast path: allocations and copies in other spaces take microseconds. */
    if (memcmp(space->name, "Host", sizeof "Host") == 0)
        return host_space;
    return pyroctx_intern(space->name, strnlen(space->name, sizeof space->name));
}

/* The first steps of starting; both may be called repeatedly. `place` is our position in
 * KOKKOS_TOOLS_LIBS. connect_to_tools returns false if it has already run for this Kokkos. */
bool connect_to_tools(int place);
void start_tools(void);

/* ---- tuning.c ---- */

/* Picks which of the running tools gets the tuning calls. */
void tuning_decide(void);

#endif
