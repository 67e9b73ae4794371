#include "backlog.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 1 << 10, MAX_CAPACITY = 1 << 20 };

static bool grow(backlog *self) {
    size_t capacity = self->capacity ? 2 * self->capacity : FIRST_CAPACITY;
    work *larger = capacity <= MAX_CAPACITY ? realloc(self->heap, capacity * sizeof *larger) : NULL;
    if (larger) {
        self->heap = larger;
        self->capacity = capacity;
    }
    return larger;
}

bool backlog_add(backlog *self, work added) {
    if (self->count == self->capacity && !grow(self))
        return false;
    size_t at = self->count++;
    for (; at && self->heap[(at - 1) / 2].start_ns > added.start_ns; at = (at - 1) / 2)
        self->heap[at] = self->heap[(at - 1) / 2];
    self->heap[at] = added;
    return true;
}

bool backlog_take(backlog *self, uint64_t time_ns, work *taken) {
    work *heap = self->heap;
    if (!self->count || heap[0].start_ns > time_ns)
        return false;
    *taken = heap[0];
    work last = heap[--self->count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < self->count; at = child) {
        child += child + 1 < self->count && heap[child + 1].start_ns < heap[child].start_ns;
        if (heap[child].start_ns >= last.start_ns)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return true;
}

void backlog_free(backlog *self) {
    free(self->heap);
}
