/* Keeps the program's threads still while the background thread attaches or detaches.
 *
 * CUPTI waits for all work on the device at both. In the middle of a step that could wait for ever,
 * as for a receive whose peer needs our next send. So a thread of the program asks for it at a
 * place that is safe, and waits. It gives up after a while, since it may hold a lock that the
 * device's work needs, such as the GIL. */
#include "../background.h"
#include "parts.h"

enum { FREE, FILLING, ASKED };

static _Atomic int slot;
static request current;
static _Atomic bool holding;

static void doze(void) {
    nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

void standstill_reset(void) {
    slot = FREE;
    holding = false;
}

bool standstill_under_way(void) {
    return slot != FREE;
}

void standstill_ask(struct background *worker, wish what, uint64_t until_ns) {
    int expected = FREE;
    bool own = atomic_compare_exchange_strong(&slot, &expected, FILLING);
    /* The thread that uses graphs must not go on into a detach that has begun. */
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

void standstill_hold_launches(bool hold) {
    holding = hold;
}

void standstill_launch(void) {
    while (atomic_load_explicit(&holding, memory_order_relaxed))
        doze();
}
