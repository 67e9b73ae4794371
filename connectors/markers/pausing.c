/* pause() and resume() for rocprofv3. Its source (rocprofiler-sdk's tool.cpp) sets three rules:
 *
 * 1. Pausing a stopped profiler is fatal, up to ROCm 7.0. Its state cannot be queried, so we track
 *    it here, once for all connectors of the process.
 * 2. A stopped profiler ignores a begin. That span's end would then close another, or be fatal.
 * 3. On ROCm 6 a stopped profiler also ignores an end, and the next pop closes that span instead
 *    of its own. So we resume the profiler briefly for such an end.
 *
 * A call into the library must therefore not overlap a change of state. While the profiler runs, a
 * thread only raises a counter during its call, and the pausing thread waits for the counters to
 * reach zero. In any other state, a call takes the lock. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "markers.h"

enum { SHARDS = 64 };
/* Flags in what `begin` returns. rocTX numbers its ranges from 1. */
#define NOT_SENT ((uint64_t)1 << 63)
#define SENT_WHILE_WAITING ((uint64_t)1 << 62)

/* WAITING: the profiler started stopped, and we have not resumed it. The program may have resumed
 * it directly through rocTX. */
static _Atomic enum { RUNNING, PAUSED, WAITING } state;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    _Alignas(64) _Atomic int threads;
} inside[SHARDS];

/* If true, the profiler keeps running until `leave`. */
static bool enter(const pyroctx_event *event) {
    inside[event->thread_id % SHARDS].threads++;
    if (state == RUNNING)
        return true;
    inside[event->thread_id % SHARDS].threads--;
    return false;
}

static void leave(const pyroctx_event *event) {
    inside[event->thread_id % SHARDS].threads--;
}

/* With the lock held. Makes the profiler match the bus's state. Events alone would not do: two
 * threads' events may arrive in either order, and a resume() in the parent process or between two
 * sessions sends none. */
static void follow_the_bus(const library *calls) {
    bool wanted = pyroctx_enabled();
    if (wanted && state != RUNNING) {
        calls->resume(0);
        state = RUNNING;
    } else if (!wanted && state == RUNNING) {
        state = PAUSED;
        for (int shard = 0; shard < SHARDS; shard++)
            while (inside[shard].threads)
                sched_yield();
        calls->pause(0);
    }
}

static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *event) {
    uint64_t data = NOT_SENT;
    if (enter(event)) {
        data = markers_begin(tool, event);
        leave(event);
        return data;
    }
    pthread_mutex_lock(&lock);
    if (state == PAUSED)
        follow_the_bus(tool->context);
    if (state != PAUSED)
        data = markers_begin(tool, event) | (state == WAITING ? SENT_WHILE_WAITING : 0);
    pthread_mutex_unlock(&lock);
    return data;
}

static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    const library *calls = tool->context;
    if (data & NOT_SENT)
        return;
    if (!(data & SENT_WHILE_WAITING) && enter(event)) {
        markers_end(tool, event, data);
        leave(event);
        return;
    }
    pthread_mutex_lock(&lock);
    if (data & SENT_WHILE_WAITING) {
        if (state == WAITING)
            markers_end(tool, event, data & ~SENT_WHILE_WAITING);
    } else if (state == PAUSED) {
        calls->resume(0);
        markers_end(tool, event, data);
        calls->pause(0);
    } else {
        markers_end(tool, event, data);
    }
    pthread_mutex_unlock(&lock);
}

static void mark(pyroctx_tool *tool, const pyroctx_event *event) {
    bool is_mark = event->kind == PYROCTX_MARK;
    if (!is_mark || state == PAUSED) {
        pthread_mutex_lock(&lock);
        if (state != WAITING || event->kind == PYROCTX_RESUME)
            follow_the_bus(tool->context);
        pthread_mutex_unlock(&lock);
    }
    if (is_mark)
        markers_mark(tool, event);
}

static void in_child(void) {
    pthread_mutex_init(&lock, NULL);
    for (int shard = 0; shard < SHARDS; shard++)
        inside[shard].threads = 0;
}

void pausing_take_over(pyroctx_tool *tool) {
    static atomic_flag known = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&known)) {
        const char *stopped = pyroctx_setting(tool, "starts_stopped");
        state = stopped && *stopped == '1' ? WAITING : RUNNING;
        pthread_atfork(NULL, NULL, in_child);
    }
    tool->kinds |= PYROCTX_BIT(PYROCTX_PAUSE) | PYROCTX_BIT(PYROCTX_RESUME);
    tool->flags |= PYROCTX_EVERY_PAUSE;
    tool->begin = begin;
    tool->end = end;
    tool->mark = mark;
}
