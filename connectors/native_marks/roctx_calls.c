/* Turns libroctx64's calls into bus events. The library computes its own return values. */
#include "roctx.h"

/* ---- The bus's id for each open range. The library's ids count up from 1 ---- */

enum { RANGES = 1 << 16, PROBES = 64, STRIDE = 1021 };

typedef struct {
    _Atomic uint64_t key; /* 0 while free */
    _Atomic uint64_t id;
} range;

static range ranges[RANGES];

static range *place_of(const roctx_copy *copy, uint64_t their_id, int probe) {
    return &ranges[(their_id + (uint64_t)(probe * STRIDE + copy->number)) % RANGES];
}

static uint64_t key_of(const roctx_copy *copy, uint64_t their_id) {
    return their_id * MAX_COPIES + (uint64_t)copy->number;
}

static void start_range(const roctx_copy *copy, const roctx_call *call) {
    static _Atomic bool has_warned;
    if (!is_heard(&roctx))
        return;
    for (int probe = 0; probe < PROBES; probe++) {
        range *place = place_of(copy, call->id, probe);
        if (atomic_compare_exchange_strong(&place->key, &(uint64_t){0}, key_of(copy, call->id))) {
            place->id = send_start(&roctx, call->message);
            return;
        }
    }
    if (!atomic_exchange(&has_warned, true))
        note_once(&roctx, "ranges", "about 65,000 rocTX ranges are open, so more are left out.");
}

static void stop_range(const roctx_copy *copy, uint64_t their_id) {
    for (int probe = 0; their_id && probe < PROBES; probe++) {
        range *place = place_of(copy, their_id, probe);
        if (place->key == key_of(copy, their_id)) {
            uint64_t id = atomic_exchange(&place->id, 0);
            place->key = 0;
            if (id)
                pyroctx_stop(id);
            return;
        }
    }
}

/* ---- The calls ---- */

void roctx_note_tracer(void) {
    note_once(&roctx, "tracer",
              "another profiler, such as rocprof or Proton, has libroctx64's callback. Marks from "
              "native code go to it, and not to pyroctx, for as long as it does.");
}

/* While another tracer is active, a push only gets a frame, so that earlier pushes still end. */
static void send_beside_tracer(const roctx_copy *copy, uint32_t operation) {
    static _Atomic bool has_noted;
    if (operation == ROCTX_PUSH)
        send_unheard_push(&roctx, copy);
    if (!has_noted && (roctx.listeners || !roctx.on_bus)) {
        has_noted = true;
        roctx_note_tracer();
    }
}

static void send(const roctx_copy *copy, uint32_t operation, const roctx_call *call, bool aside) {
    if (operation == ROCTX_POP)
        send_pop(&roctx, copy);
    else if (operation == ROCTX_STOP)
        stop_range(copy, call->id);
    else if (aside)
        send_beside_tracer(copy, operation);
    else if (operation == ROCTX_PUSH)
        send_push(&roctx, copy, call->message);
    else if (operation == ROCTX_START)
        start_range(copy, call);
    else if (operation == ROCTX_MARK)
        send_mark(&roctx, call->message);
}

/* While the bus delivers a call, a connector may send it back to the same library. That echo is not
 * passed to any tracer, and its changes to the library's level are undone before we return. */
static __thread struct {
    const roctx_copy *copy;
    int levels;
} echo;

int roctx_called(roctx_copy *copy, uint32_t domain, uint32_t operation, roctx_call *call) {
    if (echo.copy == copy) {
        echo.levels += (operation == ROCTX_PUSH) - (operation == ROCTX_POP);
        return 0;
    }
    roctx_callback *tracer = atomic_load_explicit(&copy->tracer, memory_order_relaxed);
    if (domain == ROCTX_DOMAIN && !echo.copy) {
        echo.copy = copy;
        send(copy, operation, call, tracer);
        while (echo.levels)
            echo.levels > 0 ? copy->pop() : copy->push("");
        echo.copy = NULL;
    }
    return tracer ? tracer(domain, operation, call) : 0;
}
