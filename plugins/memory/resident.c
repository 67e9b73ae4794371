#include "resident.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* close_range and its flag CLOSE_RANGE_UNSHARE, from Linux 5.9, which older headers lack. */
enum { CLOSE_RANGE = 436, UNSHARE = 2 };
/* Read more often while the peak is rising, since the process may be about to be killed. */
enum { CLIMB_BYTES = 1 << 20, CLIMBING_PERIOD_NS = 2000000 };

static watcher *watchers; /* those that have started */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t bytes_after(const char *status, const char *key) {
    const char *line = strstr(status, key);
    return line ? strtoull(line + strlen(key), NULL, 10) * 1024 : 0;
}

/* Not getrusage, whose peak is inherited from the program that started this one. */
static int open_status(void) {
    return open("/proc/self/status", O_RDONLY | O_CLOEXEC);
}

/* Takes some 20 microseconds. */
static bool read_status(int file, resident *reading) {
    char status[8192]; /* the list of groups comes before the figures, and can be long */
    ssize_t size = pread(file, status, sizeof status - 1, 0);
    status[size > 0 ? size : 0] = '\0';
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *reading = (resident){bytes_after(status, "\nVmRSS:"), bytes_after(status, "\nVmHWM:"),
                          (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec};
    if (reading->peak < reading->bytes) /* some kernels report no peak */
        reading->peak = reading->bytes;
    return reading->bytes;
}

bool resident_read(resident *reading) {
    int saved = errno; /* we may be inside the program's allocator */
    int file = open_status();
    bool known = file >= 0 && read_status(file, reading);
    if (file >= 0)
        close(file);
    errno = saved;
    return known;
}

/* Readings fail once the main thread has exited, so this thread never keeps the process alive. */
static void *watch(void *argument) {
    watcher *self = argument;
    self->thread_id = (int)syscall(SYS_gettid);
    pthread_setname_np(pthread_self(), "pyroctx-memory");
    int file = syscall(CLOSE_RANGE, 0, ~0u, UNSHARE) ? -1 : open_status();
    resident reading;
    for (uint64_t peak = 0; file >= 0 && !self->stopping && read_status(file, &reading);) {
        self->callback(self->context, &reading);
        if (!*self->watching)
            *self->watching = 1;
        bool climbs = reading.peak > peak + CLIMB_BYTES;
        peak = reading.peak;
        struct timespec period = {.tv_nsec = climbs ? CLIMBING_PERIOD_NS : WATCHER_PERIOD_NS};
        syscall(SYS_futex, &self->stopping, FUTEX_WAIT_PRIVATE, 0, &period);
    }
    *self->watching = 0;
    return NULL; /* the file is closed with this thread's private descriptor table */
}

void watcher_start(watcher *self, watcher_callback *callback, void *context,
                   _Atomic uint64_t *watching) {
    if (self->started || pthread_mutex_trylock(&lock))
        return;
    int saved = errno;
    *self = (watcher){.callback = callback, .context = context, .watching = watching};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&self->thread, NULL, watch, self) == 0) {
        self->started = 1;
        self->next = watchers;
        watchers = self;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_mutex_unlock(&lock);
    errno = saved;
}

/* With the lock held. Takes the watcher at `link` out of the list. */
static void stop(watcher **link) {
    watcher *self = *link;
    *link = self->next;
    self->stopping = 1;
    syscall(SYS_futex, &self->stopping, FUTEX_WAKE_PRIVATE, 1);
    /* The kernel still counts a thread for a moment after it was joined, so wait for that to end. A
     * debugger can prolong it, so the wait is bounded. */
    if (pthread_join(self->thread, NULL) == 0)
        for (int i = 0; i < 1000 && syscall(SYS_tgkill, getpid(), self->thread_id, 0) == 0; i++)
            nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    self->started = 0;
}

void watcher_stop(watcher *self) {
    pthread_mutex_lock(&lock);
    watcher **link = &watchers;
    while (*link && *link != self)
        link = &(*link)->next;
    if (*link)
        stop(link);
    pthread_mutex_unlock(&lock);
}

static void before_fork(void) {
    pthread_mutex_lock(&lock);
    while (watchers)
        stop(&watchers);
}

static void after_fork(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork, after_fork);
}
