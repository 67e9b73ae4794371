/* A history is a ring, since nothing tells us when a graph is freed. A node that is older than the
 * ring gets no module. A reader that races with the writer may get the wrong place, but never an
 * invalid pointer. */
#include <pthread.h>
#include <stdlib.h>

#include "parts.h"

/* Nodes outlive the thread that made them, as in DataParallel. So an ended thread's history is
 * reused only once SPARED threads have ended. */
enum { RUNS = 1 << 17, MOST_THREADS = 256, SPARED = 32 };

struct history {
    _Atomic uint64_t thread, count;
    _Atomic uint32_t pass;
    _Atomic bool ended;
    _Atomic uint64_t ends[RUNS];
    const place *_Atomic places[RUNS];
    _Atomic uint8_t kept[RUNS];
};

static history *_Atomic all[MOST_THREADS];
static pthread_key_t own_key;

static void thread_ends(void *own) {
    ((history *)own)->ended = true;
}

__attribute__((constructor)) static void make_key(void) {
    pthread_key_create(&own_key, thread_ends);
}

static history *take_over(void) {
    history *oldest = NULL, *each;
    int ended = 0;
    for (int i = 0; i < MOST_THREADS && (each = all[i]); i++) {
        if (each->ended) {
            ended++;
            oldest = !oldest || each->thread < oldest->thread ? each : oldest;
        }
    }
    return ended >= SPARED && atomic_exchange(&oldest->ended, false) ? oldest : NULL;
}

static history *add_new(void) {
    history *made = all[MOST_THREADS - 1] ? NULL : calloc(1, sizeof *made);
    if (!made)
        return NULL;
    made->pass = NO_PASS;
    for (int i = 0; i < MOST_THREADS; i++)
        if (atomic_compare_exchange_strong(&all[i], &(history *){NULL}, made))
            return made;
    free(made);
    return NULL;
}

history *history_own(void) {
    history *own = pthread_getspecific(own_key);
    if (!own && ((own = take_over()) || (own = add_new()))) {
        own->count = 0;
        own->thread = engine_thread();
        pthread_setspecific(own_key, own);
    }
    return own;
}

void history_add(history *own, uint64_t end, const place *at, uint32_t kept) {
    uint64_t run = PEEK(own->count);
    POKE(own->ends[run % RUNS], end);
    atomic_store_explicit(&own->places[run % RUNS], at, memory_order_release);
    POKE(own->kept[run % RUNS], kept < UINT8_MAX ? (uint8_t)kept : UINT8_MAX);
    atomic_store_explicit(&own->count, run + 1, memory_order_release);
}

void history_set_pass(history *own, uint32_t path) {
    own->pass = path;
}

static const history *of_thread(uint64_t thread) {
    const history *each;
    for (int i = 0; i < MOST_THREADS && (each = all[i]); i++)
        if (PEEK(each->thread) == thread)
            return each;
    return NULL;
}

/* The first run from `low` on that ends after the number, or `high`. */
static uint64_t search(const history *in, uint64_t number, uint64_t low, uint64_t high) {
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (PEEK(in->ends[middle % RUNS]) > number)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const place *history_find(uint64_t thread, uint64_t number, bookmark *last, uint32_t *kept) {
    bool same = last->of && PEEK(last->of->thread) == thread;
    const history *in = same ? last->of : of_thread(thread);
    uint64_t count = in ? in->count : 0, oldest = count > RUNS ? count - RUNS : 0;
    /* Nodes run newest first, so the run is nearly always just before the last one found. */
    enum { NEAR = 4 };
    bool near = same && last->run < count && last->run >= oldest + NEAR &&
                PEEK(in->ends[(last->run - NEAR) % RUNS]) <= number &&
                PEEK(in->ends[last->run % RUNS]) > number;
    uint64_t run =
        near ? search(in, number, last->run - NEAR, last->run) : search(in, number, oldest, count);
    *kept = UINT32_MAX;
    /* Once the ring has wrapped, the start of its oldest run is unknown. */
    if (run == count || (oldest && run == oldest))
        return &outside;
    for (uint64_t later = run + 1; same && *kept && later <= last->run && later < count; later++) {
        uint32_t stayed = PEEK(in->kept[later % RUNS]);
        *kept = stayed < *kept ? stayed : *kept;
    }
    *last = (bookmark){in, run};
    return in->places[run % RUNS];
}

uint32_t history_pass(uint64_t thread) {
    const history *each = of_thread(thread);
    uint32_t path = each ? each->pass : NO_PASS;
    for (int i = 0; path == NO_PASS && i < MOST_THREADS && (each = all[i]); i++)
        path = each->pass;
    return path;
}
