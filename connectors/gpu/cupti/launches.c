/* Looks up launches by correlation id, in bounded memory.
 *
 * Ids increase, with gaps of any size, and wrap around. So launches are kept in a ring, sorted by
 * id, and found by binary search. A launch that leaves the ring before its record arrives, as a
 * long kernel may, moves to a second ring. */
#include <pthread.h>

#include "parts.h"

enum { RING_SIZE = 1 << 17 };

typedef struct {
    uint64_t count; /* ever added */
    launch slots[RING_SIZE];
} ring;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ring recent, slow;
static uint64_t outstanding; /* records that are needed and have not come */

static launch *at(ring *ring, uint64_t index) {
    return &ring->slots[index % RING_SIZE];
}

static uint64_t oldest(const ring *ring) {
    return ring->count > RING_SIZE ? ring->count - RING_SIZE : 0;
}

/* How much older `id` is than `newest`. Unlike the ids, ages stay in order after a wrap. */
static uint32_t age(uint32_t id, uint32_t newest) {
    return newest - id;
}

static void insert(ring *ring, launch made) {
    uint64_t index = ring->count++;
    /* An insertion sort: threads get here in nearly the order of their ids. */
    for (; index > oldest(ring) && (int32_t)age(made.id, at(ring, index - 1)->id) > 0; index--)
        *at(ring, index) = *at(ring, index - 1);
    *at(ring, index) = made;
}

static launch *find(ring *ring, uint32_t id) {
    if (!ring->count)
        return NULL;
    uint64_t low = oldest(ring), high = ring->count - 1;
    uint32_t newest = at(ring, high)->id;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (age(at(ring, middle)->id, newest) > age(id, newest))
            low = middle + 1;
        else
            high = middle;
    }
    return at(ring, low)->id == id ? at(ring, low) : NULL;
}

void launches_add(launch made) {
    pthread_mutex_lock(&lock);
    if (recent.count >= RING_SIZE && !at(&recent, recent.count)->done)
        insert(&slow, *at(&recent, recent.count));
    insert(&recent, made);
    outstanding += made.needs_record;
    pthread_mutex_unlock(&lock);
}

void launches_finish(uint32_t id, launch *found) {
    pthread_mutex_lock(&lock);
    launch *made = find(&recent, id);
    if (made || (made = find(&slow, id))) {
        outstanding -= made->needs_record && !made->done && outstanding;
        made->done = true;
        *found = *made;
    }
    pthread_mutex_unlock(&lock);
}

uint32_t launches_last(void) {
    pthread_mutex_lock(&lock);
    uint32_t id = recent.count ? at(&recent, recent.count - 1)->id : 0;
    pthread_mutex_unlock(&lock);
    return id;
}

uint64_t launches_take_missing(void) {
    pthread_mutex_lock(&lock);
    uint64_t missing = outstanding;
    outstanding = 0;
    pthread_mutex_unlock(&lock);
    return missing;
}

void launches_clear(void) {
    pthread_mutex_lock(&lock);
    recent.count = slow.count = outstanding = 0;
    pthread_mutex_unlock(&lock);
}

void launches_forked(void) {
    pthread_mutex_init(&lock, NULL);
    launches_clear();
}
