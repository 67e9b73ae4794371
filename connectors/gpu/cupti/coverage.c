/* Tracks the calls that begin in a window, and decides which are whole: covered from begin to end.
 *
 * A launch is matched to a call by its thread and its path. If two calls have the same thread and
 * path, such as tasks that take turns in one region, neither counts as whole. */
#include <pthread.h>
#include <stdlib.h>

#include "parts.h"

enum { MAX_CALLS = 1 << 17, NONE = 0 };

typedef struct {
    uint64_t begin_ns, elapsed_ns;
    uint32_t path, thread_id;
    uint32_t parent, next_open; /* indices in `calls`; a parent comes before its children */
    uint32_t earlier;           /* the previous part of the same call */
    uint32_t outside;           /* the innermost enclosing path whose call is not whole */
    bool ended, continues, first, spoiled, launched, whole;
} call;

/* The calls of one path in one window. */
typedef struct {
    uint32_t window, open_count;
    uint32_t open;    /* the first in the list of its open calls */
    uint32_t resting; /* a part whose continuation has not begun */
    bool repeated;    /* a call other than the path's first has ended */
} path_calls;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static call calls[MAX_CALLS]; /* indexed from 1 */
static path_calls *paths;
static uint32_t count, open_count, window;
static bool is_open, hears_all_calls;

bool coverage_prepare(bool all_calls) {
    hears_all_calls = all_calls;
    return paths || (paths = calloc(MAX_FOLLOWED_PATHS, sizeof *paths));
}

static path_calls *calls_of(uint32_t path) {
    if (paths[path].window != window)
        paths[path] = (path_calls){.window = window};
    return &paths[path];
}

void coverage_open(void) {
    pthread_mutex_lock(&lock);
    window++;
    count = open_count = 0;
    is_open = true;
    pthread_mutex_unlock(&lock);
}

void coverage_close(void) {
    pthread_mutex_lock(&lock);
    is_open = false;
    pthread_mutex_unlock(&lock);
}

/* Returns the thread's own open call of `path`. Otherwise returns another thread's, for which it
 * may be working, unless a call from before the window is still open. */
static uint32_t open_call(uint32_t path, uint32_t thread_id) {
    const path_calls *of = calls_of(path);
    for (uint32_t each = of->open; each; each = calls[each].next_open)
        if (calls[each].thread_id == thread_id)
            return each;
    return steps_open(path) <= (int)of->open_count ? of->open : NONE;
}

/* The innermost open call at `path` or above it, since a filter may hide `path` itself from us. */
static uint32_t call_around(uint32_t path, uint32_t thread_id) {
    uint32_t found = NONE;
    for (; !found && path != PYROCTX_ROOT; path = pyroctx_parent_path(path))
        found = path < MAX_FOLLOWED_PATHS ? open_call(path, thread_id) : NONE;
    return found;
}

static void add(const pyroctx_event *span) {
    path_calls *of = calls_of(span->path);
    bool later_part = span->elapsed_ns;
    call made = {.begin_ns = span->time_ns,
                 .path = span->path,
                 .thread_id = span->thread_id,
                 .parent = call_around(span->parent, span->thread_id),
                 .next_open = of->open,
                 .first = steps_begun(span->path) == 1,
                 .spoiled = later_part && (!of->resting || calls[of->resting].spoiled)};
    if (later_part) {
        made.earlier = of->resting;
        of->resting = NONE;
    }
    if (span->flags & PYROCTX_OVERLAPS) {
        made.spoiled |= steps_open(span->path) > (int)of->open_count + 1;
        for (uint32_t each = of->open; each; each = calls[each].next_open)
            if (calls[each].thread_id == made.thread_id)
                made.spoiled = calls[each].spoiled = true;
    }
    calls[of->open = ++count] = made;
    of->open_count++;
    open_count++;
}

uint64_t coverage_begin(const pyroctx_event *span, bool *full) {
    uint64_t token = 0;
    pthread_mutex_lock(&lock);
    *full = count + 1 == MAX_CALLS;
    if (is_open && !*full) {
        add(span);
        token = (uint64_t)window << 32 | count;
    }
    pthread_mutex_unlock(&lock);
    return token;
}

static void finish(uint32_t index, const pyroctx_event *span) {
    call *done = &calls[index];
    path_calls *of = calls_of(done->path);
    uint32_t *link = &of->open;
    while (*link != index)
        link = &calls[*link].next_open;
    *link = done->next_open;
    of->open_count--;
    open_count--;
    done->ended = true;
    done->elapsed_ns = span->elapsed_ns;
    done->continues = span->flags & PYROCTX_CONTINUES;
    if (done->continues)
        of->resting = index;
    else
        of->repeated |= !done->first;
}

void coverage_end(const pyroctx_event *span, uint64_t token) {
    pthread_mutex_lock(&lock);
    if (is_open && token >> 32 == window)
        finish((uint32_t)token, span);
    pthread_mutex_unlock(&lock);
}

uint32_t coverage_of_launch(uint32_t path, uint32_t thread_id) {
    pthread_mutex_lock(&lock);
    uint32_t found = is_open ? call_around(path, thread_id) : NONE;
    calls[found].launched = true;
    /* Sampling hid this call from us, so its work must not count for the call that we did find. */
    if (!hears_all_calls && calls[found].path != path && path < MAX_FOLLOWED_PATHS &&
        steps_begun(path))
        calls[found].spoiled = true;
    pthread_mutex_unlock(&lock);
    return found;
}

bool coverage_has(uint32_t path) {
    pthread_mutex_lock(&lock);
    bool has = calls_of(path)->repeated;
    pthread_mutex_unlock(&lock);
    return has;
}

bool coverage_any_open(void) {
    pthread_mutex_lock(&lock);
    bool any = open_count;
    pthread_mutex_unlock(&lock);
    return any;
}

/* A call is whole only if every child that launched something is. */
static void judge_children_first(void) {
    for (uint32_t i = count; i > 0; i--) {
        call *each = &calls[i], *parent = &calls[each->parent];
        each->whole = each->ended && !each->spoiled && calls_of(each->path)->resting != i;
        calls[each->earlier].spoiled |= !each->whole;
        parent->launched |= each->launched;
        parent->spoiled |= each->launched && !each->whole;
    }
}

void coverage_send(void) {
    pthread_mutex_lock(&lock);
    judge_children_first();
    for (call *each = calls + 1; each <= calls + count; each++) {
        const call *parent = &calls[each->parent];
        /* A first call includes warm-up, which would weigh far more in a sample than in the run. */
        if (each->first && !parent->whole && calls_of(each->path)->repeated)
            each->whole = false;
        each->outside = parent->whole ? parent->outside : pyroctx_parent_path(each->path);
    }
    pthread_mutex_unlock(&lock);
    for (const call *each = calls + 1; each <= calls + count; each++)
        if (each->whole && !each->continues)
            pyroctx_emit(&(pyroctx_event){.kind = PYROCTX_COVERED,
                                          .path = each->path,
                                          .thread_id = each->thread_id,
                                          .time_ns = each->begin_ns,
                                          .elapsed_ns = each->elapsed_ns});
}

uint32_t coverage_outside(uint32_t index, uint32_t path) {
    return calls[index].whole ? calls[index].outside : path;
}

void coverage_forked(void) {
    pthread_mutex_init(&lock, NULL);
}
