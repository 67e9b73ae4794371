/* Notices each libroctx64 as it is loaded, whoever loads it and by whatever name or path.
 *
 * The start-up code of every shared library calls __gmon_start__, gprof's hook, if the global scope
 * defines it. That happens once the library is linked, and before the constructors of libraries
 * that depend on it. So nothing has to be patched or loaded in advance, and dlopen searches as
 * usual.
 *
 * Every process of the job loads this file, shells too, so libnative_marks.so is loaded only when a
 * rocTX appears. All of this runs under the dynamic linker's lock, or before main. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "pyroctx.h"

enum { MAX_FOUND = 16 };

typedef struct {
    struct dl_phdr_info found[MAX_FOUND];
    int count;
    unsigned long long loads;
} search;

static bool may_look; /* false before our constructor runs, and during look() */
static unsigned long long loads_seen;

static int look_at(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    search *all = context;
    if (library->dlpi_adds == loads_seen)
        return 1;
    all->loads = library->dlpi_adds;
    if (strstr(basename(library->dlpi_name), "roctx") && all->count < MAX_FOUND)
        all->found[all->count++] = *library;
    return 0;
}

static void *load_the_rest(void) {
    Dl_info ours;
    char path[PATH_MAX];
    if (!dladdr(&may_look, &ours))
        return NULL;
    snprintf(path, sizeof path, "%.*s../libnative_marks.so",
             (int)(basename(ours.dli_fname) - ours.dli_fname), ours.dli_fname);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return library ? dlsym(library, "pyroctx_roctx_loaded") : NULL;
}

__attribute__((noinline)) static void look(void) {
    static void (*loaded)(const struct dl_phdr_info *);
    may_look = false;
    int error = errno;
    search all = {.loads = loads_seen};
    dl_iterate_phdr(look_at, &all);
    loads_seen = all.loads;
    for (int i = 0; i < all.count && (loaded || (loaded = load_the_rest())); i++)
        loaded(&all.found[i]);
    errno = error;
    may_look = true;
}

/* The first calls come before a sanitizer has started. */
__attribute__((no_sanitize("address"))) PYROCTX_API void __gmon_start__(void) {
    if (may_look)
        look();
}

__attribute__((constructor)) static void start(void) {
    look();
}
