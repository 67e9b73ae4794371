/* Handles Kokkos's start and finish: starts our tools, loads the next tool in KOKKOS_TOOLS_LIBS,
 * and decides whether Kokkos or pyroctx fences. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "source.h"

kokkos_tool next_tool;
kokkos_listeners *listeners = &(kokkos_listeners){0};
fence_function *_Atomic our_fence;
pyroctx_event first_devices[KOKKOS_BACKENDS];
const pyroctx_label *host_space;

static int kokkos_copies; /* how many are running: each Python extension may bring its own */
static bool connected, started_tools, we_fence;
static void (*kokkos_fence)(uint32_t device_id);

static void fence_all_devices(void) {
    kokkos_fence(GLOBAL_FENCE);
}

__attribute__((constructor)) static void make_labels(void) {
    host_space = label_of("Host");
    for (int i = 0; i < KOKKOS_BACKENDS; i++)
        first_devices[i] = (pyroctx_event){.space = label_of(kokkos_backends[i].name),
                                           .device = kokkos_backends[i].has_devices};
}

/* Chains tools as upstream's sampler and filter do: each tool is told its position in the list, not
 * counting empty entries, and loads the next one. */
static void load_next_tool(int place) {
    const char *list = getenv("KOKKOS_TOOLS_LIBS");
    list = list ? list : getenv("KOKKOS_PROFILE_LIBRARY");
    for (int i = 0; list && i <= place; i++) {
        list += strcspn(list, ";");
        list += strspn(list, ";");
    }
    char *path = list ? strndup(list, strcspn(list, ";")) : NULL;
    if (path && *path) {
        void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
        if (!library)
            pyroctx_warn("KOKKOS_TOOLS_LIBS: cannot load %s", dlerror());
        else if (dlsym(library, "kokkosp_init_library") != kokkosp_init_library) /* listed twice */
            kokkos_find_callbacks(library, &next_tool);
    }
    free(path);
}

static void find_listeners(void) {
    Dl_info ours;
    char path[PATH_MAX];
    if (!dladdr(&next_tool, &ours))
        return;
    snprintf(path, sizeof path, "%.*skokkos/tool/libkokkos_tool.so",
             (int)(basename(ours.dli_fname) - ours.dli_fname), ours.dli_fname);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    kokkos_listeners *found = library ? dlsym(library, "pyroctx_kokkos_listeners") : NULL;
    listeners = found ? found : listeners;
}

bool connect_to_tools(int place) {
    if (connected)
        return false;
    connected = true;
    find_listeners();
    load_next_tool(place);
    return true;
}

void start_tools(void) {
    bool tools_were_on = pyroctx_enabled();
    listeners->kokkos_is_starting = true;
    pyroctx_initialize();
    listeners->kokkos_is_starting = false;
    started_tools |= !tools_were_on && pyroctx_enabled();
}

void kokkosp_init_library(int place, uint64_t version, uint32_t count, void *devices) {
    kokkos_copies++;
    connect_to_tools(place);
    start_tools();
    tuning_decide();
    connected = false; /* the list may have changed by the time that another Kokkos starts */
    KOKKOS_CALL(next_tool, init_library, place + 1, version, count, devices);
}

void kokkosp_finalize_library(void) {
    our_fence = NULL; /* the fence function may belong to this copy of Kokkos */
    listeners->fence = NULL;
    KOKKOS_CALL(next_tool, finalize_library);
    if (kokkos_copies && !--kokkos_copies && started_tools) {
        started_tools = false;
        pyroctx_finalize();
    }
}

/* Kokkos asks only once whether to fence. We let it fence if every kernel will be timed from now
 * on. Under a filter, sampling or a session, that would slow untimed kernels, so we fence
 * instead. */
void kokkosp_request_tool_settings(uint32_t count, kokkos_settings *settings) {
    bool next_needs = next_tool.begin_parallel_for || next_tool.push_profile_region;
    if (next_tool.request_tool_settings) {
        next_tool.request_tool_settings(count, settings);
        next_needs = settings->fences;
    }
    const char *forced = getenv("_PYROCTX_KOKKOS_FENCE"); /* set by __init__.py */
    const char *tools = getenv("PYROCTX_TOOLS_LIBS");
    bool automatic = !forced || !*forced, needs;
    if (!automatic)
        needs = *forced == '1';
    else if (kokkos_copies > 1) /* we cannot tell which copy's fence an event needs */
        needs = pyroctx_interest_in(PYROCTX_FOR) >= PYROCTX_WANTS_FENCES ||
                pyroctx_interest_in(PYROCTX_REGION) >= PYROCTX_WANTS_FENCES;
    else
        needs = tools && *tools && pyroctx_interest_in(PYROCTX_FOR) == PYROCTX_WANTS_ALL_FENCES;
    settings->fences = needs || next_needs;
    we_fence = automatic && kokkos_copies == 1 && !settings->fences;
}

void kokkosp_provide_tool_programming_interface(uint32_t count, kokkos_actions actions) {
    if (we_fence && count && actions.fence) {
        kokkos_fence = actions.fence;
        our_fence = fence_all_devices;
    }
    listeners->fence = count && kokkos_copies == 1 ? actions.fence : NULL;
    KOKKOS_CALL(next_tool, provide_tool_programming_interface, count, actions);
}

void kokkosp_print_help(char *program) {
    puts("pyroctx takes no arguments: PYROCTX_TOOLS_LIBS picks its tools, which `pyroctx tools` "
         "lists.");
    KOKKOS_CALL(listeners->calls, print_help, program);
    KOKKOS_CALL(next_tool, print_help, program);
}

void kokkosp_parse_args(int count, char **arguments) {
    KOKKOS_CALL(listeners->calls, parse_args, count, arguments);
    KOKKOS_CALL(next_tool, parse_args, count, arguments);
}
