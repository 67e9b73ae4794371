/* The source `gpu` on event pairs, for both HIP and CUDA: it records an event on the default stream
 * at each end of a span. The program's threads only record events. A background thread reads them
 * once they have completed, so the program never waits, and HIP's "not ready" never becomes its
 * last error. */
#include <stdlib.h>
#include <string.h>

#include "../background.h"
#include "errors.h"
#include "pool.h"

enum { PERIOD_MS = 20, MAX_TIMES = 64 };

/* Calls that got no pair. A tool that started later uses the begin times to skip earlier calls. */
typedef struct {
    uint64_t count;
    uint64_t began_ns[MAX_TIMES]; /* the last stands for all further calls too */
} missed_calls;

typedef struct source {
    driver calls;
    const pyroctx_label *api;
    uint64_t named_devices;

    /* Guarded by `lock`. */
    pair *open, *ended; /* newest first */
    missed_calls missed;
    background reader;
    bool reading; /* `reader` was started */
    struct source *next;
} source;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Held while pairs are read and sent, and taken before `lock`. */
static pthread_mutex_t send_lock = PTHREAD_MUTEX_INITIALIZER;
static source *reading_sources;
/* The device is unusable in the child of a process that has used it, and during exit. */
static _Atomic bool used, unusable;

/* An event on the default stream would break a capture that includes that stream. */
static bool record(const driver *calls, void *event) {
    int status;
    return calls->is_capturing(NULL, &status) == 0 && !status &&
           calls->event_record(event, NULL) == 0;
}

static void count_missed(missed_calls *missed, uint64_t began_ns) {
    missed->began_ns[missed->count < MAX_TIMES ? missed->count : MAX_TIMES - 1] = began_ns;
    missed->count++;
}

/* ---- Reading and sending. This changes the thread's context, so it runs on our threads ---- */

static void send_missed(const source *self, uint64_t count, uint64_t began_ns) {
    pyroctx_emit(&(pyroctx_event){.kind = PYROCTX_LOST,
                                  .id = PYROCTX_DEVICE_TIME,
                                  .nbytes = count,
                                  .time_ns = began_ns,
                                  .space = self->api});
}

/* False if the device has not reached the pair's end yet. */
static bool send_pair(source *self, const pair *ended) {
    self->calls.set_context(ended->context);
    int result = self->calls.event_query(ended->end);
    if (result == DRIVER_NOT_READY)
        return false;
    driver_declare(&self->calls, (uint32_t)ended->device, &self->named_devices);
    float ms;
    if (result || self->calls.event_elapsed(&ms, ended->begin, ended->end))
        send_missed(self, 1, ended->began_ns);
    else
        pyroctx_emit(&(pyroctx_event){.kind = PYROCTX_DEVICE_TIME,
                                      .path = ended->path,
                                      .thread_id = ended->thread_id,
                                      .time_ns = ended->began_ns,
                                      .elapsed_ns = ms > 0 ? (uint64_t)(ms * 1e6 + 0.5) : 0,
                                      .device = (uint32_t)ended->device + 1,
                                      .space = self->api});
    return true;
}

/* Sends the completed pairs. Returns whether any pair that began before `before_ns` is left. */
static bool send_ended(source *self, uint64_t before_ns) {
    pthread_mutex_lock(&send_lock);
    pthread_mutex_lock(&lock);
    pair *rest = self->ended, *left = NULL, **tail = &left;
    missed_calls missed = self->missed;
    self->ended = NULL;
    self->missed.count = 0;
    pthread_mutex_unlock(&lock);

    for (uint64_t i = 0; i < missed.count && i < MAX_TIMES; i++)
        send_missed(self, i < MAX_TIMES - 1 ? 1 : missed.count - i, missed.began_ns[i]);
    bool waiting = false;
    for (pair *each; (each = rest);) {
        rest = each->next;
        if (send_pair(self, each)) {
            pool_give_back(each);
        } else {
            waiting |= each->began_ns < before_ns;
            *tail = each;
            tail = &each->next;
        }
    }
    pthread_mutex_lock(&lock);
    *tail = self->ended;
    self->ended = left;
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&send_lock);
    return waiting;
}

/* Without relaxed mode, a query fails while any thread captures a graph, and breaks the capture. */
static void allow_queries(source *self) {
    int mode = DRIVER_CAPTURE_RELAXED;
    self->calls.capture_mode(&mode);
}

static void send_now_and_then(void *self) {
    allow_queries(self);
    send_ended(self, 0);
}

static void *send_the_rest(void *self) {
    allow_queries(self);
    uint64_t began = pyroctx_now();
    while (send_ended(self, began) && pyroctx_now() - began < BACKGROUND_PATIENCE_NS)
        background_nap();
    return NULL;
}

/* Splits each open pair, so that a tool that finishes before the source gets its open spans' time
 * so far. A new pair takes over the begin event and ends now, and the open pair begins again. */
static void cut_open_pairs(source *self) {
    pthread_mutex_lock(&lock);
    for (pair *open = self->open; open; open = open->next) {
        self->calls.set_context(open->context);
        pair *part = pool_take(&self->calls, open->context, open->device);
        if (part && record(&self->calls, part->end) && record(&self->calls, part->begin)) {
            void *again = part->begin, *end = part->end;
            *part = *open;
            part->end = end;
            open->begin = again;
            part->next = self->ended;
            self->ended = part;
        } else if (part) {
            pool_give_back(part);
        }
    }
    pthread_mutex_unlock(&lock);
}

static void *cut_and_send(void *argument) {
    source *self = argument;
    allow_queries(self);
    pthread_mutex_lock(&send_lock);
    driver_declare_again(&self->calls, self->named_devices);
    pthread_mutex_unlock(&send_lock);
    cut_open_pairs(self);
    return send_the_rest(self);
}

/* ---- On the program's threads ---- */

static void run_on_own_thread(void *(*task)(void *), source *self) {
    pthread_t thread;
    if (used && !unusable && pthread_create(&thread, NULL, task, self) == 0)
        pthread_join(thread, NULL);
}

/* A program may call exit() with the tools running. We must stop before the driver shuts down. */
static void at_exit(void) {
    for (source *each = reading_sources; each; each = each->next) {
        background_stop(&each->reader);
        run_on_own_thread(send_the_rest, each);
    }
    unusable = true;
}

/* With the lock held. Starts the reader on first use, so a program with no context gets no
 * thread. */
static void start_reading(source *self) {
    static bool registered;
    if (self->reading)
        return;
    registered = registered || atexit(at_exit) == 0;
    background_start(&self->reader, send_now_and_then, self, PERIOD_MS);
    self->reading = true;
    self->next = reading_sources;
    reading_sources = self;
}

/* Null for a span inside the overflow row, whose outermost call covers it. */
static void *context_for(source *self, const pyroctx_event *span, int *device) {
    if (unusable || span->parent == PYROCTX_OVERFLOW)
        return NULL;
    void *context = errors_context(&self->calls, device);
    return context && *device >= 0 && *device < DRIVER_MAX_DEVICES ? context : NULL;
}

typedef struct {
    void *context;
    int device;
    pair *made;
} opening;

static bool open_pair(const driver *calls, void *argument) {
    opening *wanted = argument;
    if (!(wanted->made = pool_take(calls, wanted->context, wanted->device)))
        return false;
    used = true;
    if (record(calls, wanted->made->begin))
        return true;
    pool_give_back(wanted->made);
    return false;
}

static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *span) {
    source *self = tool->context;
    opening wanted;
    wanted.context = context_for(self, span, &wanted.device);
    if (!wanted.context || !errors_guard(&self->calls, wanted.context, open_pair, &wanted))
        return 0;
    pair *made = wanted.made;
    made->path = span->path;
    made->thread_id = span->thread_id;
    made->began_ns = span->time_ns;
    made->previous = NULL;
    pthread_mutex_lock(&lock);
    if ((made->next = self->open))
        made->next->previous = made;
    self->open = made;
    start_reading(self);
    pthread_mutex_unlock(&lock);
    return (uintptr_t)made;
}

static void remove_from_open(source *self, pair *open) {
    pthread_mutex_lock(&lock);
    *(open->previous ? &open->previous->next : &self->open) = open->next;
    if (open->next)
        open->next->previous = open->previous;
    pthread_mutex_unlock(&lock);
}

static void end(pyroctx_tool *tool, const pyroctx_event *span, uint64_t data) {
    source *self = tool->context;
    pair *open = (pair *)(uintptr_t)data;
    int device = 0;
    void *context = context_for(self, span, &device);
    if (!open && !context && device != ERRORS_UNKNOWN_DEVICE)
        return;
    used = true;
    if (open)
        remove_from_open(self, open);
    bool timed =
        open && open->context == context && errors_guard(&self->calls, context, record, open->end);
    pthread_mutex_lock(&lock);
    if (timed) {
        open->next = self->ended;
        self->ended = open;
    } else {
        count_missed(&self->missed, open ? open->began_ns : span->time_ns - span->elapsed_ns);
    }
    if (!unusable)
        start_reading(self);
    pthread_mutex_unlock(&lock);
    if (open && !timed)
        pool_give_back(open);
}

static void flush(pyroctx_tool *tool) {
    source *self = tool->context;
    if (self->reading)
        run_on_own_thread(cut_and_send, self);
}

static void close_source(pyroctx_tool *tool) {
    source *self = tool->context;
    background_stop(&self->reader);
    /* For the spans that the bus has ended since the flush. */
    if (self->ended)
        run_on_own_thread(send_the_rest, self);
    for (pair *late; (late = self->ended); pool_give_back(late)) {
        self->ended = late->next;
        count_missed(&self->missed, late->began_ns);
    }
    send_ended(self, 0); /* only the missed calls are left, which need no driver */
    pthread_mutex_lock(&lock);
    source **link = &reading_sources;
    while (*link && *link != self)
        link = &(*link)->next;
    if (*link)
        *link = self->next;
    pthread_mutex_unlock(&lock);
    free(self);
}

static void in_child(void) {
    pthread_mutex_init(&lock, NULL);
    pthread_mutex_init(&send_lock, NULL);
    unusable |= used;
    reading_sources = NULL;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, in_child);
}

static void forked(pyroctx_tool *tool) {
    source *self = tool->context;
    *self = (source){.calls = self->calls, .api = self->api};
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    tool->abi = PYROCTX_ABI;
    source *self = calloc(1, sizeof *self);
    const char *error = self ? driver_load(&self->calls, tool) : "out of memory";
    if (error) {
        free(self);
        return driver_warn_unusable(error);
    }
    const char *api = pyroctx_setting(tool, "api");
    self->api = pyroctx_intern(api, strlen(api));
    tool->context = self;
    tool->kinds = PYROCTX_SPANS;
    tool->begin = begin;
    tool->end = end;
    tool->flush = flush;
    tool->forked = forked;
    tool->close = close_source;
    return NULL;
}
