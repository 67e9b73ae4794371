#include "timeline.h"

enum { SHORTEST_SLOT_NS = 5000000 };

static uint64_t larger(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static void halve(timeline *line) {
    for (uint64_t i = 0; 2 * i <= line->last_slot; i++) {
        timeline_slot first = line->slots[2 * i];
        timeline_slot second = 2 * i < line->last_slot ? line->slots[2 * i + 1] : first;
        line->slots[i] = (timeline_slot){larger(first.tracked, second.tracked),
                                         larger(first.resident, second.resident)};
    }
    line->last_slot /= 2;
    line->slot_ns *= 2;
}

uint64_t timeline_advance(timeline *line, uint64_t now_ns, uint64_t tracked,
                          const resident *fresh) {
    uint64_t passed = larger(now_ns, line->start_ns) - line->start_ns;
    line->slot_ns = larger(line->slot_ns, SHORTEST_SLOT_NS);
    while (passed / line->slot_ns >= TIMELINE_SLOTS)
        halve(line);
    if (fresh) {
        line->resident = fresh->bytes;
        line->resident_peak = larger(line->resident_peak, fresh->peak);
        line->read_ns = fresh->time_ns;
    }
    /* The first reading fills the slots before it, and each later one fills the gap before it. */
    timeline_slot *slot = &line->slots[line->last_slot];
    if (!slot->resident)
        slot->resident = line->resident;
    for (; line->last_slot < passed / line->slot_ns; line->last_slot++)
        *++slot = (timeline_slot){tracked, line->resident};
    slot->resident = larger(slot->resident, line->resident);
    return line->start_ns + (passed / SHORTEST_SLOT_NS + 1) * SHORTEST_SLOT_NS;
}
