/* Decides when windows open and close.
 *
 * A window runs from the begin of one step to the begin of a later one, so it holds whole
 * iterations of the program's loop. The duty sets the length of the gap after it. In a program with
 * no steps, windows open and close by the clock. The first window opens at the start, and each new
 * step gets one at once, so that a short job has figures too. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "parts.h"

enum {
    SHORTEST_NS = 100000000,
    LONGEST_FOR_SWITCH_NS = 2000000000,
    /* A window is this many times as long as an attach plus a detach, so that they cost a small
     * part of the duty. The slow first launches after an attach about double their measured
     * cost. */
    TIMES_THE_SWITCH = 20,
    /* CUPTI leaks up to 200 kB at each attach. So a window is at least 1/GROWTH of all earlier
     * windows together, and their number grows only with the logarithm of the job's time. */
    GROWTH = 50,
    EARLY_WINDOWS = 4, /* extra windows for new steps; a new outermost step always gets one */
};
/* The limit for the first window. Until a span repeats, any open span may be the first step, or the
 * whole of a short job. */
#define LONGEST_FIRST_NS 10000000000u

static double duty;
static uint64_t asked_ns, quickest_ns, switches;
static _Atomic uint64_t charged_ns, first_launch_ns;
static _Atomic uint64_t window_ns;
static _Atomic uint64_t since_ns; /* the open window's start; 0 until the first launch */
static _Atomic uint64_t due_ns;
static _Atomic bool is_first, has_steps, owed;
static _Atomic int early_windows, outermost_depth;
static unsigned seed;

void schedule_start(double share, uint64_t least_ns) {
    duty = share;
    asked_ns = least_ns;
    switches = charged_ns = first_launch_ns = 0;
    window_ns = least_ns ? least_ns : SHORTEST_NS;
    is_first = true;
    has_steps = owed = false;
    since_ns = due_ns = 0;
    early_windows = 0;
    outermost_depth = INT32_MAX;
    /* A fixed seed: the ranks of a job wait for each other, so they should measure together. */
    seed = 1;
}

uint64_t schedule_window_ns(void) {
    return window_ns;
}

static uint64_t greater(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* Uses the quickest switch, since slower ones mostly waited for the device to do useful work. */
void schedule_switch_took(uint64_t ns) {
    quickest_ns = switches++ && quickest_ns < ns ? quickest_ns : ns;
    uint64_t for_switch = switches > 1 ? TIMES_THE_SWITCH * quickest_ns : 0;
    for_switch = for_switch < LONGEST_FOR_SWITCH_NS ? for_switch : LONGEST_FOR_SWITCH_NS;
    if (!asked_ns)
        window_ns = greater(greater(SHORTEST_NS, for_switch), charged_ns / GROWTH);
}

void schedule_launched(void) {
    if (!since_ns)
        first_launch_ns = since_ns = pyroctx_now();
}

uint64_t schedule_first_launch(uint64_t otherwise) {
    return first_launch_ns ? first_launch_ns : otherwise;
}

bool schedule_has_begun(void) {
    return since_ns;
}

void schedule_new_step(uint32_t path, bool in_window, uint64_t now) {
    int depth = 0;
    for (; path != PYROCTX_ROOT; path = pyroctx_parent_path(path))
        depth++;
    has_steps = true;
    if (in_window && is_first) {
        if (since_ns)
            since_ns = now;
    } else if (depth < outermost_depth || early_windows++ < EARLY_WINDOWS) {
        owed = !in_window;
    }
    if (depth < outermost_depth)
        outermost_depth = depth;
}

void schedule_opened(uint64_t now) {
    since_ns = now;
    owed = false;
}

static uint64_t after(uint64_t then, uint64_t now) {
    return now > then ? now - then : 0;
}

void schedule_closed(uint64_t now, bool stays_attached) {
    /* The first window is mostly start-up, which launches little and so costs little. */
    uint64_t length = atomic_exchange(&is_first, false) ? 0 : after(since_ns, now);
    length = greater(length, window_ns);
    charged_ns += length;
    /* Add jitter: equal gaps could fall in step with something that the program does
     * periodically. */
    double uneven = 0.75 + 0.5 * rand_r(&seed) / RAND_MAX;
    /* With CUPTI attached, a gap would save nothing. */
    double gap = stays_attached ? 0 : (double)length * (1 / duty - 1) * uneven;
    due_ns = now + (gap < 1e18 ? (uint64_t)gap : (uint64_t)1e18);
}

bool schedule_is_owed(void) {
    return owed;
}

bool schedule_opens_at_step(uint64_t now) {
    return owed || now >= due_ns;
}

bool schedule_closes_at_step(uint32_t path, uint64_t now) {
    uint64_t length = after(since_ns, now);
    return since_ns && length >= window_ns && coverage_has(path) &&
           !steps_under_way(length, window_ns, coverage_has);
}

bool schedule_no_step_came(uint64_t since, uint64_t now) {
    uint64_t late = after(since, now);
    return late > (has_steps ? greater(window_ns, SHORTEST_NS) : 0) &&
           !steps_under_way(late, window_ns, NULL);
}

bool schedule_opens_by_clock(uint64_t now) {
    return schedule_no_step_came(due_ns, now);
}

bool schedule_closes_by_clock(uint64_t now) {
    uint64_t length = after(since_ns, now);
    if (!since_ns || length < (has_steps ? 2 : 1) * window_ns)
        return false;
    if (is_first && !has_steps)
        return length > LONGEST_FIRST_NS || !coverage_any_open();
    return !steps_under_way(length, window_ns, coverage_has);
}
