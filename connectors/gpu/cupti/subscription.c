/* Subscribes to CUPTI once the program has started the driver, and releases CUPTI for the next
 * profiler when the source closes.
 *
 * Subscribing sooner is unsafe: CUPTI starts a thread, for which a forked child would wait for
 * ever. So a variable asks the driver to call InitializeInjection when it starts.
 *
 * A session with other options opens this library a second time. Both users then share the
 * subscription, so each event is sent once. */
#include "parts.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { IDLE, WAITING /* for the driver */, COLLECTING, UNUSABLE /* after a fork */ };

#define INJECTION "CUDA_INJECTION64_PATH"

/* Set in `begin`'s result if the span was passed to windows.c. */
#define FOLLOWED ((uint64_t)1 << 63)

cupti_calls cupti;
driver cuda;

/* Guards all below. CUPTI calls back with its own locks held, so its callbacks never take it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int users;
static char *own_path;
static _Atomic int phase;
static _Atomic bool ever_subscribed;
static const pyroctx_tool *_Atomic leader; /* the user whose spans go to windows.c */

static void stop_collecting(bool process_exits) {
    windows_stop(process_exits);
    phase = IDLE;
}

/* A program may call exit() with the tools running. We must stop before CUPTI shuts down. */
static void at_exit(void) {
    pthread_mutex_lock(&lock);
    if (phase == COLLECTING)
        stop_collecting(true);
    pthread_mutex_unlock(&lock);
}

void subscription_watch_exit(void) {
    atexit(at_exit);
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
    const char *error = windows_start();
    if (error) {
        driver_warn_unusable(error);
        return;
    }
    if (first)
        subscription_watch_exit();
    phase = COLLECTING;
}

/* The driver calls this from cuInit, even in a program that only inherited the variable. */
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
    windows_forked(!ever_subscribed && users);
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
    if (!(FIND(Subscribe) && FIND(Unsubscribe) && FIND(EnableCallback) && FIND(EnableDomain) &&
          FIND(Finalize) && FIND(GetVersion) && FIND(GetCallbackName) && FIND(GetResultString) &&
          FIND(ActivityRegisterCallbacks) && FIND(ActivityRegisterTimestampCallback) &&
          FIND(ActivityEnable) && FIND(ActivityDisable) && FIND(ActivityFlushAll) &&
          FIND(ActivityGetNextRecord) && FIND(ActivityGetNumDroppedRecords)))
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

static uint64_t number_in(const pyroctx_tool *tool, const char *key) {
    return strtoull(pyroctx_setting(tool, key), NULL, 10);
}

/* With the lock held. Null, or what failed. */
static const char *add_user(const pyroctx_tool *tool) {
    uint64_t duty = number_in(tool, "duty_billionths"); /* 0 if none is set */
    windows_options options = {.duty = duty ? (double)duty / 1e9 : 1,
                               .detaches = duty,
                               .window_ns = number_in(tool, "window_ns"),
                               .hears_all_calls = !pyroctx_setting(tool, "pyroctx.every") &&
                                                  !pyroctx_setting(tool, "pyroctx.share")};
    if (!users && phase != UNUSABLE) {
        attachment_prepare();
        calls_prepare(options.detaches);
        if (!windows_prepare(options))
            return "out of memory";
    } else if (phase != UNUSABLE && options.duty != windows_duty()) {
        pyroctx_warn("gpu runs already with a duty of %g%%, which holds for this session too.",
                     100 * windows_duty());
    }
    users++;
    if (number_in(tool, "allocations") && phase != UNUSABLE)
        windows_watch_allocations();
    if (phase == IDLE) {
        setenv(INJECTION, own_path, 0);
        phase = WAITING;
    }
    return NULL;
}

static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *span) {
    start_if_driver_runs();
    if (span->kind == PYROCTX_RANGE)
        return 0;
    attribution_enter(span->path);
    if (!leader)
        atomic_compare_exchange_strong(&leader, &(const pyroctx_tool *){NULL}, tool);
    return leader == tool ? FOLLOWED | windows_begin(span) : 0;
}

static void end(pyroctx_tool *tool, const pyroctx_event *span, uint64_t data) {
    (void)tool;
    if (span->kind != PYROCTX_RANGE && !(span->flags & PYROCTX_ELSEWHERE))
        attribution_enter(span->parent);
    if (data)
        windows_end(span, data & ~FOLLOWED);
}

static void mark(pyroctx_tool *tool, const pyroctx_event *event) {
    (void)tool;
    if (event->kind == PYROCTX_PAUSE)
        windows_pause();
    else
        windows_resume();
}

static void flush(pyroctx_tool *tool) {
    (void)tool;
    pthread_mutex_lock(&lock);
    if (phase == COLLECTING)
        windows_flush();
    pthread_mutex_unlock(&lock);
}

static void close_source(pyroctx_tool *tool) {
    pthread_mutex_lock(&lock);
    if (leader == tool)
        leader = NULL;
    bool last = --users == 0;
    if (last && phase == WAITING)
        stop_waiting();
    else if (last && phase == COLLECTING)
        stop_collecting(false);
    pthread_mutex_unlock(&lock);
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    tool->abi = PYROCTX_ABI;
    pthread_mutex_lock(&lock);
    const char *error = cupti.Subscribe ? NULL : load(tool);
    if (!error)
        error = add_user(tool);
    pthread_mutex_unlock(&lock);
    if (error)
        return driver_warn_unusable(error);
    start_if_driver_runs();
    tool->kinds = PYROCTX_SPANS | PYROCTX_BIT(PYROCTX_PAUSE) | PYROCTX_BIT(PYROCTX_RESUME);
    tool->flags = windows_duty() < 1 ? 0 : PYROCTX_UNTIMED_SPANS;
    tool->mark = mark;
    tool->begin = begin;
    tool->end = end;
    tool->flush = flush;
    tool->close = close_source;
    return NULL;
}
