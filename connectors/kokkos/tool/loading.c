/* Loading, starting and finishing a library in PYROCTX_TOOLS_LIBS. */
#include "tool.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

static void close_tool(pyroctx_tool *tool) {
    adapter *self = tool->context;
    if (self->forked)
        return;
    if (pthread_mutex_lock(&self->lock))
        return; /* the tool called exit(), and we are still inside it */
    KOKKOS_CALL(self->calls, finalize_library);
    self->calls = (kokkos_tool){0};
    tdestroy(self->blocks, free);
    self->blocks = NULL;
    pthread_mutex_unlock(&self->lock);
    if (self->ended_early)
        pyroctx_warn("%s cannot take overlap, so %" PRIu64 " call(s) were ended early for it: its "
                     "counts are right, and those times are too short.",
                     self->name, self->ended_early);
    if (pyroctx_setting(tool, "pyroctx.every") || pyroctx_setting(tool, "pyroctx.share"))
        pyroctx_warn("%s was sampled: its figures cover only the sampled calls.", self->name);
    /* Not freed: a thread that the bus gave up waiting for may still take the lock. */
    adapter_leave(self);
}

static void forked(pyroctx_tool *tool) {
    adapter_forked(tool->context);
}

static void pass_own_arguments(adapter *self, const char *text) {
    char *words = strdup(text), *rest;
    char **arguments = words ? calloc(strlen(text) + 2, sizeof *arguments) : NULL;
    if (arguments) {
        int count = 1;
        arguments[0] = program_invocation_name;
        while ((arguments[count] = strtok_r(count == 1 ? words : NULL, " \t", &rest)))
            count++;
        adapter_give_arguments(self, count, arguments);
    }
    free(arguments);
    free(words);
}

/* Makes the start-up calls in the order that Kokkos does. */
static void start(pyroctx_tool *tool, adapter *self) {
    kokkos_settings settings = {.fences = true};
    KOKKOS_CALL(self->calls, init_library, 0, KOKKOS_INTERFACE, 0, NULL);
    KOKKOS_CALL(self->calls, request_tool_settings, 1, &settings);
    KOKKOS_CALL(self->calls, provide_tool_programming_interface, 1,
                (kokkos_actions){.fence = fence_for_tool});
    const char *own = pyroctx_setting(tool, "args");
    if (own && *own)
        self->takes_arguments = NEVER;
    else
        self->takes_arguments = pyroctx_kokkos_listeners.kokkos_is_starting ? ALWAYS : IF_ANY;
    if (self->takes_arguments != ALWAYS)
        pass_own_arguments(self, own ? own : "");
    tool->flags = settings.fences && (tool->kinds & PYROCTX_SPANS) ? PYROCTX_NEEDS_FENCES : 0;
}

__attribute__((format(printf, 1, 0))) static const char *refuse(const char *format,
                                                                const char *detail) {
    static __thread char text[1024];
    snprintf(text, sizeof text, format, detail);
    return text;
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    const char *path = pyroctx_setting(tool, "pyroctx.library");
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return refuse("not a shared library that can be loaded: %s", dlerror());
    const char *(*open_native)(pyroctx_tool *) = dlsym(library, "pyroctx_tool_open");
    if (open_native)
        return open_native(tool);

    kokkos_tool calls;
    if (!kokkos_find_callbacks(library, &calls))
        return refuse("%s is no tool: it exports no kokkosp_* function that Kokkos calls, and no "
                      "pyroctx_tool_open. In C++, declare them extern \"C\".",
                      path);
    adapter *self = malloc(sizeof *self);
    if (!self)
        return "out of memory";
    *self = (adapter){.calls = calls,
                      .library = library,
                      .name = basename(path),
                      .lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP};
    if (!adapter_join(self)) {
        free(self);
        return refuse("%s is running already, and a Kokkos tool can run only once at a time.",
                      path);
    }
    tool->abi = PYROCTX_ABI;
    tool->context = self;
    tool->forked = forked;
    tool->close = close_tool;
    stream_connect(tool);
    start(tool, self);
    return NULL;
}
