/* The interface between Kokkos and its tools, and the loading of such a tool.
 * Load on one thread at a time. A loaded library is never closed. */
#ifndef PYROCTX_KOKKOS_H
#define PYROCTX_KOKKOS_H

#include <dlfcn.h>
#include <string.h>

#include "../elf_redirect.h"
#include "pyroctx.h"

enum { KOKKOS_INTERFACE = 20240906 };

typedef struct {
    char name[64];
} kokkos_space;

typedef struct {
    bool fences;
    bool unused[255];
} kokkos_settings;

typedef struct {
    void (*fence)(uint32_t device_id);
    void (*unused[31])(void);
} kokkos_actions;

/* A tuning variable's value. We never read it, but it is passed by value, so its size matters. */
typedef struct {
    uint64_t words[10];
} kokkos_value;

/* A device id is the backend (8 bits), the device (7) and the instance (17). */
enum { KOKKOS_BACKEND_SHIFT = 24, KOKKOS_DEVICE_SHIFT = 17, KOKKOS_DEVICES = 128 };
enum { KOKKOS_SERIAL = 0, KOKKOS_CUDA = 2, KOKKOS_BACKENDS = 9 };

static const struct {
    const char *name;
    bool has_devices;
} kokkos_backends[KOKKOS_BACKENDS] = {
    {"Serial", false},  {"OpenMP", false},      {"Cuda", true},
    {"HIP", true},      {"OpenMPTarget", true}, {"HPX", false},
    {"Threads", false}, {"SYCL", true},         {"OpenACC", true},
};

#define KOKKOS_BEGIN (const char *, uint32_t, uint64_t *)
#define KOKKOS_BLOCK kokkos_space, const char *, const void *

/* Every function that Kokkos looks for, without its prefix kokkosp_. */
#define KOKKOS_CALLBACKS(X)                                           \
    X(init_library, (int, uint64_t, uint32_t, void *))                \
    X(finalize_library, (void))                                       \
    X(request_tool_settings, (uint32_t, kokkos_settings *))           \
    X(provide_tool_programming_interface, (uint32_t, kokkos_actions)) \
    X(parse_args, (int, char **))                                     \
    X(print_help, (char *))                                           \
    X(begin_parallel_for, KOKKOS_BEGIN)                               \
    X(end_parallel_for, (uint64_t))                                   \
    X(begin_parallel_reduce, KOKKOS_BEGIN)                            \
    X(end_parallel_reduce, (uint64_t))                                \
    X(begin_parallel_scan, KOKKOS_BEGIN)                              \
    X(end_parallel_scan, (uint64_t))                                  \
    X(begin_fence, KOKKOS_BEGIN)                                      \
    X(end_fence, (uint64_t))                                          \
    X(push_profile_region, (const char *))                            \
    X(pop_profile_region, (void))                                     \
    X(create_profile_section, (const char *, uint32_t *))             \
    X(start_profile_section, (uint32_t))                              \
    X(stop_profile_section, (uint32_t))                               \
    X(destroy_profile_section, (uint32_t))                            \
    X(allocate_data, (KOKKOS_BLOCK, uint64_t))                        \
    X(deallocate_data, (KOKKOS_BLOCK, uint64_t))                      \
    X(begin_deep_copy, (KOKKOS_BLOCK, KOKKOS_BLOCK, uint64_t))        \
    X(end_deep_copy, (void))                                          \
    X(profile_event, (const char *))                                  \
    X(declare_metadata, (const char *, const char *))                 \
    X(dual_view_sync, (const char *, const void *, bool))             \
    X(dual_view_modify, (const char *, const void *, bool))           \
    X(declare_input_type, (const char *, size_t, void *))             \
    X(declare_output_type, (const char *, size_t, void *))            \
    X(request_values, (size_t, size_t, const void *, size_t, void *)) \
    X(begin_context, (size_t))                                        \
    X(end_context, (size_t, kokkos_value))                            \
    X(declare_optimization_goal, (size_t, kokkos_goal))

typedef struct {
    size_t variable;
    int goal;
} kokkos_goal;

/* The tuning callbacks again, with the names of their parameters. */
#define KOKKOS_TUNING_CALLS(X)                                                                   \
    X(declare_input_type, (const char *text, size_t id, void *about), text, id, about)           \
    X(declare_output_type, (const char *text, size_t id, void *about), text, id, about)          \
    X(request_values,                                                                            \
      (size_t context, size_t inputs, const void *given, size_t outputs, void *wanted), context, \
      inputs, given, outputs, wanted)                                                            \
    X(begin_context, (size_t context), context)                                                  \
    X(end_context, (size_t context, kokkos_value value), context, value)                         \
    X(declare_optimization_goal, (size_t context, kokkos_goal goal), context, goal)

/* A tool's functions. Any may be null. */
typedef struct {
#define X(name, parameters) void(*name) parameters;
    KOKKOS_CALLBACKS(X)
#undef X
} kokkos_tool;

#define KOKKOS_CALL(tool, name, ...)  \
    do {                              \
        if ((tool).name)              \
            (tool).name(__VA_ARGS__); \
    } while (0)

/* 2 for a tool that chooses values, 1 for one that only watches the tuning, or else 0. */
static inline int kokkos_tuning_rank(const kokkos_tool *tool) {
#define X(name, ...) || tool->name
    return (false KOKKOS_TUNING_CALLS(X)) + (tool->request_values != NULL);
#undef X
}

/* False if the library has none of the functions. */
static inline bool kokkos_find_callbacks(void *library, kokkos_tool *tool) {
    bool any = false;
#define X(name, parameters) any |= (tool->name = dlsym(library, "kokkosp_" #name)) != NULL;
    KOKKOS_CALLBACKS(X)
#undef X
    elf_bind_to_own(library, "kokkosp_"); /* Kokkos loads its own tool with RTLD_GLOBAL */
    return any;
}

#endif
