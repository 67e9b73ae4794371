/* A sampling profiler that knows the regions. This file starts and stops the sampler's thread.
 *
 *   places.c    records each thread's path; the only work that a span does on its own thread
 *   sampler.c   looks at each thread (threads.c, proc.c) a few hundred times a second
 *   cpython.c   reads a thread's Python stack
 *   natives.c   adds the native function, from the kernel's samples (perf.c, symbols.c, elf_file.c)
 *   store.c     counts the stacks in the tool's file
 *
 * The thread is stopped for each fork. So the child inherits no held lock and nothing half written,
 * and Python has no extra thread to warn about. */
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "cpython.h"
#include "sampler.h"

typedef struct hotspots {
    places places; /* first, since the tool's context points to both */
    pyroctx_tool *tool;
    uint64_t period_ns;
    bool native, finished;
    const char *python_fault;
    sampler *sampler;
    pthread_t thread;
    uint32_t thread_id;
    _Atomic int running;
    struct hotspots *next;
} hotspots;

/* Nested sessions can each have a sampler. The lock guards the list, and each start and stop. */
static hotspots *all;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t main_thread_key;

/* Gives this thread a private, empty table of file descriptors, so that a program that closes or
 * counts its descriptors never sees ours. Before Linux 5.9 this fails, and ours appear briefly in
 * the shared table. */
static void leave_descriptors(void) {
    enum { CLOSE_RANGE = 436, UNSHARE = 2 }; /* older headers lack them */
    syscall(CLOSE_RANGE, 0, ~0u, UNSHARE);
}

/* Asks the scheduler to wake this thread on time. If it got a busy core only when the program
 * blocks, every sample would find the program waiting. From Linux 6.12, a thread that asks for
 * short time slices gets them sooner. Earlier kernels favour a waking thread anyway. */
static void wake_on_time(void) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } wanted = {sizeof wanted, SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0),
                .runtime_ns = 100000};
    if (sched_getscheduler(0) == SCHED_OTHER)
        syscall(SYS_sched_setattr, 0, &wanted, 0);
    prctl(PR_SET_TIMERSLACK, 1);
}

static bool sleep_until(hotspots *self, uint64_t time_ns) {
    struct timespec until = {(time_t)(time_ns / SECOND), (long)(time_ns % SECOND)};
    while (self->running && read_clock(CLOCK_MONOTONIC) < time_ns)
        syscall(SYS_futex, &self->running, FUTEX_WAIT_BITSET_PRIVATE, 1, &until, NULL,
                FUTEX_BITSET_MATCH_ANY);
    return self->running;
}

static void *sample(void *argument) {
    hotspots *self = argument;
    self->thread_id = own_thread_id();
    prctl(PR_SET_NAME, "pyroctx-sampler");
    leave_descriptors();
    wake_on_time();
    while (sleep_until(self, sampler_due(self->sampler)))
        sampler_tick(self->sampler);
    sampler_rest(self->sampler);
    return NULL;
}

static void start(hotspots *self) {
    if (self->running || self->finished)
        return;
    if (!self->sampler)
        self->sampler = sampler_create(self->tool, &self->places, self->period_ns, self->native,
                                       self->python_fault);
    /* The program's signals must go to the program's threads. */
    sigset_t every, before;
    sigfillset(&every);
    pthread_sigmask(SIG_SETMASK, &every, &before);
    self->running = true;
    int error = self->sampler ? pthread_create(&self->thread, NULL, sample, self) : ENOMEM;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        char text[128];
        snprintf(text, sizeof text, "hotspots lacks samples: it cannot start its thread (%s).",
                 strerror(error));
        pyroctx_note(self->tool, text);
        self->running = false;
        self->finished = true;
    }
}

static void stop(hotspots *self) {
    if (!atomic_exchange(&self->running, false))
        return;
    syscall(SYS_futex, &self->running, FUTEX_WAKE_PRIVATE, 1);
    join_wholly(self->thread, &self->thread_id);
}

static void start_all(void) {
    pthread_mutex_lock(&lock);
    for (hotspots *each = all; each; each = each->next)
        start(each);
    pthread_mutex_unlock(&lock);
}

static void before_fork(void) {
    pthread_mutex_lock(&lock);
    for (hotspots *each = all; each; each = each->next)
        stop(each);
}

static void after_fork(void) {
    int error = errno; /* a failed fork's errno must survive */
    bool any = all;
    pthread_mutex_unlock(&lock);
    if (any && !cpython_after_fork_check(start_all))
        start_all();
    errno = error;
}

/* The bus's own handler has run by now, and has given each tool a new file. */
static void in_child(void) {
    cpython_forked();
    pthread_setspecific(main_thread_key, &all);
    for (hotspots *each = all; each; each = each->next) {
        sampler_free(each->sampler, true);
        each->sampler = NULL;
        places_forked(&each->places);
    }
    pthread_mutex_unlock(&lock);
    start_all();
}

/* Stops sampling when the main thread calls pthread_exit. The process then ends with its last
 * thread, so the sampler must not keep it alive. The child of a Python thread's os.fork also ends
 * this way. */
static void main_thread_ends(void *unused) {
    (void)unused;
    pthread_mutex_lock(&lock);
    for (hotspots *each = all; each; each = each->next) {
        each->finished = true;
        stop(each);
    }
    /* Flush now. In a child, the sampler may have started the bus's thread, which then shares its
     * private descriptor table. If that thread calls exit, it has no stdout to flush to. */
    if (all)
        fflush(stdout);
    pthread_mutex_unlock(&lock);
}

static void watch_process(void) {
    pthread_key_create(&main_thread_key, main_thread_ends);
    pthread_atfork(before_fork, after_fork, in_child);
}

static void flush(pyroctx_tool *tool) {
    hotspots *self = tool->context;
    pthread_mutex_lock(&lock);
    self->finished = true;
    stop(self);
    sampler_free(self->sampler, false);
    self->sampler = NULL;
    for (hotspots **link = &all; *link; link = &(*link)->next) {
        if (*link == self) {
            *link = self->next;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
}

static void close_tool(pyroctx_tool *tool) {
    free(tool->context);
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *period = pyroctx_setting(tool, "period_ns");
    const char *native = pyroctx_setting(tool, "native");
    if (!period || atoll(period) <= 0)
        return "choose it by its name, hotspots";
    hotspots *self = tool->context = calloc(1, sizeof *self);
    if (!self)
        return strerror(ENOMEM);
    self->tool = tool;
    self->period_ns = (uint64_t)atoll(period);
    self->native = native && !strcmp(native, "1");
    self->python_fault = cpython_find();
    tool->abi = PYROCTX_ABI;
    tool->kinds = PYROCTX_SPANS & ~PYROCTX_BIT(PYROCTX_RANGE); /* a range belongs to no thread */
    tool->begin = places_begin;
    tool->end = places_end;
    tool->flush = flush;
    tool->close = close_tool;
    pyroctx_record(tool, "hotspots", 1, "running_ns:tree waiting_ns:tree");

    pthread_once(&once, watch_process);
    if (own_thread_id() == (uint32_t)getpid())
        pthread_setspecific(main_thread_key, &all);
    pthread_mutex_lock(&lock);
    self->next = all;
    all = self;
    start(self);
    pthread_mutex_unlock(&lock);
    return NULL;
}
