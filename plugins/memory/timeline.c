#include "timeline.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A reading takes some 20 microseconds. */
enum { READING_NS = 5000000 };

static uint64_t larger(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static uint64_t bytes_after(const char *status, const char *key) {
    const char *line = strstr(status, key);
    return line ? strtoull(line + strlen(key), NULL, 10) * 1024 : 0;
}

/* Not getrusage, whose peak is inherited from the program that started this one. */
static void read_resident(timeline *line) {
    int saved = errno; /* we may be inside the program's allocator */
    int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        char status[4096] = "";
        if (read(fd, status, sizeof status - 1) > 0) {
            line->resident = bytes_after(status, "\nVmRSS:");
            line->resident_peak = larger(line->resident_peak, bytes_after(status, "\nVmHWM:"));
        }
        close(fd);
    }
    errno = saved;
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

uint64_t timeline_advance(timeline *line, uint64_t now_ns, uint64_t tracked) {
    uint64_t passed = larger(now_ns, line->start_ns) - line->start_ns;
    line->slot_ns = larger(line->slot_ns, READING_NS);
    while (passed / line->slot_ns >= TIMELINE_SLOTS)
        halve(line);
    read_resident(line);
    /* The first reading stands for the time before it, as each later one does for its gap. */
    timeline_slot *slot = &line->slots[line->last_slot];
    if (!slot->resident)
        slot->resident = line->resident;
    for (; line->last_slot < passed / line->slot_ns; line->last_slot++)
        *++slot = (timeline_slot){tracked, line->resident};
    slot->resident = larger(slot->resident, line->resident);
    return line->start_ns + (passed / READING_NS + 1) * READING_NS;
}
