/* A stand-in for the SDK's rocTX with rocprofv3 listening, after rocprofiler-sdk's tool.cpp,
 * context.cpp and range_marker.cpp. It prints what the profile would hold. STANDIN_ROCM is one of:
 *
 *   6.2      While stopped it hears nothing, not even an end. Ending what it did not hear begin is
 *            fatal, and so is a pause while stopped.
 *   7.0      It hears every end, and a pop closes the last push that it heard.
 *   counted  As 7.0 with --selected-regions-ref-count: it runs while resumes outnumber pauses. */
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool running, deaf_while_stopped, counted;
static int resumes;
static __thread char *pushed[64];
static __thread int depth;
static char *started[1 << 20];
static uint64_t last_id;
_Atomic int unended, stray_ends; /* for tests */

__attribute__((constructor)) static void start(void) {
    const char *selected = getenv("ROCPROF_SELECTED_REGIONS");
    running = !(selected && atoi(selected)) && !getenv("ROCPROF_COLLECTION_PERIOD");
    deaf_while_stopped = !strcmp(getenv("STANDIN_ROCM"), "6.2");
    counted = !strcmp(getenv("STANDIN_ROCM"), "counted");
}

static void fail(const char *cause) {
    fprintf(stderr, "rocprofv3: %s\n", cause);
    _Exit(134);
}

/* Gives other threads their chance to pause just before a call arrives. */
static bool is_running(void) {
    sched_yield();
    return __atomic_load_n(&running, __ATOMIC_SEQ_CST);
}

static void record(const char *name) {
    printf("%s\n", name);
    fflush(stdout);
}

static char *begin(const char *name) {
    unended++;
    return strdup(name);
}

static void finish(char **name, const char *cause) {
    if (deaf_while_stopped && !is_running())
        return;
    if (name && *name) {
        record(*name);
        free(*name);
        *name = NULL;
        unended--;
    } else if (deaf_while_stopped) {
        fail(cause);
    } else {
        stray_ends++;
    }
}

int roctxRangePushA(const char *name) {
    if (is_running())
        pushed[depth++] = begin(name);
    return 0;
}

int roctxRangePop(void) {
    finish(depth ? &pushed[depth - 1] : NULL, "more pops than pushes");
    depth -= depth && !pushed[depth - 1];
    return 0;
}

uint64_t roctxRangeStartA(const char *name) {
    uint64_t id = __atomic_add_fetch(&last_id, 1, __ATOMIC_SEQ_CST);
    started[id] = is_running() ? begin(name) : NULL;
    return id;
}

void roctxRangeStop(uint64_t id) {
    finish(&started[id], "no such range");
}

void roctxMarkA(const char *name) {
    if (is_running())
        record(name);
}

int roctxProfilerPause(uint64_t thread) {
    pthread_mutex_lock(&lock);
    if (!running && !counted)
        fail("pausing context failed");
    __atomic_store_n(&running, counted && --resumes > 0, __ATOMIC_SEQ_CST);
    return pthread_mutex_unlock(&lock);
}

int roctxProfilerResume(uint64_t thread) {
    sched_yield();
    pthread_mutex_lock(&lock);
    __atomic_store_n(&running, !counted || ++resumes > 0, __ATOMIC_SEQ_CST);
    return pthread_mutex_unlock(&lock);
}

/* For tests: a kernel, which the profile holds if the profiler is running. */
void launch(const char *name) {
    roctxMarkA(name);
}
