/* Finds the program's steps. Windows open and close at the begin of a step.
 *
 * A step is the outermost span that is called repeatedly, whatever its name. A long loop around
 * other calls, such as an epoch, is not a step: covering it whole would take too long. */
#include <stdatomic.h>
#include <stdlib.h>

#include "parts.h"

enum {
    MAX_STEPS = 64,
    LOOP_CALLS = 64, /* a path is a loop if a child has more calls than this for each of its own */
    OFTEN = 20,      /* a loop with more calls than this is a step all the same */
};

typedef struct {
    _Atomic uint64_t begun, last_ns;
    _Atomic int32_t open;
    _Atomic bool ended, loop, listed;
} history;

static history *histories; /* by path */
static _Atomic uint32_t steps[MAX_STEPS], step_count;

bool steps_prepare(void) {
    free(histories);
    step_count = 0;
    return (histories = calloc(MAX_FOLLOWED_PATHS, sizeof *histories));
}

static bool repeats(const history *of, uint64_t window_ns) {
    return of->ended && of->begun > 1 && of->last_ns <= LONGEST_STEP_NS &&
           (!of->loop || of->last_ns <= window_ns || of->begun > OFTEN);
}

static bool is_step(uint32_t path, uint64_t window_ns) {
    if (!repeats(&histories[path], window_ns))
        return false;
    /* A parent's id is below its children's. */
    while ((path = pyroctx_parent_path(path)) != PYROCTX_ROOT)
        if (repeats(&histories[path], window_ns))
            return false;
    return true;
}

step_sort steps_begin(const pyroctx_event *span, uint64_t window_ns) {
    history *own = &histories[span->path], *parent = &histories[span->parent];
    own->open++;
    if (span->elapsed_ns) /* a later part of a call */
        return NO_STEP;
    if (++own->begun > LOOP_CALLS * parent->begun && parent->begun && !parent->loop)
        parent->loop = true;
    if (!is_step(span->path, window_ns))
        return NO_STEP;
    if (own->listed || atomic_exchange(&own->listed, true))
        return KNOWN_STEP;
    steps[step_count++ % MAX_STEPS] = span->path;
    return NEW_STEP;
}

void steps_end(const pyroctx_event *span) {
    history *own = &histories[span->path];
    own->open--;
    if (span->flags & PYROCTX_CONTINUES)
        return;
    atomic_store_explicit(&own->last_ns, span->elapsed_ns, memory_order_relaxed);
    atomic_store_explicit(&own->ended, true, memory_order_relaxed);
}

uint64_t steps_begun(uint32_t path) {
    return histories[path].begun;
}

uint64_t steps_last_ns(uint32_t path) {
    return histories[path].last_ns;
}

int steps_open(uint32_t path) {
    return histories[path].open;
}

bool steps_under_way(uint64_t waited_ns, uint64_t window_ns, bool (*except)(uint32_t path)) {
    for (uint32_t i = 0; i < step_count && i < MAX_STEPS; i++) {
        uint32_t path = steps[i];
        const history *of = &histories[path];
        /* Allow for the rest of one call and all of the next, with a margin for slower calls. */
        bool in_time = waited_ns < 4 * of->last_ns + window_ns;
        if (of->open > 0 && in_time && is_step(path, window_ns) && !(except && except(path)))
            return true;
    }
    return false;
}
