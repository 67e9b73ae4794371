/* The program's calls of the driver. This runs on the program's threads, twice for each launch. */
#include <stdatomic.h>
#include <string.h>

#include "parts.h"

enum { MAX_CALLBACK_ID = 2048 };

typedef enum {
    IGNORED,
    KERNEL,
    KERNEL_EX,
    OTHER_WORK,
    BEGIN_CAPTURE,
    END_CAPTURE,
    /* Watched only on request, from here on. */
    ALLOC,
    ALLOC_PITCH,
    FREE,
    MAP,
    UNMAP,
} role;

/* Matched by prefix, so that each release's new variants are found. The first match holds. */
static const struct {
    const char *prefix;
    role role;
} prefixes[] = {
    {"cuLaunchKernelEx", KERNEL_EX},
    {"cuLaunchKernel", KERNEL},
    {"cuLaunchHostFunc", IGNORED},
    {"cuLaunch", OTHER_WORK},
    {"cuGraphLaunch", OTHER_WORK},
    {"cuMemcpy", OTHER_WORK},
    {"cuMemset", OTHER_WORK},
    {"cuStreamBeginCapture", BEGIN_CAPTURE},
    {"cuStreamEndCapture", END_CAPTURE},
    {"cuMemAlloc_v2", ALLOC},
    {"cuMemAllocManaged", ALLOC},
    {"cuMemAllocAsync", ALLOC},
    {"cuMemAllocFromPoolAsync", ALLOC},
    {"cuMemAllocPitch_v2", ALLOC_PITCH},
    {"cuMemFree_v2", FREE},
    {"cuMemFreeAsync", FREE},
    {"cuMemMapArray", IGNORED},
    {"cuMemMap", MAP},
    {"cuMemUnmap", UNMAP},
};

static uint8_t roles[MAX_CALLBACK_ID];
/* A launch into a graph that is being captured runs nothing, so it needs no record. */
static _Atomic int captures;

static role role_of(const char *name) {
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(name, prefixes[i].prefix, strlen(prefixes[i].prefix)) == 0)
            return prefixes[i].role;
    return IGNORED;
}

void calls_watch(void *subscriber, bool allocations) {
    for (uint32_t id = 1; id < MAX_CALLBACK_ID; id++) {
        const char *name = NULL;
        if (cupti.GetCallbackName(CB_DOMAIN_DRIVER_API, id, &name) || !name)
            continue;
        roles[id] = role_of(name);
        if (roles[id] != IGNORED && (allocations || roles[id] < ALLOC))
            cupti.EnableCallback(1, subscriber, CB_DOMAIN_DRIVER_API, id);
    }
}

static void launching(role what, const callback_data *call) {
    const launch_params *plain = call->functionParams;
    const launch_ex_params *extended = call->functionParams;
    uintptr_t stream = 0;
    if (what == KERNEL)
        stream = (uintptr_t)call->context ^ (uintptr_t)plain->hStream;
    else if (what == KERNEL_EX && extended->config)
        stream = (uintptr_t)call->context ^ (uintptr_t)extended->config->hStream;
    launch made = {.id = call->correlationId, .heard = pyroctx_enabled()};
    made.path = attribution_of_launch(stream, &made.thread_id);
    made.needs_record = made.heard && what != OTHER_WORK && !captures;
    launches_add(made);
}

/* Frees come before the call, since another thread may get the address as soon as it is free. */
static void entering(role what, const callback_data *call) {
    const map_params *block = call->functionParams;
    if (what == KERNEL || what == KERNEL_EX || what == OTHER_WORK)
        launching(what, call);
    else if (what == FREE)
        memory_freed(block->ptr);
    else if (what == UNMAP)
        memory_unmapped(block->ptr, block->size);
    else if (what == END_CAPTURE && atomic_fetch_sub(&captures, 1) <= 0)
        captures++; /* it began before we did */
}

static void failed(role what, const callback_data *call) {
    launch nothing;
    if (what == KERNEL || what == KERNEL_EX)
        launches_finish(call->correlationId, &nothing);
}

static void succeeded(role what, const callback_data *call) {
    const alloc_params *plain = call->functionParams;
    const alloc_pitch_params *pitched = call->functionParams;
    const map_params *block = call->functionParams;
    if (what == BEGIN_CAPTURE)
        captures++;
    else if (what == ALLOC)
        memory_allocated(call->functionName, *plain->dptr, plain->bytesize);
    else if (what == ALLOC_PITCH)
        memory_allocated(call->functionName, *pitched->dptr, *pitched->pPitch * pitched->Height);
    else if (what == MAP)
        memory_mapped(call->functionName, block->ptr, block->size);
}

void calls_callback(void *user, uint32_t domain, uint32_t id, const void *data) {
    (void)user;
    const callback_data *call = data;
    if (domain != CB_DOMAIN_DRIVER_API || id >= MAX_CALLBACK_ID)
        return;
    if (call->callbackSite == API_ENTER)
        entering(roles[id], call);
    else if (*call->functionReturnValue)
        failed(roles[id], call);
    else
        succeeded(roles[id], call);
}
