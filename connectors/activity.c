/* The CUPTI back end's life. It subscribes with the first tool, collects once the program has
 * started the driver, and lets CUPTI go with the last tool, for the next profiler. */
#include "activity.h"

#include <stdlib.h>
#include <string.h>

#include "background.h"

enum { PERIOD_MS = 250, GRACE_NS = 200000000 };
enum { IDLE, WAITING /* for the driver */, STARTING, COLLECTING, UNUSABLE };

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
 * CUPTI calls back with its own locks held, so no callback may take either. */
static pthread_mutex_t life = PTHREAD_MUTEX_INITIALIZER, reading = PTHREAD_MUTEX_INITIALIZER;
static listener *listeners;
static void *subscriber;
static background reader;
static _Atomic int phase;
static _Atomic clockid_t clock_id;
static _Atomic bool warned, ever_collected;
static uint64_t named_devices, dropped_so_far;

/* CUPTI keeps this function for good, so it falls back to CUPTI's own clock when we leave. */
static uint64_t timestamp(void) {
    struct timespec now;
    clock_gettime(clock_id, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

static const char *explain(int result) {
    const char *text = "an unknown error";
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
    for (collect(0); buffers_lent(); collect(0)) {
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
    clock_id = CLOCK_REALTIME;
}

/* A program may call exit() with the tools running. We must be done before CUPTI is. */
static void at_exit(void) {
    pthread_mutex_lock(&life);
    if (phase == COLLECTING)
        stop_collecting();
    pthread_mutex_unlock(&life);
}

void activity_driver_started(void) {
    int expected = WAITING;
    if (!atomic_compare_exchange_strong(&phase, &expected, STARTING))
        return;
    clock_id = CLOCK_MONOTONIC;
    int result = cupti.ActivityRegisterTimestampCallback(timestamp);
    result = result ? result : cupti.ActivityRegisterCallbacks(buffers_lend, buffers_take_back);
    for (size_t i = 0; !result && i < sizeof kinds / sizeof *kinds; i++)
        result = cupti.ActivityEnable(kinds[i]);
    if (result && !atomic_exchange(&warned, true))
        pyroctx_warn("gpu cannot time this device, and the job goes on: CUPTI says %s.",
                     explain(result));
    background_start(&reader, collect_finished, NULL, PERIOD_MS);
    if (!atomic_exchange(&ever_collected, true))
        atexit(at_exit);
    phase = COLLECTING;
}

void activity_driver_failed(int error) {
    if (!atomic_exchange(&warned, true))
        pyroctx_warn("gpu has nothing to time: the program's cuInit failed with error %d. "
                     "`pyroctx devices` says why.",
                     error);
}

/* The driver does not work in the child of a process that had started it, and CUPTI's locks may be
 * held for good there. A child that was forked before then is as good as its parent. */
static void in_child(void) {
    pthread_mutex_init(&life, NULL);
    pthread_mutex_init(&reading, NULL);
    reader.running = 0;
    if (phase == STARTING || ever_collected)
        phase = UNUSABLE;
    threads_forked();
    launches_forked();
    buffers_forked();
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

static const char *subscribe(const pyroctx_tool *tool) {
    const char *error = cupti.Subscribe ? NULL : load(tool);
    if (error)
        return error;
    int result = cupti.Subscribe(&subscriber, calls_callback, NULL);
    if (result == ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        return "another profiler holds CUPTI, which takes one at a time";
    if (result)
        return explain(result);
    launches_clear();
    phase = WAITING;
    return NULL;
}

/* For cupti.py, which must not mistake us for another profiler. */
PYROCTX_API bool pyroctx_gpu_subscribed(void) {
    return subscriber;
}

static const char *start(recorder *to) {
    listener *made = malloc(sizeof *made);
    if (!made)
        return "out of memory";
    pthread_mutex_lock(&life);
    const char *error = subscriber || phase == UNUSABLE ? NULL : subscribe(to->tool);
    if (error) {
        subscriber = NULL;
        free(made);
    } else {
        pthread_mutex_lock(&reading);
        *made = (listener){to, pyroctx_now(), listeners};
        listeners = made;
        named_devices = 0;
        pthread_mutex_unlock(&reading);
    }
    void *context;
    if (!error && phase != UNUSABLE) {
        calls_watch(subscriber, strcmp(pyroctx_setting(to->tool, "allocations"), "1") == 0);
        if (cuda.current_context(&context) == 0)
            activity_driver_started();
    }
    pthread_mutex_unlock(&life);
    return error;
}

/* With `life` held. */
static void leave(recorder *to) {
    listener **link = &listeners;
    while (*link && (*link)->to != to)
        link = &(*link)->next;
    listener *gone = *link;
    if (!gone)
        return;
    if (listeners == gone && !gone->next && phase != UNUSABLE) {
        int expected = WAITING;
        atomic_compare_exchange_strong(&phase, &expected, IDLE);
        while (phase == STARTING)
            background_nap();
        if (phase == COLLECTING)
            stop_collecting();
        cupti.Unsubscribe(subscriber);
        subscriber = NULL;
    } else if (phase == COLLECTING) {
        collect_the_rest();
    }
    pthread_mutex_lock(&reading);
    *link = gone->next;
    pthread_mutex_unlock(&reading);
    free(gone);
}

static void stop(recorder *to) {
    pthread_mutex_lock(&life);
    leave(to);
    pthread_mutex_unlock(&life);
}

static uint64_t begin(recorder *to, const pyroctx_event *span) {
    (void)to;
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
