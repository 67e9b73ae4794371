/* Decides when marks are recorded, and sends them to the bus. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "marks.h"

interface nvtx = {.variable = "_PYROCTX_NVTX_MATCHED"};
interface roctx = {.variable = "_PYROCTX_ROCTX_MATCHED"};

static __thread bool muted;

/* Returns false if the folder exists already or has no path; true otherwise, even if mkdir
 * fails. */
static bool make_folder(const interface *api, const char *below) {
    const char *top = getenv(api->variable);
    char path[PATH_MAX];
    if (!top || snprintf(path, sizeof path, "%s/%s", top, below) >= PATH_MAX)
        return false;
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    return mkdir(path, 0777) == 0 || errno != EEXIST;
}

void note_once(const interface *api, const char *key, const char *text) {
    int error = errno;
    if (make_folder(api, key))
        pyroctx_warn("%s", text);
    errno = error;
}

static bool python_runs(void) {
    int (*is_initialized)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    dlerror(); /* clear our error, or the program's dlerror would return it */
    return is_initialized && is_initialized();
}

/* Starts the tools, unless Python is running: Python starts them and the instrumenters by itself,
 * and asking it to would take the GIL. pyroctx_initialize blocks other threads until the tools are
 * ready. */
__attribute__((noinline)) static void start(interface *api) {
    int error = errno, none = 0;
    if (!api->on_bus && !python_runs()) {
        pyroctx_initialize();
        atomic_compare_exchange_strong(&api->listeners, &none, 1);
        api->on_bus = true;
    }
    if (api->listeners)
        make_folder(api, "");
    api->started = true;
    errno = error;
}

bool is_heard(interface *api) {
    if (!atomic_load_explicit(&api->started, memory_order_acquire))
        start(api);
    return atomic_load_explicit(&api->listeners, memory_order_relaxed) && pyroctx_enabled();
}

/* An ignored push still gets a frame, or its pop would close the enclosing push. */
void send_unheard_push(interface *api, const void *owner) {
    if (atomic_load_explicit(&api->on_bus, memory_order_relaxed))
        pyroctx_begin_named(PYROCTX_REGION, NULL, NULL, owner, NULL);
}

void send_push(interface *api, const void *owner, const char *name) {
    if (!is_heard(api) || muted) {
        send_unheard_push(api, owner);
        return;
    }
    char *cut = name ? name_without_details(name) : NULL;
    pyroctx_begin_named(PYROCTX_REGION, cut ? cut : name ? name : "", NULL, owner, NULL);
    if (cut)
        free(cut);
}

void send_pop(interface *api, const void *owner) {
    if (atomic_load_explicit(&api->on_bus, memory_order_relaxed))
        pyroctx_end(owner);
}

uint64_t send_start(interface *api, const char *name) {
    if (!is_heard(api))
        return 0;
    char *cut = name ? name_without_details(name) : NULL;
    uint64_t id = pyroctx_start(cut ? cut : name);
    free(cut);
    return id;
}

void send_mark(interface *api, const char *name) {
    if (is_heard(api))
        pyroctx_mark(name);
}

/* ---- For __init__.py ---- */

static void add_listeners(interface *api, int change) {
    api->on_bus = true;
    api->listeners += change;
    api->started = false; /* so that the next mark is credited to the current instrumenter */
}

PYROCTX_API void pyroctx_nvtx_listen(int change) {
    add_listeners(&nvtx, change);
}

PYROCTX_API void pyroctx_roctx_listen(int change) {
    add_listeners(&roctx, change);
}

PYROCTX_API void pyroctx_marks_mute(bool on) {
    muted = on;
}
