/* Kokkos as a source: Kokkos loads this as its tool, and it turns Kokkos's calls into bus events.
 * The next tool gets a begin before our tools and an end after them, so they do not time it. */
#include "source.h"

#include <stdio.h>
#include <stdlib.h>

#include "../../demangle.h"

/* One owner for each kind, so that Kokkos's extra pop ends neither a kernel nor a Python region. */
static const char owners[PYROCTX_KINDS];

/* The device id of a deep copy's fence. Like GLOBAL_FENCE, it means all devices. */
enum { DEEP_COPY_FENCE = 0xffffff };

static const pyroctx_event *detail_of(uint32_t device_id) {
    uint32_t backend = device_id >> KOKKOS_BACKEND_SHIFT;
    uint32_t device = (device_id >> KOKKOS_DEVICE_SHIFT) % KOKKOS_DEVICES;
    if (backend >= KOKKOS_BACKENDS)
        return NULL;
    if (!device || !first_devices[backend].device)
        return &first_devices[backend];
    static __thread pyroctx_event on_other_device;
    on_other_device = first_devices[backend];
    on_other_device.device += device;
    return &on_other_device;
}

static inline fence_function *fence_if_ours(void) {
    return atomic_load_explicit(&our_fence, memory_order_relaxed);
}

static inline bool has_listeners(void) {
    return atomic_load_explicit(&listeners->running, memory_order_relaxed);
}

/* Runs a statement that sends an event, and shows listed Kokkos tools the original call
 * meanwhile. */
#define AS_CALL(statement, ...)                                                           \
    do {                                                                                  \
        if (__builtin_expect(has_listeners(), false)) {                                   \
            const kokkos_call call = {__VA_ARGS__}, *outer = listeners->swap_call(&call); \
            statement;                                                                    \
            listeners->swap_call(outer);                                                  \
        } else {                                                                          \
            statement;                                                                    \
        }                                                                                 \
    } while (0)

/* A kernel with no label is named after its functor's type. */
static void begin_kernel(int kind, const char *given, uint32_t device_id) {
    const char *name = given ? given : "";
    if (may_be_mangled(name) && pyroctx_enabled())
        name = demangled(name);
    AS_CALL(pyroctx_begin_named(kind, name, detail_of(device_id), &owners[kind], fence_if_ours()),
            .kind = kind, .name = given, .device_id = device_id);
}

/* Whether a kernel has a label and runs on a backend's first device, as nearly all do. */
static inline bool is_plain(const char *name, uint32_t device_id) {
    return name && !may_be_mangled(name) && device_id >> KOKKOS_BACKEND_SHIFT < KOKKOS_BACKENDS &&
           (device_id >> KOKKOS_DEVICE_SHIFT) % KOKKOS_DEVICES == 0;
}

/* Kokkos only passes a kernel's id back at its end, so we let the next tool set the id.
 * The rare cases are separate functions, so that the usual case saves no registers and ends in a
 * tail call to the bus. */
#define KERNEL(name, its_kind)                                                                     \
    __attribute__((noinline)) static void begin_any_##name(const char *text, uint32_t device,      \
                                                           uint64_t *id) {                         \
        KOKKOS_CALL(next_tool, begin_parallel_##name, text, device, id);                           \
        begin_kernel(its_kind, text, device);                                                      \
    }                                                                                              \
    void kokkosp_begin_parallel_##name(const char *text, uint32_t device, uint64_t *id) {          \
        *id = 0;                                                                                   \
        if (next_tool.begin_parallel_##name || has_listeners() || !is_plain(text, device))         \
            begin_any_##name(text, device, id);                                                    \
        else                                                                                       \
            pyroctx_begin_named(its_kind, text, &first_devices[device >> KOKKOS_BACKEND_SHIFT],    \
                                &owners[its_kind], fence_if_ours());                               \
    }                                                                                              \
    __attribute__((noinline)) static void end_and_pass_on_##name(uint64_t id) {                    \
        AS_CALL(pyroctx_end_named(&owners[its_kind], fence_if_ours()), .kind = KOKKOS_OTHER_CALL); \
        KOKKOS_CALL(next_tool, end_parallel_##name, id);                                           \
    }                                                                                              \
    void kokkosp_end_parallel_##name(uint64_t id) {                                                \
        if (next_tool.end_parallel_##name || has_listeners())                                      \
            end_and_pass_on_##name(id);                                                            \
        else                                                                                       \
            pyroctx_end_named(&owners[its_kind], fence_if_ours());                                 \
    }

KERNEL(for, PYROCTX_FOR)
KERNEL(reduce, PYROCTX_REDUCE)
KERNEL(scan, PYROCTX_SCAN)

void kokkosp_push_profile_region(const char *name) {
    KOKKOS_CALL(next_tool, push_profile_region, name);
    AS_CALL(pyroctx_begin_named(PYROCTX_REGION, name ? name : "", NULL, &owners[PYROCTX_REGION],
                                fence_if_ours()),
            .kind = PYROCTX_REGION);
}

void kokkosp_pop_profile_region(void) {
    AS_CALL(pyroctx_end_named(&owners[PYROCTX_REGION], fence_if_ours()), .kind = KOKKOS_OTHER_CALL);
    KOKKOS_CALL(next_tool, pop_profile_region);
}

void kokkosp_begin_fence(const char *name, uint32_t device, uint64_t *id) {
    static const char FOR_TOOLS[] = "Kokkos::Tools::";
    *id = 0;
    KOKKOS_CALL(next_tool, begin_fence, name, device, id);
    name = name ? name : "";
    /* A fence that Kokkos makes for the sake of tools is no part of the program. */
    bool for_tools = strncmp(name, FOR_TOOLS, sizeof FOR_TOOLS - 1) == 0;
    bool all_devices = device == GLOBAL_FENCE || device == DEEP_COPY_FENCE;
    const pyroctx_event *detail = all_devices ? NULL : detail_of(device);
    AS_CALL(pyroctx_begin_named(PYROCTX_FENCE, for_tools ? NULL : name, detail,
                                &owners[PYROCTX_FENCE], NULL),
            .kind = PYROCTX_FENCE, .device_id = device);
}

void kokkosp_end_fence(uint64_t id) {
    pyroctx_end(&owners[PYROCTX_FENCE]);
    KOKKOS_CALL(next_tool, end_fence, id);
}

void kokkosp_begin_deep_copy(kokkos_space to, const char *to_name, const void *to_address,
                             kokkos_space from, const char *from_name, const void *from_address,
                             uint64_t nbytes) {
    KOKKOS_CALL(next_tool, begin_deep_copy, to, to_name, to_address, from, from_name, from_address,
                nbytes);
    pyroctx_event copy = {.nbytes = nbytes};
    const char *name = NULL;
    if (pyroctx_enabled() && pyroctx_interest_in(PYROCTX_DEEP_COPY)) {
        name = to_name ? to_name : "";
        copy.space = space_name(&to);
        copy.src_name = label_of(from_name);
        copy.src_space = space_name(&from);
    }
    AS_CALL(pyroctx_begin_named(PYROCTX_DEEP_COPY, name, &copy, &owners[PYROCTX_DEEP_COPY], NULL),
            .kind = PYROCTX_DEEP_COPY, .address = to_address, .src_address = from_address);
    pyroctx_release(copy.space);
    pyroctx_release(copy.src_name);
    pyroctx_release(copy.src_space);
}

void kokkosp_end_deep_copy(void) {
    pyroctx_end(&owners[PYROCTX_DEEP_COPY]);
    KOKKOS_CALL(next_tool, end_deep_copy);
}

void kokkosp_profile_event(const char *name) {
    KOKKOS_CALL(next_tool, profile_event, name);
    pyroctx_mark(name);
}

void kokkosp_declare_metadata(const char *key, const char *value) {
    KOKKOS_CALL(next_tool, declare_metadata, key, value);
    pyroctx_declare_metadata(key, value);
}

static void mark_dual_view(bool is_sync, const char *name, const void *address, bool device) {
    const char *what = is_sync ? "sync to" : "modified on";
    char *text;
    if (pyroctx_enabled() &&
        asprintf(&text, "DualView %s %s: %s", what, device ? "device" : "host", name) >= 0) {
        AS_CALL(pyroctx_mark(text), .kind = PYROCTX_MARK, .name = name, .address = address,
                .is_sync = is_sync, .on_device = device);
        free(text);
    }
}

void kokkosp_dual_view_sync(const char *name, const void *address, bool to_device) {
    KOKKOS_CALL(next_tool, dual_view_sync, name, address, to_device);
    mark_dual_view(true, name, address, to_device);
}

void kokkosp_dual_view_modify(const char *name, const void *address, bool on_device) {
    KOKKOS_CALL(next_tool, dual_view_modify, name, address, on_device);
    mark_dual_view(false, name, address, on_device);
}
