/* Blocks the program's threads while the background thread attaches or detaches CUPTI.
 *
 * In both operations, CUPTI waits for all work on the device. In the middle of a step that could
 * deadlock, as on a receive whose peer needs our next send. So a thread of the program requests the
 * operation at a safe point, and waits. It gives up after a while, since it may hold a lock that
 * the device's work needs, such as the GIL. Other threads block at the end of their next launch. */
#include "../background.h"
#include "parts.h"

enum { FREE, FILLING, ASKED };

static _Atomic int slot;
static request current;
static _Atomic uint64_t holding_until_ns;
static _Atomic bool any_held;

static void doze(void) {
    nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

void standstill_reset(void) {
    slot = FREE;
    holding_until_ns = 0;
}

bool standstill_under_way(void) {
    return slot != FREE;
}

void standstill_ask(struct background *worker, wish what, uint64_t until_ns) {
    int expected = FREE;
    bool own = atomic_compare_exchange_strong(&slot, &expected, FILLING);
    /* The thread that uses graphs waits with no time limit: it must not launch during a detach. */
    bool stays = own && what == DETACH && attachment_needs_other_thread(0);
    if (own) {
        current = (request){what, stays ? pthread_self() : 0, until_ns};
        slot = ASKED;
        background_wake(worker);
    }
    while (slot != FREE && worker->running && (stays || pyroctx_now() < until_ns))
        doze();
}

bool standstill_asked(request *found) {
    bool asked = slot == ASKED;
    if (asked)
        *found = current;
    return asked;
}

void standstill_over(void) {
    slot = FREE;
}

void standstill_hold_others(uint64_t until_ns) {
    if (until_ns)
        any_held = false;
    holding_until_ns = until_ns;
}

bool standstill_held_any(void) {
    return any_held;
}

void standstill_call_returns(void) {
    for (uint64_t until; (until = holding_until_ns) && pyroctx_now() < until; doze())
        any_held = true;
}
