/* What the parts of libkokkos_source.so share. Kokkos starts and finishes on one thread, and may
 * send events from any. Nothing here runs Python, which may have shut down before Kokkos. */
#ifndef PYROCTX_KOKKOS_SOURCE_H
#define PYROCTX_KOKKOS_SOURCE_H

#include "../kokkos.h"
#include "labels.h"

#define X(name, parameters) PYROCTX_API void kokkosp_##name parameters;
KOKKOS_CALLBACKS(X)
#undef X

/* ---- kokkos_source_setup.c. Written only while Kokkos starts or finishes ---- */

/* The tool after us in KOKKOS_TOOLS_LIBS. Kokkos loads only the first, so we pass every call on. */
extern kokkos_tool next_tool;
/* Kokkos's fence, if it is up to us to call it around the spans that a tool times; else null. */
extern void (*_Atomic own_fence)(uint32_t device_id);
/* The detail of a kernel on each backend's first device: making one costs a tenth of a kernel. */
extern pyroctx_event first_devices[KOKKOS_BACKENDS];
extern const pyroctx_label *host_space;

/* ---- kokkos_source_names.c ---- */

const pyroctx_label *demangled(const pyroctx_label *name);

/* A kernel with no label is named after its functor's type. Takes over the caller's reference. */
static inline const pyroctx_label *legible(const pyroctx_label *name) {
    const pyroctx_label *known = ACQUIRE(((label *)name)->legible);
    return LIKELY(known) ? known : demangled(name);
}

#endif
