#include "pool.h"

#include <pthread.h>
#include <stdlib.h>

enum { MAX_PAIRS = 1 << 14 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pair *spare[DRIVER_MAX_DEVICES];
static size_t made_so_far;

void pool_give_back(pair *done) {
    pthread_mutex_lock(&lock);
    done->next = spare[done->device];
    spare[done->device] = done;
    pthread_mutex_unlock(&lock);
}

static bool create(const driver *calls, void **event) {
    return calls->event_create(event, calls->timing_flags) == 0 ||
           calls->event_create(event, 0) == 0; /* HIP 5.2 does not know the flag */
}

pair *pool_take(const driver *calls, void *context, int device) {
    pthread_mutex_lock(&lock);
    pair *found = spare[device];
    if (found)
        spare[device] = found->next;
    bool room = !found && made_so_far < MAX_PAIRS;
    made_so_far += room;
    pthread_mutex_unlock(&lock);
    if (found && found->context != context) {
        pool_give_back(found);
        return NULL;
    }
    if (!room || !(found = malloc(sizeof *found)))
        return found;
    *found = (pair){.context = context, .device = device};
    if (create(calls, &found->begin) && create(calls, &found->end))
        return found;
    free(found);
    return NULL;
}

static void in_child(void) {
    pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, in_child);
}
