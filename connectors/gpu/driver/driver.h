/* The calls that CUDA's driver and HIP share under different names, which drivers.py passes as
 * settings. Each returns 0 for success. Once `driver_context` has found a context, none of them
 * starts the driver or creates a context. The source owns the table, and any thread may call. */
#ifndef PYROCTX_DRIVER_H
#define PYROCTX_DRIVER_H

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "pyroctx.h"

enum { DRIVER_NOT_READY = 600, DRIVER_CAPTURE_RELAXED = 2, DRIVER_MAX_DEVICES = 64 };
enum { DRIVER_FIRST_FAULT = 700, DRIVER_LAST_FAULT = 719 };

typedef struct {
    int (*current_context)(void **context);
    int (*set_context)(void *context);
    int (*context_device)(int *device);
    int (*context_state)(int device, unsigned *flags, int *active);
    int (*name)(char *name, int size, int device);
    int (*event_create)(void **event, unsigned flags);
    int (*event_record)(void *event, void *stream);
    int (*event_query)(void *event);
    int (*event_elapsed)(float *ms, void *begin, void *end);
    int (*is_capturing)(void *stream, int *status);
    int (*capture_mode)(int *mode);
    /* Null for CUDA. Asks the layer below HIP, since any HIP call would start HIP's runtime. */
    int (*system_info)(int attribute, void *value);
    /* Null for CUDA. Both return the thread's last error, and `take_error` also clears it. */
    int (*peek_error)(void), (*take_error)(void);
    unsigned timing_flags; /* flags for a timing-only event; an old HIP refuses them */
} driver;

static inline void *driver_symbol(const pyroctx_tool *tool, void *library, const char *role,
                                  bool *whole) {
    const char *name = pyroctx_setting(tool, role);
    void *found = name ? dlsym(library, name) : NULL;
    *whole &= found || !name;
    return found;
}

/* Null, or what failed. */
static inline const char *driver_load(driver *calls, const pyroctx_tool *tool) {
    void *library = dlopen(pyroctx_setting(tool, "driver"), RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return dlerror();
    bool whole = true;
#define FIND(role) calls->role = driver_symbol(tool, library, #role, &whole)
    FIND(current_context), FIND(set_context), FIND(context_device), FIND(context_state);
    FIND(name), FIND(is_capturing), FIND(capture_mode), FIND(system_info);
    FIND(event_create), FIND(event_record), FIND(event_query), FIND(event_elapsed);
    const char *flags = pyroctx_setting(tool, "timing_flags");
    calls->timing_flags = flags ? (unsigned)strtoul(flags, NULL, 10) : 0;
    FIND(peek_error), FIND(take_error);
#undef FIND
    return whole ? NULL : "the GPU's driver lacks a function";
}

/* False if a call would start HIP's runtime. */
static inline bool driver_started(const driver *calls) {
    uint64_t version;
    return !calls->system_info || calls->system_info(0, &version) == 0;
}

/* The calling thread's context, if the program has made one. */
static inline void *driver_context(const driver *calls, int *device) {
    void *context;
    unsigned flags;
    int active;
    if (!driver_started(calls))
        return NULL;
    if (calls->current_context(&context) || !context || calls->context_device(device))
        return NULL;
    /* HIP gives every thread a context, used or not. */
    return calls->context_state(*device, &flags, &active) == 0 && active ? context : NULL;
}

/* Whether a kernel's fault has killed the calling thread's context. Any call would report it. */
static inline bool driver_faulted(const driver *calls) {
    int status, result = calls->is_capturing(NULL, &status);
    return result >= DRIVER_FIRST_FAULT && result <= DRIVER_LAST_FAULT;
}

/* Puts the device's name in the run's metadata, unless its bit in `named` is set. Do not call this
 * from a tool's begin or end, where the bus would drop the event. */
static inline void driver_declare(const driver *calls, uint32_t device, uint64_t *named) {
    char key[32], name[256];
    if (device >= DRIVER_MAX_DEVICES || *named >> device & 1)
        return;
    *named |= (uint64_t)1 << device;
    snprintf(key, sizeof key, "gpu.%u", device);
    if (calls->name(name, sizeof name, (int)device) == 0)
        pyroctx_declare_metadata(key, name);
}

/* For a tool that started after these devices were named. */
static inline void driver_declare_again(const driver *calls, uint64_t named) {
    uint64_t done = ~named;
    for (uint32_t device = 0; device < DRIVER_MAX_DEVICES; device++)
        driver_declare(calls, device, &done);
}

/* Warns, and returns null for pyroctx_tool_open to return, since an error would stop the job. */
static inline const char *driver_warn_unusable(const char *cause) {
    pyroctx_warn("gpu cannot run here, and the job goes on without it: %s.", cause);
    return NULL;
}

#endif
