#include "history.h"

#include <stddef.h>
#include <sys/mman.h>

/* Readers keep this far from the slot that is written next. */
enum { MARGIN = 1024 };

history *history_create(void) {
    history *made =
        mmap(NULL, sizeof *made, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (made == MAP_FAILED)
        return NULL;
    madvise(made, sizeof *made, MADV_NOHUGEPAGE); /* a huge page would cost each thread 2 MB */
    return made;
}

void history_free(history *self) {
    if (self)
        munmap(self, sizeof *self);
}

static uint64_t time_of(const history *self, uint64_t index) {
    return self->changes[index % HISTORY_SIZE].time_ns;
}

/* The first change in [low, high) that is later than the time, or else `high`. */
static uint64_t first_after(const history *self, uint64_t time_ns, uint64_t low, uint64_t high) {
    /* Readers go forward in small steps, so the answer is mostly at the hint or just after it. */
    for (uint64_t at = self->hint - 1; at != self->hint + 2 && low <= at && at < high; at++) {
        if (time_of(self, at) > time_ns)
            high = at;
        else
            low = at + 1;
    }
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (time_of(self, middle) > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

uint32_t history_at(history *self, uint64_t time_ns, uint64_t *until) {
    for (;;) {
        uint64_t count = self->count;
        uint64_t oldest = count > HISTORY_SIZE - MARGIN ? count - (HISTORY_SIZE - MARGIN) : 0;
        uint64_t next = self->hint = first_after(self, time_ns, oldest, count);
        uint64_t next_ns = next < count ? time_of(self, next) : UINT64_MAX;
        uint32_t value = oldest ? FORGOTTEN : 0;
        if (next > oldest)
            value = self->changes[(next - 1) % HISTORY_SIZE].value;
        if (self->count - oldest < HISTORY_SIZE) { /* else the writer overtook us: retry */
            *until = next_ns < *until ? next_ns : *until;
            return value;
        }
    }
}

bool history_is_fading(const history *self, uint64_t time_ns) {
    uint64_t count = self->count;
    return count > HISTORY_SIZE / 8 && time_of(self, count - HISTORY_SIZE / 8) > time_ns;
}
