#include "threads.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SPARES = 64 };

static pthread_key_t own_key;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the three below */
static thread_state *all;
static unsigned tool_count;
static event_list shared_events;

thread_state *thread_own(void) {
    thread_state *thread = pthread_getspecific(own_key);
    if (thread || !(thread = calloc(1, sizeof *thread)))
        return thread;
    if (pthread_setspecific(own_key, thread)) {
        free(thread);
        return NULL;
    }
    pthread_mutex_lock(&lock);
    if ((thread->next = all))
        all->link = &thread->next;
    *(thread->link = &all) = thread;
    pthread_mutex_unlock(&lock);
    return thread;
}

static void thread_ends(void *state) {
    thread_state *thread = state;
    pthread_mutex_lock(&lock);
    if ((*thread->link = thread->next))
        thread->next->link = thread->link;
    meter_close(&thread->meter);
    pthread_mutex_unlock(&lock);
    while (thread->spares)
        free(reading_take(thread));
    free(thread);
}

reading *reading_take(thread_state *thread) {
    reading *spare = thread->spares;
    if (!spare)
        return malloc(sizeof *spare);
    thread->spares = spare->next_spare;
    thread->spare_count--;
    return spare;
}

void reading_give_back(thread_state *thread, reading *done) {
    if (!thread || thread->spare_count == MOST_SPARES) {
        free(done);
        return;
    }
    done->next_spare = thread->spares;
    thread->spares = done;
    thread->spare_count++;
}

const event_list *threads_join(const event_list *wanted) {
    pthread_mutex_lock(&lock);
    tool_count++;
    if (!shared_events.count)
        memcpy(&shared_events, wanted, sizeof *wanted);
    bool served = wanted->count && !memcmp(&shared_events, wanted, sizeof *wanted);
    pthread_mutex_unlock(&lock);
    return served ? &shared_events : NULL;
}

static void reset_meters(void) {
    for (thread_state *thread = all; thread; thread = thread->next) {
        meter_close(&thread->meter);
        memset(&thread->meter, 0, sizeof thread->meter);
    }
}

void threads_leave(void) {
    pthread_mutex_lock(&lock);
    if (!--tool_count) {
        reset_meters();
        shared_events.count = 0;
    }
    pthread_mutex_unlock(&lock);
}

static void before_fork(void) {
    pthread_mutex_lock(&lock);
}

static void after_fork(void) {
    pthread_mutex_unlock(&lock);
}

/* The descriptors that a child inherits describe its parent's threads, so close them. */
static void in_child(void) {
    reset_meters();
    if ((all = pthread_getspecific(own_key))) {
        all->next = NULL;
        all->link = &all;
    }
    after_fork();
}

__attribute__((constructor)) static void prepare(void) {
    pthread_key_create(&own_key, thread_ends);
    pthread_atfork(before_fork, after_fork, in_child);
}
