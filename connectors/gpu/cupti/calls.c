/* The callback for the program's driver calls. It runs on the calling thread, twice per launch. */
#include <stdatomic.h>
#include <string.h>

#include "parts.h"

enum { MAX_CALLBACK_ID = 2048 };

typedef enum {
    NO_CALL,
    IGNORED,
    KERNEL,
    KERNEL_EX,
    OTHER_WORK,
    GRAPH_LAUNCH,
    GRAPH_CHANGE, /* as unsafe during a detach as a launch */
    GRAPH_MADE,
    LOAD, /* loads code, which must not overlap a detach */
    BEGIN_CAPTURE,
    END_CAPTURE,
    /* The roles from here on are watched only if allocations are wanted. */
    ALLOC,
    ALLOC_PITCH,
    FREE,
    MAP,
    UNMAP,
} role;

/* Matched by prefix, so that each release's new variants are found. The first match wins. */
static const struct {
    const char *prefix;
    role role;
} prefixes[] = {
    {"cuLaunchKernelEx", KERNEL_EX},
    {"cuLaunchKernel", KERNEL},
    {"cuLaunchHostFunc", IGNORED},
    {"cuLaunch", OTHER_WORK},
    {"cuGraphLaunch", GRAPH_LAUNCH},
    {"cuGraphInstantiate", GRAPH_MADE},
    {"cuGraphUpload", GRAPH_CHANGE},
    {"cuGraphExecUpdate", GRAPH_CHANGE},
    {"cuMemcpy", OTHER_WORK},
    {"cuMemset", OTHER_WORK},
    {"cuModuleLoad", LOAD},
    {"cuModuleUnload", LOAD},
    {"cuModuleGetFunction", LOAD},
    {"cuLibrary", LOAD},
    {"cuKernelGetFunction", LOAD},
    {"cuFuncLoad", LOAD},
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
/* The number of open stream captures. A captured launch runs nothing, so it needs no record. */
static _Atomic int captures;
static _Atomic uint32_t attachments; /* how often CUPTI was attached */
static uint32_t attachments_before;  /* the attachments of earlier sessions */
static _Atomic int under_way;        /* threads that are in a watched call */
static void *_Atomic first_context;
static _Atomic bool wants_allocations, wants_loads;

static role role_of(const char *name) {
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(name, prefixes[i].prefix, strlen(prefixes[i].prefix)) == 0)
            return prefixes[i].role;
    return IGNORED;
}

void calls_prepare(bool detaches) {
    wants_loads = detaches;
    first_context = NULL;
    attachments_before = attachments;
}

void calls_start(void) {
    captures = under_way = 0;
    for (uint32_t id = 1; !attachments && id < MAX_CALLBACK_ID; id++) {
        const char *name = NULL;
        if (cupti.GetCallbackName(CB_DOMAIN_DRIVER_API, id, &name) == 0 && name)
            roles[id] = role_of(name);
    }
    attachments++;
}

static bool is_watched(role what) {
    if (what == LOAD)
        return wants_loads;
    return what > IGNORED && (what < ALLOC || wants_allocations);
}

void calls_watch(void *subscriber, bool allocations) {
    wants_allocations = allocations;
    for (uint32_t id = 1; id < MAX_CALLBACK_ID; id++)
        if (is_watched(roles[id]))
            cupti.EnableCallback(1, subscriber, CB_DOMAIN_DRIVER_API, id);
}

void calls_watch_no_others(void *subscriber) {
    for (uint32_t id = 1; id < MAX_CALLBACK_ID; id++)
        if (roles[id] != NO_CALL && !is_watched(roles[id]))
            cupti.EnableCallback(0, subscriber, CB_DOMAIN_DRIVER_API, id);
}

bool calls_came_back(void) {
    return attachments > attachments_before + 1;
}

bool calls_under_way(void) {
    return under_way > 0;
}

bool calls_capturing(void) {
    return captures;
}

/* Detects a capture that began while CUPTI was detached. The default stream is never captured. */
static void look_for_capture(void *stream) {
    static __thread struct {
        void *stream;
        uint32_t attachment;
    } asked;
    int status = 0;
    if (!stream || (asked.stream == stream && asked.attachment == attachments))
        return;
    asked.stream = stream;
    asked.attachment = attachments;
    if (cuda.is_capturing(stream, &status) == 0 && status)
        atomic_compare_exchange_strong(&captures, &(int){0}, 1);
}

/* Forbids detaching once a second context is used. A detach waits for the device, and one device's
 * work may depend on a launch that a blocked thread has yet to make on another. */
static void note_context(void *context) {
    void *first = first_context;
    if (first != context && context &&
        (first || !atomic_compare_exchange_strong(&first_context, &first, context)) &&
        first != context)
        attachment_stay("the process launches in several contexts, as on several GPUs");
}

static void launching(role what, const callback_data *call) {
    const launch_params *plain = call->functionParams;
    const launch_ex_params *extended = call->functionParams;
    void *stream = NULL;
    if (what == KERNEL)
        stream = plain->hStream;
    else if (what == KERNEL_EX && extended->config)
        stream = extended->config->hStream;
    uintptr_t key = what == OTHER_WORK ? 0 : (uintptr_t)call->context ^ (uintptr_t)stream;
    if (calls_came_back())
        look_for_capture(stream);
    note_context(call->context);
    launch made = {.id = call->correlationId};
    uint32_t owner_id = 0;
    made.path = attribution_of_launch(key, &made.thread_id, &owner_id);
    windows_launch(&made, owner_id);
    made.needs_record = made.heard && what != OTHER_WORK && !captures;
    launches_add(made);
}

static void end_capture(void) {
    if (atomic_fetch_sub(&captures, 1) <= 0)
        captures++; /* the capture began before we attached */
}

/* A free is sent before the call, since another thread may get the address once it is free. */
static void entering(role what, const callback_data *call) {
    const map_params *block = call->functionParams;
    if (what == GRAPH_LAUNCH || what == GRAPH_CHANGE || what == GRAPH_MADE || what == BEGIN_CAPTURE)
        attachment_saw_graph(what == GRAPH_LAUNCH || what == GRAPH_CHANGE);
    if (what == GRAPH_LAUNCH)
        launching(OTHER_WORK, call);
    else if (what == KERNEL || what == KERNEL_EX || what == OTHER_WORK)
        launching(what, call);
    else if (what == FREE)
        memory_freed(block->ptr);
    else if (what == UNMAP)
        memory_unmapped(block->ptr, block->size);
    else if (what == BEGIN_CAPTURE)
        captures++;
}

static void failed(role what, const callback_data *call) {
    launch nothing;
    if (what == KERNEL || what == KERNEL_EX)
        launches_finish(call->correlationId, &nothing);
    else if (what == BEGIN_CAPTURE || what == END_CAPTURE)
        end_capture();
}

static void succeeded(role what, const callback_data *call) {
    const alloc_params *plain = call->functionParams;
    const alloc_pitch_params *pitched = call->functionParams;
    const map_params *block = call->functionParams;
    if (what == END_CAPTURE)
        end_capture();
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
    if (domain != CB_DOMAIN_DRIVER_API)
        return;
    /* Just before a detach, the callback is enabled for every call, not only the watched ones. */
    role what = id < MAX_CALLBACK_ID && is_watched(roles[id]) ? roles[id] : IGNORED;
    /* Calls can nest, and our own callbacks make some, so track the depth. A new attach resets it,
     * which forgets a call that was in progress. */
    static __thread struct {
        uint32_t attachment, depth;
        bool capturing;
    } own;
    if (own.attachment != attachments) {
        own.attachment = attachments;
        own.depth = own.capturing = 0;
    }
    if (call->callbackSite == API_ENTER) {
        if (what != IGNORED && !own.depth++)
            under_way++;
        entering(what, call);
        return;
    }
    if (what != IGNORED) {
        (*call->functionReturnValue ? failed : succeeded)(what, call);
        if (what == BEGIN_CAPTURE || what == END_CAPTURE)
            own.capturing = what == BEGIN_CAPTURE && !*call->functionReturnValue;
        if (own.depth && !--own.depth) {
            windows_call_returns();
            under_way--;
            if (!own.capturing) /* the detach waits for this capture, so do not block it */
                standstill_call_returns();
        }
    }
    if (!own.depth)
        attachment_call_returns();
}
