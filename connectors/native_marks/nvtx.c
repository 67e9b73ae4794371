/* The profiler that NVTX_INJECTION64_PATH names. Each library has a copy of NVTX, which calls
 * InitializeInjectionNvtx2 at its first use. */
#include "nvtx.h"

#include <stdlib.h>

/* What a push and a pop return with no profiler: NVTX_NO_PUSH_POP_TRACKING. */
enum { NO_LEVEL = -2 };
/* Set in the ids that we give out, so that a stray id cannot end one of the program's own ranges.
 */
#define OUR_RANGE ((uint64_t)1 << 62)

/* Each domain has its own stack, so the domain is the owner of its pushes on the bus. */
static const void *owner_of(const char *domain) {
    return domain ? (const void *)domain : &nvtx;
}

int nvtx_push(const char *domain, const char *name) {
    send_push(&nvtx, owner_of(domain), name);
    return NO_LEVEL;
}

int nvtx_pop(const char *domain) {
    send_pop(&nvtx, owner_of(domain));
    return NO_LEVEL;
}

uint64_t nvtx_start(const char *name) {
    uint64_t id = send_start(&nvtx, name);
    return id ? id | OUR_RANGE : 0;
}

void nvtx_end(uint64_t id) {
    if (id >> 62 == 1)
        pyroctx_stop(id & ~OUR_RANGE);
}

typedef struct {
    const char *text;
    char *converted;
} message;

static void free_message(const message *done) {
    if (done->converted)
        free(done->converted);
}

static message from_wide(const wchar_t *wide) {
    char *converted = name_from_wide(wide);
    return (message){converted, converted};
}

static message from_attributes(const nvtx_attributes *event) {
    int type = event ? event->message_type : 0;
    if (type == NVTX_WIDE)
        return from_wide(event->message);
    return (message){type == NVTX_ASCII || type == NVTX_REGISTERED ? event->message : NULL, NULL};
}

#define MESSAGE __attribute__((cleanup(free_message))) const message

static void mark_ascii(const char *text) {
    send_mark(&nvtx, text);
}

static void mark_wide(const wchar_t *wide) {
    MESSAGE name = from_wide(wide);
    mark_ascii(name.text);
}

static void mark_event(const nvtx_attributes *event) {
    MESSAGE name = from_attributes(event);
    mark_ascii(name.text);
}

static void mark_in(const char *domain, const nvtx_attributes *event) {
    (void)domain;
    mark_event(event);
}

static uint64_t start_wide(const wchar_t *wide) {
    MESSAGE name = from_wide(wide);
    return nvtx_start(name.text);
}

static uint64_t start_event(const nvtx_attributes *event) {
    MESSAGE name = from_attributes(event);
    return nvtx_start(name.text);
}

static uint64_t start_in(const char *domain, const nvtx_attributes *event) {
    (void)domain;
    return start_event(event);
}

static void end_in(const char *domain, uint64_t id) {
    (void)domain;
    nvtx_end(id);
}

static int push_in(const char *domain, const nvtx_attributes *event) {
    MESSAGE name = from_attributes(event);
    return nvtx_push(domain, name.text);
}

static int push_event(const nvtx_attributes *event) {
    return push_in(NULL, event);
}

static int push_ascii(const char *text) {
    return nvtx_push(NULL, text);
}

static int push_wide(const wchar_t *wide) {
    MESSAGE name = from_wide(wide);
    return nvtx_push(NULL, name.text);
}

static int pop(void) {
    return nvtx_pop(NULL);
}

static const char *keep_wide(const wchar_t *wide) {
    MESSAGE name = from_wide(wide);
    return name_kept(name.text);
}

static const char *register_ascii(const char *domain, const char *text) {
    (void)domain;
    return name_kept(text);
}

static const char *register_wide(const char *domain, const wchar_t *wide) {
    (void)domain;
    return keep_wide(wide);
}

/* Indexed by NvtxCallbackIdCore and NvtxCallbackIdCore2. NVTX makes no-ops of the others. */
static void *const CORE[] = {
    [1] = mark_event, [2] = mark_ascii, [3] = mark_wide, [4] = start_event,
    [5] = nvtx_start, [6] = start_wide, [7] = nvtx_end,  [8] = push_event,
    [9] = push_ascii, [10] = push_wide, [11] = pop,
};
static void *const CORE2[] = {
    [1] = mark_in,         [2] = start_in,       [3] = end_in,     [4] = push_in,    [5] = nvtx_pop,
    [10] = register_ascii, [11] = register_wide, [12] = name_kept, [13] = keep_wide,
};

static void fill(const nvtx_callbacks *callbacks, int module, void *const *ours, size_t count) {
    nvtx_function ***table;
    unsigned room;
    if (!callbacks->module_table(module, &table, &room))
        return;
    for (size_t id = 0; id < count && id < room; id++)
        if (ours[id] && table[id])
            *table[id] = (nvtx_function *)ours[id];
}

/* The tools start at the first mark, not here, since NVTX makes other threads spin meanwhile. */
PYROCTX_API int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t id)) {
    const nvtx_callbacks *callbacks = export_table(NVTX_CALLBACKS_TABLE);
    if (!callbacks)
        return 0;
    fill(callbacks, NVTX_CORE, CORE, sizeof CORE / sizeof *CORE);
    fill(callbacks, NVTX_CORE2, CORE2, sizeof CORE2 / sizeof *CORE2);
    return 1;
}
