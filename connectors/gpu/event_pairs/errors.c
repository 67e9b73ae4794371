#include "errors.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

/* The deputy is a thread that makes HIP calls for other threads, one at a time. It starts at the
 * first unread error, and is kept: since HIP 7, an error that the program never reads is still
 * there at every later region. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool deputy_started;
static sem_t asked, answered;
static struct {
    const driver *calls;
    void *context, *argument;
    errors_task *task;
    bool result;
} request;

static void wait_for(sem_t *signal) {
    while (sem_wait(signal)) /* interrupted */
        ;
}

static void *deputy(void *unused) {
    pthread_setname_np(pthread_self(), "pyroctx-hip");
    for (;;) {
        wait_for(&asked);
        if (request.context)
            request.calls->set_context(request.context);
        request.result = request.task(request.calls, request.argument);
        sem_post(&answered);
    }
    return unused;
}

static bool start_deputy(void) {
    sem_init(&asked, 0, 0);
    sem_init(&answered, 0, 0);
    /* The program's signals must go to the program's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, deputy, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started && pthread_detach(thread) == 0;
}

static bool ask_deputy(const driver *calls, void *context, errors_task *task, void *argument) {
    pthread_mutex_lock(&lock);
    request = (__typeof__(request)){calls, context, argument, task, false};
    if (deputy_started || (deputy_started = start_deputy())) {
        sem_post(&asked);
        wait_for(&answered);
    }
    bool result = request.result;
    pthread_mutex_unlock(&lock);
    return result;
}

bool errors_guard(const driver *calls, void *context, errors_task *task, void *argument) {
    if (!calls->peek_error)
        return task(calls, argument);
    if (calls->peek_error())
        return ask_deputy(calls, context, task, argument);
    bool result = task(calls, argument);
    calls->take_error();
    return result;
}

/* Makes a call that fails, then one that succeeds, and returns whether the error is still set. */
static bool try_keeping_an_error(const driver *calls, void *unused) {
    (void)unused;
    unsigned flags;
    int number;
    calls->context_state(-1, &flags, &number);
    calls->context_device(&number);
    return calls->take_error();
}

static bool success_keeps_errors(const driver *calls) {
    static _Atomic enum { UNKNOWN, KEEPS, ERASES } answer;
    if (answer == UNKNOWN)
        answer = ask_deputy(calls, NULL, try_keeping_an_error, NULL) ? KEEPS : ERASES;
    return answer == KEEPS;
}

void *errors_context(const driver *calls, int *device) {
    static __thread void *last_context;
    static __thread int last_device = ERRORS_UNKNOWN_DEVICE;
    if (!calls->peek_error)
        return driver_context(calls, device);
    if (!driver_started(calls))
        return NULL;
    /* These queries fail only when every HIP call would, so they add no error of their own. */
    if (!calls->peek_error() || success_keeps_errors(calls)) {
        last_device = 0;
        last_context = driver_context(calls, &last_device);
    }
    *device = last_device;
    return last_context;
}

static void in_child(void) {
    pthread_mutex_init(&lock, NULL);
    deputy_started = false;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, in_child);
}
