/* Kokkos as a source: the tool that Kokkos loads, which turns its calls into the bus's events.
 * The next tool hears a begin before our tools and an end after them, so its time is not theirs. */
#include "source.h"

#include <stdio.h>
#include <stdlib.h>

#include "fences.h"
#include "filter.h"
#include "nesting.h"

#define INLINE static inline __attribute__((always_inline))

/* One owner for each kind, so that Kokkos's extra pop ends neither a kernel nor a Python region. */
static const char owners[PYROCTX_KINDS];

/* What Kokkos passes as the device of a fence on all devices. */
enum { GLOBAL_FENCE = 0, DEEP_COPY_FENCE = 0xffffff, NO_DEVICE = -1 };

static const pyroctx_event *detail_of(uint32_t device_id) {
    uint32_t backend = device_id >> KOKKOS_BACKEND_SHIFT;
    uint32_t device = (device_id >> KOKKOS_DEVICE_SHIFT) % KOKKOS_DEVICES;
    if (backend >= KOKKOS_BACKENDS)
        return NULL;
    if (LIKELY(!device || !first_devices[backend].device))
        return &first_devices[backend];
    static __thread pyroctx_event on_other_device;
    on_other_device = first_devices[backend];
    on_other_device.device += device;
    return &on_other_device;
}

INLINE void begin(int kind, const char *text, uint32_t device_id) {
    pyroctx_thread *thread = pyroctx_self();
    stack *stack = thread_stack(thread);
    if (stack_push_if_off(stack, &owners[kind], IMPLICIT))
        return;
    const pyroctx_label *name = label_of_span(thread, text);
    if (kind != PYROCTX_REGION && kind != PYROCTX_FENCE)
        name = legible(name);
    if (stack_push_if_filtered(stack, name, &owners[kind], IMPLICIT))
        return;
    void (*fence)(uint32_t) = PEEK(own_fence);
    if (UNLIKELY(fence) && kind != PYROCTX_FENCE &&
        pyroctx_bus_will_time(thread, stack, name, kind))
        fence(GLOBAL_FENCE);
    opening what = {name, detail_of(device_id), &owners[kind], .kind = (uint16_t)kind,
                    .mode = IMPLICIT};
    pyroctx_bus_open(thread, stack, &what);
    label_drop(name);
}

INLINE void end(int kind) {
    pyroctx_thread *thread = pyroctx_self();
    stack *stack = thread_stack(thread);
    if (stack_pop_if_unheard(stack, &owners[kind]))
        return;
    void (*fence)(uint32_t) = PEEK(own_fence);
    if (UNLIKELY(fence) && kind != PYROCTX_FENCE && pyroctx_bus_is_timing(thread, stack))
        fence(GLOBAL_FENCE);
    if (UNLIKELY(!pyroctx_bus_close(thread, stack, &owners[kind], 0)))
        pyroctx_end(&owners[kind]); /* counts the fault */
}

/* Kokkos only hands a kernel's id back at its end, so the id is the next tool's to set. */
#define KERNEL(name, kind)                                                                \
    void kokkosp_begin_parallel_##name(const char *text, uint32_t device, uint64_t *id) { \
        *id = 0;                                                                          \
        KOKKOS_CALL(next_tool, begin_parallel_##name, text, device, id);                  \
        begin(kind, text, device);                                                        \
    }                                                                                     \
    void kokkosp_end_parallel_##name(uint64_t id) {                                       \
        end(kind);                                                                        \
        KOKKOS_CALL(next_tool, end_parallel_##name, id);                                  \
    }

KERNEL(for, PYROCTX_FOR)
KERNEL(reduce, PYROCTX_REDUCE)
KERNEL(scan, PYROCTX_SCAN)

void kokkosp_push_profile_region(const char *name) {
    KOKKOS_CALL(next_tool, push_profile_region, name);
    begin(PYROCTX_REGION, name, NO_DEVICE);
}

void kokkosp_pop_profile_region(void) {
    end(PYROCTX_REGION);
    KOKKOS_CALL(next_tool, pop_profile_region);
}

void kokkosp_begin_fence(const char *name, uint32_t device, uint64_t *id) {
    static const char FOR_TOOLS[] = "Kokkos::Tools::";
    *id = 0;
    KOKKOS_CALL(next_tool, begin_fence, name, device, id);
    /* A fence that Kokkos makes for the sake of tools is no part of the program. */
    if (name && strncmp(name, FOR_TOOLS, sizeof FOR_TOOLS - 1) == 0)
        pyroctx_begin(&(pyroctx_event){.kind = PYROCTX_FENCE}, &owners[PYROCTX_FENCE]);
    else
        begin(PYROCTX_FENCE, name,
              device == GLOBAL_FENCE || device == DEEP_COPY_FENCE ? (uint32_t)NO_DEVICE : device);
}

void kokkosp_end_fence(uint64_t id) {
    end(PYROCTX_FENCE);
    KOKKOS_CALL(next_tool, end_fence, id);
}

static const pyroctx_label *space_name(const kokkos_space *space) {
    /* Any other space's allocations and copies take microseconds. */
    if (LIKELY(memcmp(space->name, "Host", sizeof "Host") == 0))
        return host_space;
    return pyroctx_intern(space->name, strnlen(space->name, sizeof space->name));
}

void kokkosp_begin_deep_copy(kokkos_space to, const char *to_name, const void *to_address,
                             kokkos_space from, const char *from_name, const void *from_address,
                             uint64_t nbytes) {
    KOKKOS_CALL(next_tool, begin_deep_copy, to, to_name, to_address, from, from_name, from_address,
                nbytes);
    pyroctx_event copy = {.kind = PYROCTX_DEEP_COPY, .nbytes = nbytes};
    if (pyroctx_enabled()) {
        copy.name = pyroctx_bus_label(to_name);
        copy.space = space_name(&to);
        copy.src_name = pyroctx_bus_label(from_name);
        copy.src_space = space_name(&from);
    }
    pyroctx_begin(&copy, &owners[PYROCTX_DEEP_COPY]);
    event_drop(&copy);
}

void kokkosp_end_deep_copy(void) {
    pyroctx_end(&owners[PYROCTX_DEEP_COPY]);
    KOKKOS_CALL(next_tool, end_deep_copy);
}

void kokkosp_allocate_data(kokkos_space space, const char *name, const void *address,
                           uint64_t nbytes) {
    KOKKOS_CALL(next_tool, allocate_data, space, name, address, nbytes);
    /* An empty view has no address, and no free is reported for it. */
    if (!address || !PEEK(pyroctx_bus_attached))
        return;
    const pyroctx_label *view = pyroctx_bus_label(name), *where = space_name(&space);
    pyroctx_allocate(view, where, (uintptr_t)address, nbytes);
    label_drop(view);
    label_drop(where);
}

void kokkosp_deallocate_data(kokkos_space space, const char *name, const void *address,
                             uint64_t nbytes) {
    if (address && PEEK(pyroctx_bus_attached)) {
        const pyroctx_label *where = space_name(&space);
        pyroctx_deallocate(where, (uintptr_t)address, false); /* it may be older than the tools */
        label_drop(where);
    }
    KOKKOS_CALL(next_tool, deallocate_data, space, name, address, nbytes);
}

void kokkosp_profile_event(const char *name) {
    KOKKOS_CALL(next_tool, profile_event, name);
    pyroctx_mark(name);
}

void kokkosp_declare_metadata(const char *key, const char *value) {
    KOKKOS_CALL(next_tool, declare_metadata, key, value);
    pyroctx_declare_metadata(key, value);
}

static void mark_dual_view(const char *what, bool device, const char *name) {
    char *text;
    if (pyroctx_enabled() &&
        asprintf(&text, "DualView %s %s: %s", what, device ? "device" : "host", name) >= 0) {
        pyroctx_mark(text);
        free(text);
    }
}

void kokkosp_dual_view_sync(const char *name, const void *address, bool to_device) {
    KOKKOS_CALL(next_tool, dual_view_sync, name, address, to_device);
    mark_dual_view("sync to", to_device, name);
}

void kokkosp_dual_view_modify(const char *name, const void *address, bool on_device) {
    KOKKOS_CALL(next_tool, dual_view_modify, name, address, on_device);
    mark_dual_view("modified on", on_device, name);
}
