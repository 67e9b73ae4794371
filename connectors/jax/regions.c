/* The companion `jax`. It receives the begins and ends of regions, and the source reports what JAX
 * does meanwhile through the functions at the end of this file. It keeps a record for each path
 * that JAX traced or that started work; docs/formats.md describes the file. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "pyroctx.h"

enum { MAX_PATHS = 1 << 18 }; /* more than the bus has */

typedef struct {
    uint32_t path;
    uint32_t traced;
    uint64_t inside_ns; /* time from each call's first work to the call's end */
    uint64_t after_ns;  /* time with no call open and the work still unfinished */
} record;

typedef struct {
    _Atomic uint32_t open;       /* open calls, on all threads */
    _Atomic uint64_t started_ns; /* when the open call first started work, or 0 */
    uint64_t ended_ns;           /* the end of the last call that started work */
    record *kept;
} path_state;

enum { TABLE_BYTES = MAX_PATHS * sizeof(path_state) };

/* One for the process's tools, and one for each session. */
typedef struct listener {
    pyroctx_tool *tool;
    path_state *paths;
    struct listener *next;
} listener;

/* Guards the list, the records and `ended_ns`. A region with no JAX in it never takes it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static listener *listeners;
static __thread bool tracing;

/* With the lock held. Null when out of memory. */
static record *record_of(listener *self, uint32_t path) {
    path_state *state = &self->paths[path];
    if (!state->kept) {
        pyroctx_define_path(self->tool, path);
        if ((state->kept = pyroctx_append(self->tool, PYROCTX_OWN_RECORD, sizeof(record))))
            state->kept->path = path;
    }
    return state->kept;
}

static bool has_own_row(uint32_t path) {
    return path > PYROCTX_OVERFLOW && path < MAX_PATHS;
}

static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *span) {
    listener *self = tool->context;
    if (!has_own_row(span->path))
        return 0;
    self->paths[span->path].open++;
    if (tracing && (span->flags & PYROCTX_FROM_PYTHON)) {
        pthread_mutex_lock(&lock);
        record *kept = record_of(self, span->path);
        if (kept)
            kept->traced = 1;
        pthread_mutex_unlock(&lock);
    }
    return span->path;
}

static void end(pyroctx_tool *tool, const pyroctx_event *span, uint64_t path) {
    (void)span;
    if (!path)
        return;
    path_state *state = &((listener *)tool->context)->paths[path];
    if (state->started_ns) {
        pthread_mutex_lock(&lock);
        uint64_t started_ns = atomic_exchange(&state->started_ns, 0);
        state->ended_ns = pyroctx_now();
        if (started_ns && state->ended_ns > started_ns)
            state->kept->inside_ns += state->ended_ns - started_ns;
        pthread_mutex_unlock(&lock);
    }
    state->open--;
}

static void close_tool(pyroctx_tool *tool) {
    listener *self = tool->context, **link = &listeners;
    pthread_mutex_lock(&lock);
    while (*link != self)
        link = &(*link)->next;
    *link = self->next;
    pthread_mutex_unlock(&lock);
    munmap(self->paths, TABLE_BYTES);
    free(self);
}

/* The parent's records are gone. This zeroes the table without touching its pages. */
static void forked(pyroctx_tool *tool) {
    pthread_mutex_init(&lock, NULL);
    madvise(((listener *)tool->context)->paths, TABLE_BYTES, MADV_DONTNEED);
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    listener *self = malloc(sizeof *self);
    int access = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS;
    if (!self || (self->paths = mmap(NULL, TABLE_BYTES, access, flags, -1, 0)) == MAP_FAILED) {
        free(self);
        return "out of memory";
    }
    self->tool = tool;
    tool->abi = PYROCTX_ABI;
    tool->kinds = PYROCTX_SPANS;
    tool->flags = PYROCTX_UNTIMED_SPANS;
    tool->context = self;
    tool->begin = begin;
    tool->end = end;
    tool->forked = forked;
    tool->close = close_tool;
    pyroctx_record(tool, "jax", 1, "");
    pthread_mutex_lock(&lock);
    self->next = listeners;
    listeners = self;
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* Names the calling thread, so that samplers recognize it as ours. */
PYROCTX_API void pyroctx_jax_name_thread(void) {
    prctl(PR_SET_NAME, "pyroctx-jax");
}

/* Whether JAX is tracing on the calling thread. */
PYROCTX_API void pyroctx_jax_set_tracing(int on) {
    tracing = on;
}

/* Notes that the calling thread has given work to JAX. Returns the path of its innermost region, or
 * 0 if no listener received that region's begin. */
PYROCTX_API uint32_t pyroctx_jax_work_started(void) {
    uint32_t path = pyroctx_current_path(), heard = 0;
    if (tracing || !has_own_row(path))
        return 0;
    pthread_mutex_lock(&lock);
    for (listener *each = listeners; each; each = each->next) {
        path_state *state = &each->paths[path];
        if (state->open && record_of(each, path)) {
            state->started_ns = state->started_ns ? state->started_ns : pyroctx_now();
            heard = path;
        }
    }
    pthread_mutex_unlock(&lock);
    return heard;
}

/* Notes that work started under `path` was still unfinished at `at_ns`. Counts the time since
 * `since_ns`, but only the part in which no call of that path was open. */
PYROCTX_API void pyroctx_jax_work_unfinished(uint32_t path, uint64_t since_ns, uint64_t at_ns) {
    pthread_mutex_lock(&lock);
    for (listener *each = listeners; each; each = each->next) {
        const path_state *state = &each->paths[path];
        uint64_t from_ns = state->ended_ns > since_ns ? state->ended_ns : since_ns;
        if (state->ended_ns && !state->open && from_ns < at_ns)
            state->kept->after_ns += at_ns - from_ns;
    }
    pthread_mutex_unlock(&lock);
}
