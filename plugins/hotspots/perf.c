#include "perf.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/mman.h>

/* A page of bookkeeping and one of samples. Both count as locked memory. */
static size_t ring_size(void) {
    return 2 * (size_t)sysconf(_SC_PAGESIZE);
}

perf_ring *perf_open(uint32_t thread_id, uint64_t period_ns) {
    /* These settings need no privilege: our own thread, a software clock, and user space only. */
    struct perf_event_attr wanted = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof wanted,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = period_ns,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TIME,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    int event = (int)syscall(SYS_perf_event_open, &wanted, thread_id, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (event < 0)
        return NULL;
    void *ring = mmap(NULL, ring_size(), PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
    int error = errno == EPERM ? ENOMEM : errno; /* mmap's EPERM is the locked-memory limit */
    close(event);                                /* the mapping keeps the event alive */
    errno = error;
    return ring == MAP_FAILED ? NULL : ring;
}

bool perf_next(perf_ring *ring, perf_sample *into) {
    const uint64_t *words = (const uint64_t *)((char *)ring + ring->data_offset);
    uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE), tail = ring->data_tail;
    size_t count = ring->data_size / sizeof *words;
    bool found = false;
    while (tail < head && !found) {
        size_t at = tail / sizeof *words;
        const struct perf_event_header *record = (const void *)&words[at % count];
        found = record->type == PERF_RECORD_SAMPLE;
        *into = (perf_sample){words[(at + 1) % count], words[(at + 2) % count]};
        tail += record->size;
    }
    __atomic_store_n(&ring->data_tail, tail, __ATOMIC_RELEASE);
    return found;
}

void perf_close(perf_ring *ring) {
    if (ring)
        munmap(ring, ring_size());
}

static void *warm_up(void *argument) {
    perf_warm_up *self = argument;
    perf_close(perf_open(self->thread_id = own_thread_id(), SECOND));
    return NULL;
}

bool perf_is_warm(perf_warm_up *self) {
    if (!self->started)
        self->done = pthread_create(&self->thread, NULL, warm_up, self) != 0;
    else if (!self->done)
        self->done = pthread_tryjoin_np(self->thread, NULL) == 0;
    self->started = true;
    return self->done;
}

void perf_join(perf_warm_up *self) {
    if (self->started && !self->done) {
        join_wholly(self->thread, &self->thread_id);
        self->done = true;
    }
}
