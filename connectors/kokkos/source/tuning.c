/* Forwards Kokkos's tuning calls to one tool: the next in KOKKOS_TOOLS_LIBS, or a listed one. */
#include <stdlib.h>

#include "source.h"

static const kokkos_tool *tuner = &next_tool;
static bool has_tuner, decided;

void tuning_decide(void) {
    bool taken = next_tool.request_values;
    bool listed = listeners->pick_tuner && listeners->pick_tuner(taken);
    if (listed || (listeners->pick_tuner && !kokkos_tuning_rank(&next_tool)))
        tuner = &listeners->calls;
    has_tuner = taken || listed;
    decided = true;
}

#define X(name, parameters, ...)                \
    static void pass_on_##name parameters {     \
        KOKKOS_CALL(*tuner, name, __VA_ARGS__); \
    }
KOKKOS_TUNING_CALLS(X)
#undef X

#define EXPORT(name) \
    __typeof__(kokkosp_##name) kokkosp_##name __attribute__((alias("pass_on_" #name)))
EXPORT(declare_input_type);
EXPORT(declare_output_type);
EXPORT(begin_context);
EXPORT(end_context);
EXPORT(declare_optimization_goal);

/* Kokkos treats any library that exports kokkosp_request_values as a tuner, and then picks other
 * team sizes, even if the function does nothing. So it is an indirect function, and this is its
 * resolver: dlsym gets null unless there is a tuner to forward the call to.
 *
 * Kokkos looks it up just before it calls kokkosp_init_library, so the tools may have to start
 * here. They do so only if a library is listed, since only a library can be a tuner, and dlsym
 * holds the linker's lock. The linker also runs this resolver when it loads a tool that calls its
 * own function of this name. */
static __typeof__(kokkosp_request_values) *find_request_values(void) {
    if (!decided && connect_to_tools(0)) {
        const char *listed = getenv("PYROCTX_TOOLS_LIBS");
        if (listed && strcasestr(listed, ".so"))
            start_tools();
        tuning_decide();
    }
    return has_tuner ? pass_on_request_values : NULL;
}

__typeof__(kokkosp_request_values) kokkosp_request_values
    __attribute__((ifunc("find_request_values")));
