#include "overlaps.h"

#include <pthread.h>
#include <stdlib.h>

/* A stopwatch that runs while any outermost task region or range is open. */
typedef struct {
    /* Stopped: 2 * reading. Running: 2 * (clock - reading) + 1. It is one word, so that a nested
     * span can read it with no lock. */
    _Atomic int64_t watch;
    pthread_mutex_t lock;
    uint64_t open;
    int64_t credited_ns; /* the part of the reading already credited to ended spans */
} coverage;

atomic_bool overlaps_seen;

static int64_t reading(coverage *all, const pyroctx_event *event) {
    int64_t watch = atomic_load_explicit(&all->watch, memory_order_relaxed);
    return watch & 1 ? (int64_t)event->time_ns - (watch >> 1) : watch >> 1;
}

static bool is_outermost(const pyroctx_event *event) {
    if (event->flags & PYROCTX_OVERLAPS)
        return event->parent != PYROCTX_OVERFLOW &&
               pyroctx_parent_path(event->path) == PYROCTX_ROOT;
    return event->parent == PYROCTX_ROOT;
}

/* True for tasks and ranges. A generator outside any task is not concurrent: it is timed only while
 * it runs, and nothing else runs on its thread then. */
static bool is_concurrent(const pyroctx_event *event) {
    return event->flags & PYROCTX_OVERLAPS && (event->track || event->kind == PYROCTX_RANGE);
}

void overlaps_begin(pyroctx_tool *tool, overlap_columns *row, const pyroctx_event *event) {
    coverage *all = tool->context;
    if (!is_outermost(event))
        return;
    if (is_concurrent(event)) {
        row->calls++;
        pthread_mutex_lock(&all->lock);
        if (!all->open++) {
            all->credited_ns = reading(all, event);
            all->watch = ((int64_t)event->time_ns - all->credited_ns) * 2 + 1;
            overlaps_seen = true;
        }
        pthread_mutex_unlock(&all->lock);
    } else if (!(event->flags & PYROCTX_OVERLAPS)) {
        row->twice_ns -= reading(all, event);
    }
}

/* Returns the part of the span's time that was not already credited to spans that ended earlier. */
static int64_t credit(coverage *all, const pyroctx_event *event) {
    pthread_mutex_lock(&all->lock);
    int64_t now = reading(all, event), share = now - all->credited_ns;
    share = share < 0 ? 0 : share < (int64_t)event->elapsed_ns ? share : (int64_t)event->elapsed_ns;
    all->credited_ns += share;
    if (all->open && !--all->open)
        all->watch = now * 2;
    pthread_mutex_unlock(&all->lock);
    return share;
}

void overlaps_end(pyroctx_tool *tool, overlap_columns *row, const pyroctx_event *event) {
    coverage *all = tool->context;
    int64_t elapsed = (int64_t)event->elapsed_ns;
    if (!is_outermost(event))
        return;
    if (is_concurrent(event))
        row->twice_ns += elapsed - credit(all, event);
    else if (event->flags & PYROCTX_ELSEWHERE) /* its time was not this thread's */
        row->twice_ns += elapsed;
    else if (event->flags & PYROCTX_OVERLAPS) /* a generator: when it ran is not known */
        row->twice_ns += all->watch & 1 ? elapsed : 0;
    else
        row->twice_ns += reading(all, event);
}

static void reset(pyroctx_tool *tool) {
    *(coverage *)tool->context = (coverage){.lock = PTHREAD_MUTEX_INITIALIZER};
}

static void release(pyroctx_tool *tool) {
    free(tool->context);
}

bool overlaps_open(pyroctx_tool *tool) {
    if (!(tool->context = malloc(sizeof(coverage))))
        return false;
    reset(tool);
    tool->forked = reset;
    tool->close = release;
    return true;
}
