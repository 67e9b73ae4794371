#include "sampler.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proc.h"
#include "threads.h"

enum {
    /* The sampler's CPU budget per period: with a free core, and when the program needs all cores.
     * Over budget, as with many threads, ticks are skipped and the rest weigh more. */
    FREE_BUDGET_NS = 100000,
    SHARED_BUDGET_NS = 30000,
    LONGEST_STRIDE = 64,
    COSTED_TICKS = 8,
    SHARED_PERIODS = 16,
    MARGIN_NS = 50000,       /* more than a virtual machine's timers are off */
    STOPPED_NS = SECOND / 2, /* no tick for this long: the process was stopped */
};
enum { NO_PYTHON = 1, NO_NATIVE = 2, NO_PROC = 4 };

typedef struct {
    uint64_t running_ns, waiting_ns;
} row;

struct sampler {
    pyroctx_tool *tool;
    const places *places;
    uint64_t period_ns;
    bool native;
    const char *python_fault;
    unsigned noted;

    store *store;
    cpython_reader *python;
    threads threads;
    natives natives;
    perf_warm_up warm_up;
    cpython_stack stack;

    uint64_t counted_until, due, ticks, shares_core_until;
    size_t cores, running; /* the usable cores; the threads that ran at the last tick */
    uint64_t own_cpu_ns, cost_ns, latency_ns; /* the last two are moving averages */
    const place *caller;                      /* the thread that the workers run for, or null */
};

sampler *sampler_create(pyroctx_tool *tool, const places *places, uint64_t period_ns, bool native,
                        const char *python_fault) {
    sampler *self = calloc(1, sizeof *self);
    if (self) {
        self->tool = tool;
        self->places = places;
        self->period_ns = self->natives.period_ns = period_ns;
        self->native = native;
        self->python_fault = python_fault;
        self->counted_until = read_clock(CLOCK_MONOTONIC);
        self->due = self->counted_until + period_ns;
    }
    return self;
}

void sampler_free(sampler *self, bool forked) {
    if (!self)
        return;
    threads_free(&self->threads, forked);
    symbols_free(self->natives.symbols);
    cpython_close(self->python);
    store_free(self->store);
    free(self);
}

static void note_once(sampler *self, unsigned what, const char *format, const char *cause) {
    char text[512];
    if (self->noted & what)
        return;
    self->noted |= what;
    snprintf(text, sizeof text, format, cause);
    pyroctx_note(self->tool, text);
}

static bool prepare(sampler *self) {
    if (!self->store) {
        int error = 0;
        if (!(self->natives.store = self->store = store_create(self->tool, self->period_ns)))
            return false;
        cpu_set_t cores;
        bool known = !sched_getaffinity(0, sizeof cores, &cores);
        self->cores = known ? (size_t)CPU_COUNT(&cores) : CPU_SETSIZE;
        self->python = cpython_open(self->store, &error);
        if (self->python_fault)
            note_once(self, NO_PYTHON, "hotspots names no Python functions: %s.",
                      self->python_fault);
        else if (error)
            note_once(self, NO_PYTHON,
                      "hotspots names no Python functions: the kernel refused process_vm_readv "
                      "(%s). A container's seccomp profile may forbid it.",
                      strerror(error));
    }
    if (!self->natives.symbols)
        self->natives.symbols = symbols_create(self->store);
    return self->natives.symbols;
}

static void start_native(sampler *self, thread *running) {
    native_thread *native = &running->native;
    if (!self->native || native->ring || native->refused || !perf_is_warm(&self->warm_up))
        return;
    native->quiet_cpu_ns = 0;
    if ((native->ring = perf_open(running->id, self->period_ns)) || errno == ESRCH)
        return;
    native->refused = true;
    if (errno == ENOMEM || errno == EMFILE || errno == ENFILE) {
        note_once(self, NO_NATIVE,
                  "hotspots names no native functions for some threads (%s). Each needs two pages "
                  "of locked memory: raise `ulimit -l`.",
                  strerror(errno));
    } else {
        self->native = false;
        note_once(self, NO_NATIVE,
                  "hotspots names no native functions: the kernel refused perf_event_open (%s). It "
                  "needs kernel.perf_event_paranoid at 2 or less, and a container that allows it.",
                  strerror(errno));
    }
}

/* The program's threads never write this tool's rows, so the sampler may write any thread's row. */
static void add_to_row(sampler *self, const thread *seen, bool waiting, uint64_t samples) {
    row *figures = seen->place && seen->path != PYROCTX_ROOT
                       ? pyroctx_row(self->tool, seen->place->thread, seen->path)
                       : NULL;
    if (figures)
        *(waiting ? &figures->waiting_ns : &figures->running_ns) += samples * self->period_ns;
}

static uint32_t waiting_in(sampler *self, uint32_t stack, const char *call) {
    return store_waiting(self->store, stack, store_function(self->store, call, ""));
}

/* Sets `seen->path` and, unless the thread is a worker, `seen->node`. Returns the path from its
 * nested spans alone. */
static uint32_t read_stack(sampler *self, thread *seen, uint64_t samples) {
    static const _Atomic uint64_t outside = PYROCTX_ROOT;
    const _Atomic uint64_t *path = seen->place ? &seen->place->path : &outside;
    uint64_t nested = ACQUIRE(*path);
    cpython_stack *stack = &self->stack;
    stack->count = stack->carrier_count = 0;
    if (seen->python.state &&
        !cpython_read(self->python, &seen->python, seen->looked_at, path, &nested, stack)) {
        stack->frames[stack->count++] =
            (location){store_function(self->store, "(torn read)", ""), 0};
        store_totals_of(self->store)->torn += samples;
    }
    bool is_main = seen->id == self->threads.main_id;
    seen->is_worker = !is_main && !seen->place && !stack->count;
    seen->path =
        places_path_of(self->places, (uint32_t)nested, stack->carriers, stack->carrier_count);
    if (!seen->is_worker)
        seen->node = store_stack(self->store, seen->path, !is_main && seen->path == PYROCTX_ROOT,
                                 stack->frames, stack->count, samples);
    return (uint32_t)nested;
}

static bool is_waiting(const sampler *self, const thread *seen, uint64_t used, const char **call) {
    /* Reading /proc is the most expensive step. Skip it if the thread was off its core for so short
     * a time that the sampler's own work explains it. */
    uint64_t slight = self->period_ns / 40;
    if (seen->off_core_ns < (self->cost_ns < slight ? self->cost_ns : slight) + slight / 5)
        return false;
    proc_state state = proc_state_of(seen->id, call);
    return state == PROC_UNKNOWN ? seen->off_core_ns > used : state == PROC_WAITING;
}

/* After Ctrl-Z or a batch system's suspend, one look covers a long time in which nothing ran. This
 * counts that time as waiting, and returns the remaining samples. */
static uint64_t without_stop(sampler *self, const thread *seen, uint64_t samples, uint64_t used) {
    uint64_t ran = used / self->period_ns + 1;
    if (samples * self->period_ns < STOPPED_NS || samples <= 2 * ran)
        return samples;
    if (!seen->is_worker)
        store_count(self->store, waiting_in(self, seen->node, "a stopped process"), samples - ran);
    add_to_row(self, seen, true, samples - ran);
    return ran;
}

/* A waiting thread's stack cannot change, but its names come from a cache that may be out of date
 * for a moment. So that a whole wait never counts under a wrong name, read it again ever less
 * often. */
static bool is_due_again(const sampler *self, const thread *seen, uint64_t now) {
    uint64_t waited = now - seen->moved_at;
    return seen->python.state && waited > 3 * self->period_ns &&
           waited > 4 * (seen->read_at - seen->moved_at);
}

static void look(sampler *self, thread *seen, uint64_t samples) {
    uint64_t cpu_ns = cpu_time_of(seen->id), now = read_clock(CLOCK_MONOTONIC);
    seen->ended = !cpu_ns;
    if (seen->ours)
        return;
    bool is_new = !seen->looked_at;
    uint64_t used = cpu_ns > seen->cpu_ns && !is_new ? cpu_ns - seen->cpu_ns : 0;
    uint64_t passed = now - seen->looked_at;
    bool has_moved = cpu_ns != seen->cpu_ns;
    seen->off_core_ns = passed > used ? passed - used : 0;
    seen->cpu_ns = cpu_ns;
    seen->looked_at = now;
    if (has_moved)
        seen->moved_at = now;

    /* Read the stack first, since the tick was timed to coincide with the kernel's sample. */
    const char *call = "";
    uint32_t nested = PYROCTX_ROOT;
    bool is_as_before = seen->waiting && !has_moved && seen->place == seen->place_then &&
                        seen->python.id == seen->python_id_then && !is_due_again(self, seen, now);
    bool looks = !seen->ended && !is_as_before;
    if (looks) {
        nested = read_stack(self, seen, samples);
        seen->read_at = now;
        seen->place_then = seen->place;
        seen->python_id_then = seen->python.id;
        seen->waiting = is_waiting(self, seen, used, &call);
        if (seen->waiting && !seen->is_worker)
            seen->node = waiting_in(self, seen->node, call);
    }
    bool in_python = looks && self->stack.count;
    if (has_moved || seen->pending.samples)
        natives_settle(&self->natives, &seen->native, &seen->pending,
                       seen->is_worker ? self->caller : seen->place, used, now);
    if (seen->ended || (seen->waiting && seen->is_worker))
        return;
    if (seen->waiting) {
        /* Drop the native sample from before the wait: the thread may run another line next. */
        if (in_python)
            seen->native.latest = (native_sample){.path = UNKNOWN_PATH};
        store_count(self->store, seen->node, samples);
        add_to_row(self, seen, true, samples);
        return;
    }
    samples = without_stop(self, seen, samples, used);
    add_to_row(self, seen, false, samples);
    seen->pending =
        (native_look){.samples = samples,
                      .time_ns = now,
                      .node = seen->node,
                      .path = nested,
                      .in_python = in_python,
                      .is_worker = seen->is_worker,
                      .kept_core = seen->native.ring && seen->off_core_ns < passed / 10};
}

/* Guesses which thread called the library that the workers belong to. */
static const thread *find_caller(const threads *all) {
    const thread *best = NULL;
    int best_score = -1;
    for (const thread *each = all->each; each < all->each + all->count; each++) {
        int score =
            4 * !each->waiting + 2 * (each->path != PYROCTX_ROOT) + (each->id == all->main_id);
        if (!each->ours && !each->ended && !each->is_worker && score > best_score) {
            best = each;
            best_score = score;
        }
    }
    return best;
}

static void place_workers(sampler *self, const thread *caller) {
    threads *all = &self->threads;
    self->caller = caller ? caller->place : NULL;
    for (thread *each = all->each; each < all->each + all->count; each++) {
        if (!each->is_worker || !each->pending.samples)
            continue;
        /* A tick over many threads is slow, and the caller may have changed path during it. */
        uint32_t nested =
            self->caller ? place_path_at(self->caller, each->looked_at) : PYROCTX_ROOT;
        bool by_frames = caller && (caller->waiting || caller->path != caller->pending.path);
        uint32_t path = caller && (by_frames || nested == UNKNOWN_PATH) ? caller->path : nested;
        each->pending.path = nested;
        each->pending.node = store_stack(self->store, path, true, NULL, 0, 0);
    }
}

static void add_to_average(uint64_t *average, uint64_t value) {
    /* Cap the value, so that one slow tick, such as one that reads symbols, has little effect. */
    uint64_t most = 2 * *average + 20000;
    *average = (7 * *average + (value < most ? value : most)) / 8;
}

/* Returns the time of the next tick. The Python line and the native function are sampled
 * separately, and match only if they are sampled at the same moment. So ticks are aligned with the
 * kernel's samples of one thread, `leader`, while that thread keeps its core. */
static uint64_t next_tick(sampler *self, const thread *leader, uint64_t now) {
    uint64_t due = self->due;
    uint64_t period = self->period_ns;
    if (++self->ticks % COSTED_TICKS == 0) {
        uint64_t cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
        if (cpu_ns > self->own_cpu_ns) /* else a fork has restarted the sampler's thread */
            add_to_average(&self->cost_ns, (cpu_ns - self->own_cpu_ns) / COSTED_TICKS);
        self->own_cpu_ns = cpu_ns;
    }
    uint64_t budget = self->running < self->cores ? FREE_BUDGET_NS : SHARED_BUDGET_NS;
    uint64_t stride = 1 + self->cost_ns / (budget < period / 2 ? budget : period / 2);
    uint64_t next = due + (stride < LONGEST_STRIDE ? stride : LONGEST_STRIDE) * period;
    if (leader && leader->pending.samples && leader->pending.kept_core) {
        add_to_average(&self->latency_ns, leader->looked_at - due);
        uint64_t last = leader->native.latest.time_ns;
        if (now - last < 2 * period) {
            /* If we share the leader's core, its CPU clock stops while we run. Then tick just after
             * the kernel's sample, which would otherwise hit the context switch to us. With no core
             * free we are moved from one to another, so go on doing this for some periods. */
            uint64_t off_core = leader->off_core_ns;
            if (off_core > self->cost_ns / 2)
                self->shares_core_until = now + SHARED_PERIODS * period;
            uint64_t stopped = off_core > self->cost_ns ? off_core : self->cost_ns;
            uint64_t wanted = MARGIN_NS + self->cost_ns; /* slower ticks vary more in length */
            uint64_t margin = wanted < period / 4 ? wanted : period / 4;
            uint64_t start =
                now < self->shares_core_until ? last + stopped + margin : last - self->latency_ns;
            next = start + (next + period / 2 - start) / period * period;
        }
    }
    now = read_clock(CLOCK_MONOTONIC);
    return next > now ? next : next + ((now - next) / period + 1) * period;
}

/* Counts the looks that still wait for their native function. */
static void settle_all(sampler *self) {
    threads *all = &self->threads;
    for (thread *each = all->each; each < all->each + all->count; each++)
        if (each->pending.samples)
            natives_settle(&self->natives, &each->native, &each->pending,
                           each->is_worker ? self->caller : each->place, 0,
                           read_clock(CLOCK_MONOTONIC));
}

uint64_t sampler_due(const sampler *self) {
    return self->due;
}

void sampler_tick(sampler *self) {
    uint64_t now = read_clock(CLOCK_MONOTONIC), period = self->period_ns;
    /* A tick counts for all periods since the last one, so that samples add up to wall time. */
    uint64_t samples = (now + period / 2 - self->counted_until) / period;
    self->counted_until += samples * period;
    if (!samples || !pyroctx_enabled() || !prepare(self)) {
        settle_all(self);
        self->due = next_tick(self, NULL, now);
        return;
    }
    store_totals_of(self->store)->periods += samples;
    store_totals_of(self->store)->ticks++;

    threads *all = &self->threads;
    threads_update(all, self->places, self->python);
    if (all->error)
        note_once(self, NO_PROC,
                  "hotspots cannot read /proc (%s). It sees no native functions and no library's "
                  "threads, and tells running from waiting by CPU time.",
                  strerror(all->error));
    for (size_t i = 0; i < all->count; i++)
        look(self, &all->each[i], samples);
    const thread *caller = find_caller(all);
    place_workers(self, caller);
    self->running = 0;
    for (size_t i = 0; i < all->count; i++) {
        self->running += all->each[i].pending.samples > 0;
        /* The main thread always gets a ring: while one is open, later ones open quickly. */
        if (all->each[i].pending.samples || all->each[i].id == all->main_id)
            start_native(self, &all->each[i]);
    }
    self->due = next_tick(self, caller, now);
}

void sampler_rest(sampler *self) {
    settle_all(self);
    perf_join(&self->warm_up);
}
