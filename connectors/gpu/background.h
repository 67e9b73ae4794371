/* A thread that periodically does a GPU source's slow work, off the program's threads.
 * The caller owns the struct; a zeroed one is stopped. One thread at a time may start or stop
 * it. */
#ifndef PYROCTX_BACKGROUND_H
#define PYROCTX_BACKGROUND_H

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* How long a finishing tool waits for work that is still running on the device. */
#define BACKGROUND_PATIENCE_NS 10000000000u

typedef struct background {
    void (*task)(void *argument);
    void *argument;
    long period_ms; /* the task may change it */
    pthread_t thread;
    _Atomic int running;
    _Atomic int woken;
} background;

static inline void *background_loop(void *argument) {
    background *self = argument;
    pthread_setname_np(pthread_self(), "pyroctx-gpu");
    for (;;) {
        struct timespec period = {self->period_ms / 1000, self->period_ms % 1000 * 1000000};
        syscall(SYS_futex, &self->woken, FUTEX_WAIT_PRIVATE, 0, &period);
        self->woken = 0;
        if (!self->running)
            return NULL;
        self->task(self->argument);
    }
}

static inline void background_start(background *self, void (*task)(void *), void *argument,
                                    long period_ms) {
    *self = (background){.task = task, .argument = argument, .period_ms = period_ms, .running = 1};
    /* The program's signals must go to the program's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&self->thread, NULL, background_loop, self))
        self->running = 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Makes the task run now. Any thread may call it. */
static inline void background_wake(background *self) {
    self->woken = 1;
    syscall(SYS_futex, &self->woken, FUTEX_WAKE_PRIVATE, 1);
}

static inline void background_stop(background *self) {
    if (!atomic_exchange(&self->running, 0))
        return;
    background_wake(self);
    pthread_join(self->thread, NULL);
}

/* Sleeps between two polls of a busy device. */
static inline void background_nap(void) {
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

#endif
