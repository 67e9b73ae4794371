/* The event-pair back end, for HIP and CUDA alike: an event on the default stream at each end of a
 * region. The program's threads only record events. A thread of ours reads them once they have
 * passed, so nothing waits, and HIP's "not ready" never becomes the program's last error. */
#include <stdlib.h>

#include "../backend.h"
#include "../background.h"
#include "../driver/driver.h"

enum { MAX_PAIRS = 1 << 14, PERIOD_MS = 20 };

typedef struct pair {
    void *context, *begin, *end;
    uint32_t path;
    int device;
    struct pair *next;
} pair;

/* One for each tool. */
typedef struct timer {
    recorder *to;
    driver calls;
    pair *ended; /* newest first; guarded by `lock`, as is `untimed` */
    uint64_t untimed, named_devices;
    background reader;
    struct timer *next; /* in `reading` */
} timer;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Pairs are used again by later tools, and go with the process. */
static pair *spare[DRIVER_MAX_DEVICES];
static size_t made_so_far;
static timer *reading; /* those whose thread has been started */
/* A child of a process that has used the device must not touch it, nor one that is ending. */
static _Atomic bool used, unusable;

static void release(pair *done) {
    pthread_mutex_lock(&lock);
    done->next = spare[done->device];
    spare[done->device] = done;
    pthread_mutex_unlock(&lock);
}

static pair *acquire(const driver *calls, void *context, int device) {
    pthread_mutex_lock(&lock);
    pair *found = spare[device];
    if (found)
        spare[device] = found->next;
    bool room = !found && made_so_far < MAX_PAIRS;
    made_so_far += room;
    pthread_mutex_unlock(&lock);
    if (found && found->context != context) {
        release(found);
        return NULL;
    }
    if (!room || !(found = malloc(sizeof *found)))
        return found;
    *found = (pair){.context = context, .device = device};
    if (calls->event_create(&found->begin, 0) == 0 && calls->event_create(&found->end, 0) == 0)
        return found;
    free(found);
    return NULL;
}

/* An event on the default stream would break a capture that includes that stream. */
static bool record(const driver *calls, void *event) {
    int status;
    return calls->is_capturing(NULL, &status) == 0 && !status &&
           calls->event_record(event, NULL) == 0;
}

/* Reads the pairs that have passed, and returns whether any is left. One thread at a time. */
static bool read_pairs(timer *self) {
    pthread_mutex_lock(&lock);
    pair *rest = self->ended, *left = NULL, **tail = &left;
    uint64_t untimed = self->untimed;
    self->ended = NULL;
    self->untimed = 0;
    pthread_mutex_unlock(&lock);
    for (pair *each; (each = rest);) {
        rest = each->next;
        float ms;
        self->calls.set_context(each->context);
        int result = self->calls.event_query(each->end);
        if (result == DRIVER_NOT_READY) {
            *tail = each;
            tail = &each->next;
            continue;
        }
        if (result || self->calls.event_elapsed(&ms, each->begin, each->end))
            untimed++;
        else
            self->to->pair(self->to, each->path, ms > 0 ? (uint64_t)((double)ms * 1e6 + 0.5) : 0);
        driver_declare(&self->calls, (uint32_t)each->device, &self->named_devices);
        release(each);
    }
    if (untimed)
        self->to->gap(self->to, GAP_UNTIMED, untimed);
    pthread_mutex_lock(&lock);
    *tail = self->ended;
    self->ended = left;
    pthread_mutex_unlock(&lock);
    return left;
}

/* Else a query is forbidden while any thread captures a graph, and breaks the capture. */
static void allow_queries(timer *self) {
    int mode = DRIVER_CAPTURE_RELAXED;
    self->calls.capture_mode(&mode);
}

static void read_now_and_then(void *self) {
    allow_queries(self);
    read_pairs(self);
}

static void *read_the_rest(void *self) {
    allow_queries(self);
    uint64_t began = pyroctx_now();
    while (read_pairs(self) && pyroctx_now() - began < PATIENCE_NS)
        background_nap();
    return NULL;
}

/* On a thread of its own, since reading changes the thread's context. */
static void flush(recorder *to) {
    timer *self = to->state;
    pthread_mutex_lock(&lock);
    bool started = self->reader.task;
    pthread_mutex_unlock(&lock);
    if (!started || unusable)
        return;
    background_stop(&self->reader);
    pthread_t last;
    if (pthread_create(&last, NULL, read_the_rest, self) == 0)
        pthread_join(last, NULL);
}

/* A program may call exit() with the tools running. We must be done before the driver is. */
static void at_exit(void) {
    for (timer *each = reading; each; each = each->next)
        flush(each->to);
    unusable = true;
}

/* With the lock held. Not sooner than needed, so that a program with no context gets no thread. */
static void start_reading(timer *self) {
    static bool registered;
    registered = registered || atexit(at_exit) == 0;
    background_start(&self->reader, read_now_and_then, self, PERIOD_MS);
    self->next = reading;
    reading = self;
}

static void *context_of(timer *self, int *device) {
    void *context = unusable ? NULL : driver_context(&self->calls, device);
    return context && *device >= 0 && *device < DRIVER_MAX_DEVICES ? context : NULL;
}

static uint64_t begin(recorder *to, const pyroctx_event *span) {
    timer *self = to->state;
    int device;
    /* The outermost call in the overflow row covers those inside it. */
    void *context = span->parent == PYROCTX_OVERFLOW ? NULL : context_of(self, &device);
    pair *made = context ? acquire(&self->calls, context, device) : NULL;
    if (!made)
        return 0;
    used = true;
    made->path = span->path;
    if (record(&self->calls, made->begin))
        return (uintptr_t)made;
    release(made);
    return 0;
}

static void end(recorder *to, const pyroctx_event *span, uint64_t data) {
    timer *self = to->state;
    pair *open = (pair *)(uintptr_t)data;
    int device;
    void *context = span->parent == PYROCTX_OVERFLOW ? NULL : context_of(self, &device);
    if (!open && !context)
        return;
    used = true;
    bool timed = open && open->context == context && record(&self->calls, open->end);
    if (open && !timed)
        release(open);
    pthread_mutex_lock(&lock);
    if (timed) {
        open->next = self->ended;
        self->ended = open;
    }
    self->untimed += !timed;
    if (!self->reader.task)
        start_reading(self);
    pthread_mutex_unlock(&lock);
}

static void in_child(void) {
    pthread_mutex_init(&lock, NULL);
    unusable |= used;
    reading = NULL;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, in_child);
}

static void forked(recorder *to) {
    timer *self = to->state;
    *self = (timer){.to = to, .calls = self->calls};
}

static const char *start(recorder *to) {
    timer *self = to->state = calloc(1, sizeof *self);
    const char *error = self ? driver_load(&self->calls, to->tool) : "out of memory";
    if (error)
        free(self);
    else
        self->to = to;
    return error;
}

static void stop(recorder *to) {
    timer *self = to->state;
    /* Again, for the regions that the bus has closed since. */
    flush(to);
    for (pair *late; (late = self->ended); release(late)) {
        self->ended = late->next;
        to->gap(to, GAP_UNTIMED, 1);
    }
    pthread_mutex_lock(&lock);
    timer **link = &reading;
    while (*link && *link != self)
        link = &(*link)->next;
    if (*link)
        *link = self->next;
    pthread_mutex_unlock(&lock);
    free(self);
}

const backend pyroctx_gpu_backend = {start, begin, end, forked, flush, stop};
