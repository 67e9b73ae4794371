#include "meter.h"

#include <errno.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "pyroctx.h"

const proc_layout PROC_LAYOUTS[EVENTS] = {
    [SCHEDSTAT] = {"/proc/thread-self/schedstat", 3, {"", " ", " "}},
    [IO] = {"/proc/thread-self/io", 2, {"rchar: ", "\nwchar: "}},
    [STATM] = {"/proc/self/statm", 5, {"", " ", " ", " ", " 0 "}},
};

/* The calling thread's CPU clocks that count ticks: Linux's CPUCLOCK_PROF and CPUCLOCK_VIRT.
 * getrusage() smooths these over the thread's past, which would move one region's system time into
 * the regions after it. */
enum { ALL_TICKS_CLOCK = -4, USER_TICKS_CLOCK = -3 };

enum {
    BRIEF_NS = 5000,    /* in less time, a thread can release only a few pages */
    ADJACENT_NS = 2000, /* two marks this close have almost nothing between them */
    QUIET_READINGS = 64,
    UNDISTURBED_NS = 50000, /* our own system calls take less, unless the thread loses its core */
    CHECK_EVERY_NS = 100000000,
    ATTEMPTS = 3,
};

static int64_t read_clock(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static int64_t now_ns(void) {
    return (int64_t)pyroctx_now();
}

static bool set_known(meter *self, source which, bool known) {
    self->used.known = (self->used.known & ~(1u << which)) | (unsigned)known << which;
    return known;
}

static bool read_file(meter *self, source which, uint64_t *numbers) {
    return set_known(
        self, which,
        proc_read(&self->files[which], &PROC_LAYOUTS[which], numbers, &self->own_bytes));
}

/* Time neither on a core nor waiting for one counts as blocked, if the thread slept at all. If it
 * did not sleep, a hypervisor or an interrupt had the core. */
static void note_sleep(meter *self, int64_t asleep_ns) {
    if (self->sleeps != self->asleep_count && asleep_ns > self->asleep_ns)
        self->used.blocked_ns += asleep_ns - self->asleep_ns;
    self->asleep_ns = asleep_ns;
    self->asleep_count = self->sleeps;
}

static void read_scheduler(meter *self, int64_t time_ns, bool switched) {
    enum { RAN, WAITED, TURNS };
    uint64_t numbers[3];
    int64_t cpu_ns, at_ns;
    /* Reading the CPU clock makes the kernel notice an expired time slice, so preemption is likely
     * right here. Retry until the clock and schedstat are both read after the preemption. */
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        int64_t before_ns = now_ns();
        cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
        at_ns = now_ns();
        if (!attempt) {
            /* Subtract the CPU time since the event, which is outside the span's wall time too. */
            bool ran = before_ns - time_ns < UNDISTURBED_NS || !switched;
            self->used.cpu_ns = cpu_ns - (ran ? before_ns - time_ns : 0);
        }
        if (!switched && at_ns - time_ns < UNDISTURBED_NS && (self->used.known >> SCHEDSTAT & 1)) {
            /* The thread has kept its core, so schedstat has not changed. */
            self->asleep_ns += at_ns - cpu_ns - self->cpu_origin_ns;
            self->cpu_origin_ns = at_ns - cpu_ns;
            return;
        }
        if (!read_file(self, SCHEDSTAT, numbers) || now_ns() - at_ns < UNDISTURBED_NS)
            break;
    }
    self->cpu_origin_ns = at_ns - cpu_ns;
    if ((self->used.known >> SCHEDSTAT & 1) && !numbers[TURNS]) { /* the kernel keeps no count */
        self->files[SCHEDSTAT].error = ENODATA;
        set_known(self, SCHEDSTAT, false);
    }
    if (self->used.known >> SCHEDSTAT & 1)
        note_sleep(self, self->cpu_origin_ns - (int64_t)numbers[WAITED]);
    else
        self->used.schedstat_gaps++;
}

static void read_ticks(meter *self) {
    int64_t ticks_ns = read_clock(ALL_TICKS_CLOCK);
    if (ticks_ns != self->used.ticks_ns)
        self->used.user_ticks_ns = read_clock(USER_TICKS_CLOCK);
    self->used.ticks_ns = ticks_ns;
}

/* The kernel updates this time at each tick of the thread's core. While it is unchanged, so are the
 * clocks that count ticks, and they need not be read. */
static int64_t accounted_time_us(const struct rusage *counted) {
    return (counted->ru_utime.tv_sec + counted->ru_stime.tv_sec) * INT64_C(1000000) +
           counted->ru_utime.tv_usec + counted->ru_stime.tv_usec;
}

/* The kernel sums over all threads for this, and updates a running thread's time only at ticks. */
static void read_other_threads(meter *self) {
    int64_t others_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    others_ns -= read_clock(CLOCK_THREAD_CPUTIME_ID); /* read second, to not overstate the others */
    if (others_ns > self->used.other_threads_ns + UNDISTURBED_NS)
        self->used.other_threads_ns = others_ns;
}

/* Every event reads this, so its parser is compiled for just this file. */
__attribute__((flatten)) static void read_io(meter *self) {
    uint64_t numbers[2];
    if (!read_file(self, IO, numbers))
        return;
    /* The kernel counts a read when it returns, so the figure excludes the read just made. */
    self->used.read_bytes = (int64_t)(numbers[0] - (self->own_bytes - self->files[IO].size));
    self->used.written_bytes = (int64_t)numbers[1];
}

static void read_resident(meter *self) {
    uint64_t pages[5];
    if (read_file(self, STATM, pages))
        self->used.resident_bytes = (int64_t)pages[1] * getpagesize();
}

/* Reads the figures that change only over a longer time, or with a tick, a switch or a fault. */
__attribute__((noinline)) static void read_the_rest(meter *self, int64_t time_ns, bool ticked,
                                                    bool switched, int64_t accounted_us) {
    /* A rare check suffices: if the program reuses one of our numbers, parsing nearly always
     * fails. */
    if (time_ns - self->checked_ns > CHECK_EVERY_NS) {
        self->checked_ns = time_ns;
        for (source each = SCHEDSTAT; each < EVENTS; each++)
            descriptor_check(&self->files[each].kept);
    }
    set_known(self, CLOCKS, true);
    if (ticked || accounted_us != self->accounted_us)
        read_ticks(self);
    self->accounted_us = accounted_us;
    if (ticked || switched)
        read_scheduler(self, time_ns, switched);
    if (ticked)
        read_other_threads(self);
    read_resident(self);
}

static int64_t counted_so_far(const meter *self) {
    return self->used.page_faults + self->used.read_bytes + self->used.written_bytes;
}

void meter_read(meter *self, uint64_t event_ns) {
    int64_t time_ns = (int64_t)event_ns, tick = read_clock(CLOCK_MONOTONIC_COARSE);
    struct rusage counted;
    if (getrusage(RUSAGE_THREAD, &counted)) {
        self->used.known = 0;
        return;
    }
    int64_t faults = counted.ru_minflt + counted.ru_majflt, before = counted_so_far(self);
    bool ticked = tick != self->tick || !self->used.known;
    bool switched = counted.ru_nvcsw != self->sleeps || counted.ru_nivcsw != self->preemptions;
    bool brief = time_ns - self->last_ns < BRIEF_NS && !ticked && !switched &&
                 faults == self->used.page_faults;
    self->tick = tick;
    self->sleeps = counted.ru_nvcsw;
    self->preemptions = counted.ru_nivcsw;
    self->used.page_faults = faults;
    self->used.cpu_ns = time_ns - self->cpu_origin_ns;
    if (!brief)
        read_the_rest(self, time_ns, ticked, switched, accounted_time_us(&counted));
    read_io(self);
    self->quiet_readings = counted_so_far(self) == before ? self->quiet_readings + 1 : 0;
    self->last_ns = now_ns(); /* taken last: our own system calls release no memory */
}

bool meter_reuse(meter *self, uint64_t event_ns) {
    if ((int64_t)event_ns - self->last_ns >= ADJACENT_NS || self->quiet_readings < QUIET_READINGS)
        return false;
    self->used.cpu_ns = (int64_t)event_ns - self->cpu_origin_ns;
    return true;
}

void meter_close(meter *self) {
    for (source each = SCHEDSTAT; each < EVENTS; each++)
        descriptor_close(&self->files[each].kept);
    counters_close(&self->events);
}
