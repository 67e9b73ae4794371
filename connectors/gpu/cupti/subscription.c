/* The source takes CUPTI once the program has started the driver, and lets it go when it closes,
 * for the next profiler.
 *
 * Not sooner: CUPTI starts a thread, for which a forked child would wait for ever. Until then, a
 * variable asks the driver to call InitializeInjection when it starts.
 *
 * A session with other options opens this library a second time. Both then share the subscription,
 * so each event is sent once. */
#include "parts.h"

#include <stdlib.h>
#include <string.h>

#include "../background.h"

enum { PERIOD_MS = 250 };
enum { IDLE, WAITING /* for the driver */, COLLECTING, UNUSABLE /* after a fork */ };

#define INJECTION "CUDA_INJECTION64_PATH"

static const uint32_t kinds[] = {ACTIVITY_KIND_CONCURRENT_KERNEL, ACTIVITY_KIND_MEMCPY,
                                 ACTIVITY_KIND_MEMSET, ACTIVITY_KIND_MEMCPY2};

cupti_calls cupti;
driver cuda;

/* Guards all below. CUPTI calls back with its own locks held, so its callbacks never take it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int users;
static char *own_path;
static void *subscriber;
static background reader;
static _Atomic int phase;
static _Atomic clockid_t clock_id;
static _Atomic bool ever_subscribed;
static bool allocations;

/* CUPTI keeps this function for good, so it falls back to CUPTI's own clock when we leave. */
static uint64_t timestamp(void) {
    struct timespec now;
    clock_gettime(clock_id, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

static const char *explain(int result) {
    if (result == ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        return "another profiler holds CUPTI, which takes one at a time";
    const char *text = "CUPTI gave an unknown error";
    cupti.GetResultString(result, &text);
    return text;
}

/* For readers of a running job, and for a job that is killed. */
static void send_now_and_then(void *unused) {
    (void)unused;
    records_send_finished();
}

static void stop_collecting(void) {
    background_stop(&reader);
    records_wait();
    phase = IDLE;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        cupti.ActivityDisable(kinds[i]);
    records_finish();
    cupti.Unsubscribe(subscriber);
    clock_id = CLOCK_REALTIME;
}

/* A program may call exit() with the tools running. We must be done before CUPTI is. */
static void at_exit(void) {
    pthread_mutex_lock(&lock);
    if (phase == COLLECTING)
        stop_collecting();
    pthread_mutex_unlock(&lock);
}

static void stop_waiting(void) {
    const char *library = getenv(INJECTION);
    if (library && strcmp(library, own_path) == 0)
        unsetenv(INJECTION);
    phase = IDLE;
}

static void start_collecting(void) {
    stop_waiting();
    bool first = !atomic_exchange(&ever_subscribed, true);
    int result = cupti.Subscribe(&subscriber, calls_callback, NULL);
    if (result) {
        driver_warn_unusable(explain(result));
        return;
    }
    launches_clear();
    calls_watch(subscriber, allocations);
    clock_id = CLOCK_MONOTONIC;
    result = cupti.ActivityRegisterTimestampCallback(timestamp);
    result = result ? result : cupti.ActivityRegisterCallbacks(buffers_lend, buffers_take_back);
    for (size_t i = 0; !result && i < sizeof kinds / sizeof *kinds; i++)
        result = cupti.ActivityEnable(kinds[i]);
    if (result)
        pyroctx_warn("gpu cannot time this device, and the job goes on: %s.", explain(result));
    background_start(&reader, send_now_and_then, NULL, PERIOD_MS);
    if (first)
        atexit(at_exit);
    phase = COLLECTING;
}

/* The driver calls it from cuInit; also in a program that only inherited the variable. */
PYROCTX_API int InitializeInjection(void) {
    pthread_mutex_lock(&lock);
    if (phase == WAITING)
        start_collecting();
    pthread_mutex_unlock(&lock);
    return 1;
}

/* For a driver that started, or was starting, before the variable was set. */
static void start_if_driver_runs(void) {
    void *context;
    if (phase == WAITING && cuda.current_context(&context) == 0)
        InitializeInjection();
}

/* Neither the driver nor CUPTI works in the child of a process that had started them. */
static void in_child(void) {
    pthread_mutex_init(&lock, NULL);
    if (ever_subscribed)
        phase = UNUSABLE;
    attribution_forked();
    launches_forked();
    records_forked();
    memory_forked();
}

static const char *load(const pyroctx_tool *tool) {
    void *library = dlopen(pyroctx_setting(tool, "cupti"), RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return dlerror();
#define FIND(name) (found.name = dlsym(library, "cupti" #name))
    cupti_calls found;
    if (!(FIND(Subscribe) && FIND(Unsubscribe) && FIND(EnableCallback) && FIND(GetCallbackName) &&
          FIND(GetResultString) && FIND(ActivityRegisterCallbacks) &&
          FIND(ActivityRegisterTimestampCallback) && FIND(ActivityEnable) &&
          FIND(ActivityDisable) && FIND(ActivityFlushAll) && FIND(ActivityGetNextRecord) &&
          FIND(ActivityGetNumDroppedRecords)))
        return "CUPTI lacks a function";
#undef FIND
    const char *error = driver_load(&cuda, tool);
    if (error)
        return error;
    if (!(own_path = strdup(pyroctx_setting(tool, "own_path"))))
        return "out of memory";
    cupti = found;
    attribution_prepare();
    memory_prepare(pyroctx_setting(tool, "torch_source"));
    pthread_atfork(NULL, NULL, in_child);
    return NULL;
}

/* For __init__.py, which must not mistake us for another profiler. */
PYROCTX_API bool pyroctx_gpu_subscribed(void) {
    return phase == COLLECTING;
}

/* With the lock held. */
static void add_user(const pyroctx_tool *tool) {
    bool wanted = strcmp(pyroctx_setting(tool, "allocations"), "1") == 0;
    allocations = (users++ && allocations) || wanted;
    if (phase == COLLECTING) {
        calls_watch(subscriber, allocations);
    } else if (phase == IDLE) {
        setenv(INJECTION, own_path, 0);
        phase = WAITING;
    }
}

static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *span) {
    (void)tool;
    start_if_driver_runs();
    if (span->kind != PYROCTX_RANGE)
        attribution_enter(span->path);
    return 0;
}

static void end(pyroctx_tool *tool, const pyroctx_event *span, uint64_t data) {
    (void)tool, (void)data;
    if (span->kind != PYROCTX_RANGE && !(span->flags & PYROCTX_ELSEWHERE))
        attribution_enter(span->parent);
}

static void flush(pyroctx_tool *tool) {
    (void)tool;
    pthread_mutex_lock(&lock);
    if (phase == COLLECTING) {
        records_name_devices_again();
        records_wait();
    }
    pthread_mutex_unlock(&lock);
}

static void close_source(pyroctx_tool *tool) {
    (void)tool;
    pthread_mutex_lock(&lock);
    bool last = --users == 0;
    if (last && phase == WAITING)
        stop_waiting();
    else if (last && phase == COLLECTING)
        stop_collecting();
    pthread_mutex_unlock(&lock);
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    tool->abi = PYROCTX_ABI;
    pthread_mutex_lock(&lock);
    const char *error = cupti.Subscribe ? NULL : load(tool);
    if (!error)
        add_user(tool);
    pthread_mutex_unlock(&lock);
    if (error)
        return driver_warn_unusable(error);
    start_if_driver_runs();
    tool->kinds = PYROCTX_SPANS;
    tool->flags = PYROCTX_UNTIMED_SPANS;
    tool->begin = begin;
    tool->end = end;
    tool->flush = flush;
    tool->close = close_source;
    return NULL;
}
