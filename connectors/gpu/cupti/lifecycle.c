/* The CUPTI back end's life. It takes CUPTI once there is a tool and the program has started the
 * driver, and lets it go with the last tool, for the next profiler.
 *
 * Not sooner: CUPTI starts a thread, for which a forked child would wait for ever. Until then, a
 * variable asks the driver to call InitializeInjection when it starts. */
#include "backend_parts.h"

#include <stdlib.h>
#include <string.h>

#include "../background.h"

enum { PERIOD_MS = 250, GRACE_NS = 200000000 };
enum { IDLE, WAITING /* for the driver */, COLLECTING, UNUSABLE };

#define INJECTION "CUDA_INJECTION64_PATH"

typedef struct listener {
    recorder *to;
    uint64_t since_ns;
    struct listener *next;
} listener;

static const uint32_t kinds[] = {ACTIVITY_KIND_CONCURRENT_KERNEL, ACTIVITY_KIND_MEMCPY,
                                 ACTIVITY_KIND_MEMSET, ACTIVITY_KIND_MEMCPY2};

cupti_calls cupti;
driver cuda;

/* `life` guards the subscription. `reading` guards the listeners and the reading of buffers.
 * CUPTI calls back with its own locks held, so its callbacks take neither. */
static pthread_mutex_t life = PTHREAD_MUTEX_INITIALIZER, reading = PTHREAD_MUTEX_INITIALIZER;
static listener *listeners;
static void *subscriber;
static background reader;
static _Atomic int phase;
static _Atomic clockid_t clock_id;
static _Atomic bool touched;
static bool allocations;
static uint64_t named_devices, dropped_so_far;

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

static void count_gap(gap what, uint64_t count) {
    for (listener *each = listeners; count && each; each = each->next)
        each->to->gap(each->to, what, count);
}

static void deliver(pyroctx_event *work, uint32_t id, uint64_t end_ns) {
    launch from = {.heard = true};
    bool tied = launches_settle(id, &from);
    if (!from.heard || !listeners)
        return;
    if (!work->time_ns || end_ns < work->time_ns) {
        count_gap(GAP_LOST, 1);
        return;
    }
    count_gap(GAP_UNTIED, !tied);
    work->elapsed_ns = end_ns - work->time_ns;
    work->path = from.path;
    work->thread_id = from.thread_id;
    driver_declare(&cuda, work->device - 1, &named_devices);
    for (listener *each = listeners; each; each = each->next)
        if (end_ns >= each->since_ns)
            each->to->work(each->to, work);
    pyroctx_emit(work);
}

static void collect(uint32_t flush_flags) {
    size_t dropped = 0;
    cupti.ActivityFlushAll(flush_flags);
    cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped);
    pthread_mutex_lock(&reading);
    buffers_read(deliver);
    count_gap(GAP_LOST, dropped);
    dropped_so_far += dropped;
    pthread_mutex_unlock(&reading);
}

/* For readers of a running job, and for a job that is killed. */
static void collect_finished(void *unused) {
    (void)unused;
    collect(0);
}

/* Waits without a synchronising call, which could break a capture or hang on an endless kernel. */
static void collect_the_rest(void) {
    uint64_t began = pyroctx_now();
    uint32_t last = launches_last();
    for (collect(0); buffers_lent() && !driver_faulted(&cuda); collect(0)) {
        /* There is no end to wait for while another thread goes on launching. */
        if (pyroctx_now() - began > (launches_last() == last ? PATIENCE_NS : GRACE_NS))
            break;
        background_nap();
    }
}

static void stop_collecting(void) {
    background_stop(&reader);
    collect_the_rest();
    phase = IDLE;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        cupti.ActivityDisable(kinds[i]);
    collect(ACTIVITY_FLAG_FLUSH_FORCED);
    /* This also finds what CUPTI does not count, as when another profiler took the buffers. */
    uint64_t missing = launches_clear();
    pthread_mutex_lock(&reading);
    count_gap(GAP_LOST, missing > dropped_so_far ? missing - dropped_so_far : 0);
    dropped_so_far = 0;
    pthread_mutex_unlock(&reading);
    cupti.Unsubscribe(subscriber);
    clock_id = CLOCK_REALTIME;
}

/* A program may call exit() with the tools running. We must be done before CUPTI is. */
static void at_exit(void) {
    pthread_mutex_lock(&life);
    if (phase == COLLECTING)
        stop_collecting();
    pthread_mutex_unlock(&life);
}

static void stop_waiting(void) {
    const char *library = getenv(INJECTION);
    if (library && strcmp(library, pyroctx_setting(listeners->to->tool, "backend")) == 0)
        unsetenv(INJECTION);
    phase = IDLE;
}

static void start_collecting(void) {
    stop_waiting();
    bool first = !atomic_exchange(&touched, true);
    int result = cupti.Subscribe(&subscriber, calls_callback, NULL);
    if (result) {
        pyroctx_warn("gpu cannot run here, and the job goes on without it: %s.", explain(result));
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
    background_start(&reader, collect_finished, NULL, PERIOD_MS);
    if (first)
        atexit(at_exit);
    phase = COLLECTING;
}

/* The driver calls it from cuInit; also in a program that only inherited the variable. */
PYROCTX_API int InitializeInjection(void) {
    pthread_mutex_lock(&life);
    if (phase == WAITING)
        start_collecting();
    pthread_mutex_unlock(&life);
    return 1;
}

/* For a driver that started, or was starting, before the variable was set. */
static void catch_up(void) {
    void *context;
    if (phase == WAITING && cuda.current_context(&context) == 0)
        InitializeInjection();
}

/* Neither the driver nor CUPTI works in the child of a process that had started them. */
static void in_child(void) {
    pthread_mutex_init(&life, NULL);
    pthread_mutex_init(&reading, NULL);
    if (touched)
        phase = UNUSABLE;
    threads_forked();
    launches_forked();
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
    cupti = found;
    threads_prepare();
    pthread_atfork(NULL, NULL, in_child);
    return NULL;
}

/* For cupti.py, which must not mistake us for another profiler. */
PYROCTX_API bool pyroctx_gpu_subscribed(void) {
    return phase == COLLECTING;
}

/* With `life` held, as is the next. */
static void join(listener *made) {
    allocations = (listeners && allocations) ||
                  strcmp(pyroctx_setting(made->to->tool, "allocations"), "1") == 0;
    pthread_mutex_lock(&reading);
    made->next = listeners;
    listeners = made;
    named_devices = 0;
    pthread_mutex_unlock(&reading);
    if (phase == COLLECTING) {
        calls_watch(subscriber, allocations);
    } else if (phase == IDLE) {
        setenv(INJECTION, pyroctx_setting(made->to->tool, "backend"), 0);
        phase = WAITING;
    }
}

static void leave(recorder *to) {
    listener **link = &listeners;
    while (*link && (*link)->to != to)
        link = &(*link)->next;
    listener *gone = *link;
    if (!gone)
        return;
    bool last = listeners == gone && !gone->next;
    if (phase == WAITING && last)
        stop_waiting();
    else if (phase == COLLECTING)
        (last ? stop_collecting : collect_the_rest)();
    pthread_mutex_lock(&reading);
    *link = gone->next;
    pthread_mutex_unlock(&reading);
    free(gone);
}

static const char *start(recorder *to) {
    listener *made = malloc(sizeof *made);
    if (!made)
        return "out of memory";
    *made = (listener){to, pyroctx_now(), NULL};
    pthread_mutex_lock(&life);
    const char *error = cupti.Subscribe ? NULL : load(to->tool);
    if (error)
        free(made);
    else
        join(made);
    pthread_mutex_unlock(&life);
    catch_up();
    return error;
}

static void stop(recorder *to) {
    pthread_mutex_lock(&life);
    leave(to);
    pthread_mutex_unlock(&life);
}

static uint64_t begin(recorder *to, const pyroctx_event *span) {
    (void)to;
    catch_up();
    if (span->kind != PYROCTX_RANGE)
        threads_moved(span->path);
    return 0;
}

static void end(recorder *to, const pyroctx_event *span, uint64_t data) {
    (void)to, (void)data;
    if (span->kind != PYROCTX_RANGE && !(span->flags & PYROCTX_ELSEWHERE))
        threads_moved(span->parent);
}

const backend pyroctx_gpu_backend = {start, begin, end, NULL, .flush = stop, .stop = stop};
