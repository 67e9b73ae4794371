/* Decides which pauses are long enough to be worth a detach. The detach must happen in pause()
 * itself, so a pause's length is predicted from the last two. A program that pauses briefly in each
 * step detaches only once. */
#include <stdatomic.h>

#include "parts.h"

enum {
    LONG_NS = 500000000,
    GROWTH = 50, /* CUPTI leaks at each attach, so the threshold doubles over this many pauses */
};

static uint64_t asked_ns;
static _Atomic uint64_t since_ns, ended, long_ones;
static _Atomic unsigned were_long; /* a bit for each past pause; bit 0 is the latest */
static _Atomic bool own;

void pauses_start(uint64_t least_ns) {
    asked_ns = least_ns;
    since_ns = ended = long_ones = were_long = 0;
    own = false;
}

static bool is_long(uint64_t since, uint64_t now) {
    uint64_t least = asked_ns ? asked_ns : LONG_NS + LONG_NS / GROWTH * long_ones;
    return since && now > since + least;
}

bool pauses_begin(void) {
    since_ns = pyroctx_now();
    own = true;
    return !ended || were_long & 3;
}

void pauses_end(void) {
    bool was_long = is_long(atomic_exchange(&since_ns, 0), pyroctx_now());
    were_long = were_long << 1 | was_long;
    long_ones += was_long;
    ended += atomic_exchange(&own, false);
}

bool pauses_in_own_one(void) {
    return own && !pyroctx_enabled();
}

bool pauses_in_long_one(uint64_t now) {
    /* Another process may pause and resume us, which sends no event. */
    if (pyroctx_enabled() && !own)
        since_ns = 0;
    else if (!since_ns)
        since_ns = now;
    return !pyroctx_enabled() && is_long(since_ns, now);
}
