#include "heartbeat.h"

#include <sched.h>
#include <signal.h>

#include "clock.h"
#include "system.h"

/* Beats get rarer as the process ages. The interval is a 64th of its age, within these limits. */
enum { SHORTEST_NS = 10000000, LONGEST_NS = 500000000, SHARE_OF_AGE = 64 };
enum { PATIENCE_NS = 1000000000, STACK_BYTES = 1 << 20 };

pthread_mutex_t heartbeat_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint64_t *_Atomic words[MAX_TOOLS];
static unsigned holds;
static uint64_t born_ns;
static pthread_t thread;
static _Atomic uint32_t running, thread_id;

static void *beat(void *unused) {
    pthread_setname_np(pthread_self(), "pyroctx-alive");
    thread_id = system_thread_id();
    system_wake(&thread_id);
    /* A process lives while any of its threads does, so this one must end with the program's
     * threads. */
    while (running && !system_is_last_thread()) {
        uint64_t now = clock_kernel_ns(), nap = (now - born_ns) / SHARE_OF_AGE;
        for (int i = 0; i < MAX_TOOLS; i++) {
            _Atomic uint64_t *word = words[i];
            if (word)
                POKE(*word, now);
        }
        system_wait(&running, 1,
                    nap < SHORTEST_NS  ? SHORTEST_NS
                    : nap < LONGEST_NS ? nap
                                       : LONGEST_NS);
    }
    return unused;
}

/* Call this and `stop` with the lock held. If the thread cannot be created, readers only get a less
 * exact end time for a killed process. */
static void start_if_wanted(void) {
    bool wanted = false;
    for (int i = 0; i < MAX_TOOLS; i++)
        wanted |= words[i] != NULL;
    if (!wanted || running || holds)
        return;
    born_ns = born_ns ? born_ns : clock_kernel_ns();
    thread_id = 0;
    running = 1;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, &small, beat, NULL))
        running = 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&small);
}

static void stop(void) {
    /* If the heartbeat is the last thread, it runs the exit handlers, and must not join itself. */
    if (!atomic_exchange(&running, 0) || pthread_equal(thread, pthread_self()))
        return;
    system_wake(&running);
    pthread_join(thread, NULL);
    /* The kernel still counts a thread for a moment after it has been joined. */
    uint64_t deadline = clock_kernel_ns() + PATIENCE_NS;
    while (holds && system_has_thread(thread_id) && clock_kernel_ns() < deadline)
        sched_yield();
}

static bool replace(_Atomic uint64_t *old, _Atomic uint64_t *new) {
    for (int i = 0; i < MAX_TOOLS; i++) {
        if (words[i] == old) {
            words[i] = new;
            return true;
        }
    }
    return false;
}

void heartbeat_add(_Atomic uint64_t *word) {
    POKE(*word, clock_kernel_ns());
    pthread_mutex_lock(&heartbeat_lock);
    replace(NULL, word);
    start_if_wanted();
    /* Wait until the thread runs. While it starts, it may hold a runtime lock that a fork would
     * copy. */
    while (running && !thread_id)
        system_wait(&thread_id, 0, PATIENCE_NS);
    pthread_mutex_unlock(&heartbeat_lock);
}

void heartbeat_remove(_Atomic uint64_t *word) {
    pthread_mutex_lock(&heartbeat_lock);
    if (replace(word, NULL)) {
        stop();
        start_if_wanted();
    }
    pthread_mutex_unlock(&heartbeat_lock);
}

void heartbeat_forked(void) {
    for (int i = 0; i < MAX_TOOLS; i++)
        words[i] = NULL;
    running = holds = 0;
    born_ns = 0;
}

void pyroctx_bus_hold_heartbeat(void) {
    pthread_mutex_lock(&heartbeat_lock);
    holds++;
    stop();
    pthread_mutex_unlock(&heartbeat_lock);
}

void pyroctx_bus_release_heartbeat(void) {
    pthread_mutex_lock(&heartbeat_lock);
    holds -= holds > 0; /* a forked child starts with none */
    start_if_wanted();
    pthread_mutex_unlock(&heartbeat_lock);
}
