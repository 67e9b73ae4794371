/* Records memory use for each path, each space and the process.
 *
 * An exact peak needs the allocations of all threads in one order, so they take the tool's lock. A
 * span writes only to its own thread's row. Its begin takes the lock only for a new row, or to
 * reset the path's `since_entry` after a call that changed it. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "failures.h"
#include "ledger.h"
#include "timeline.h"

#define COLUMNS "allocated_bytes:tree peak_bytes:max allocations:tree _open:sum _entered:max"

/* The first ledger is for all spaces together. Spaces past the limit share the last one. */
enum { LEDGERS = 34 };
/* Small blocks come too often to read the clock for each, and hardly show on the timeline. */
enum { LARGE_BLOCK = 16 << 10, BLOCKS_PER_CLOCK = 32 };

typedef struct {
    uint64_t allocated, peak, allocations;
    _Atomic int64_t open; /* calls begun less calls ended; a call may end in another thread's row */
    uint64_t linked;      /* 1 once it is in `rows_by_path` */
} row;

typedef struct row_link {
    const row *row;
    struct row_link *next;
} row_link;

typedef struct {
    _Atomic uint64_t next_reading_ns;
    _Atomic uint32_t ledger_count;
    /* The first covers all spaces. While there is only one space, it is that space's ledger too. */
    ledger *ledgers[LEDGERS];
    _Atomic bool locked; /* not on the cache line of the count, which every span reads */
    bool forked;
    uint32_t blocks;
    uint64_t start_ns;
    timeline *timeline;
    row_link **rows_by_path; /* the rows of the threads that have entered the path */
    uint32_t path_limit;     /* every path in `rows_by_path` is below this */
    watcher watcher;
    failures failures;
} tracker;

static inline void lock(tracker *self) {
    while (UNLIKELY(atomic_exchange_explicit(&self->locked, true, memory_order_acquire)))
        do
            sched_yield();
        while (PEEK(self->locked));
}

static inline void unlock(tracker *self) {
    atomic_store_explicit(&self->locked, false, memory_order_release);
}

/* With the lock held. */
static void advance(tracker *self, uint64_t now_ns, const resident *fresh) {
    uint64_t held = self->ledgers[0] ? self->ledgers[0]->totals->held : 0;
    POKE(self->next_reading_ns, timeline_advance(self->timeline, now_ns, held, fresh));
}

/* Runs on the watcher's thread. It must not wait for the lock, since a fork waits for the
 * watcher. */
static void keep_reading(void *context, const resident *fresh) {
    tracker *self = context;
    if (!atomic_exchange_explicit(&self->locked, true, memory_order_acquire)) {
        advance(self, fresh->time_ns, fresh);
        unlock(self);
    }
}

/* From here to `apply_to_space`, call with the lock held. */
static bool has_timeline(pyroctx_tool *tool) {
    tracker *self = tool->context;
    if (!self->timeline &&
        (self->timeline = pyroctx_append(tool, TIMELINE_RECORD, sizeof(timeline))))
        self->timeline->start_ns = self->start_ns;
    return self->timeline;
}

/* The program's thread reads the resident size only if the watcher has not done so lately. */
__attribute__((noinline)) static void take_reading(pyroctx_tool *tool, uint64_t now_ns) {
    tracker *self = tool->context;
    if (!has_timeline(tool))
        return;
    watcher_start(&self->watcher, keep_reading, self, &self->timeline->watched);
    resident fresh;
    bool late = now_ns > self->timeline->read_ns + WATCHER_LATE_NS;
    advance(self, now_ns, late && resident_read(&fresh) ? &fresh : NULL);
}

static void read_if_due(pyroctx_tool *tool, uint64_t now_ns) {
    if (now_ns >= PEEK(((tracker *)tool->context)->next_reading_ns))
        take_reading(tool, now_ns);
}

static bool is_open(const tracker *self, uint32_t path) {
    int64_t open = 0;
    for (row_link *each = self->rows_by_path ? self->rows_by_path[path] : NULL; each;
         each = each->next)
        open += PEEK(each->row->open);
    return open > 0;
}

static void link_row(tracker *self, row *own, uint32_t path) {
    if (!self->rows_by_path && !(self->rows_by_path = calloc(PATHS, sizeof(row_link *))))
        return;
    row_link *made = malloc(sizeof *made);
    if (made) {
        *made = (row_link){own, self->rows_by_path[path]};
        self->rows_by_path[path] = made;
        own->linked = 1;
        if (path >= self->path_limit)
            self->path_limit = path + 1;
    }
}

static ledger *add_ledger(pyroctx_tool *tool, uint32_t space, ledger *model) {
    tracker *self = tool->context;
    uint32_t count = self->ledger_count;
    if ((self->ledgers[count] = ledger_create(tool, count, space, model)))
        self->ledger_count++;
    return self->ledgers[count];
}

static ledger *find_ledger(const tracker *self, uint32_t space) {
    for (uint32_t i = 0; i < self->ledger_count; i++)
        if (self->ledgers[i]->totals->space == space)
            return self->ledgers[i];
    return NULL;
}

static ledger *ledger_for(pyroctx_tool *tool, uint32_t space) {
    tracker *self = tool->context;
    ledger *found = find_ledger(self, space);
    if (found)
        return found;
    if (self->ledger_count == 1) {
        ledger *all = self->ledgers[0];
        if (!add_ledger(tool, all->totals->space, all))
            return NULL;
        all->totals->space = 0;
    }
    if (self->ledger_count >= LEDGERS - 1 && space != PYROCTX_OVERFLOW)
        return ledger_for(tool, PYROCTX_OVERFLOW);
    return add_ledger(tool, space, NULL);
}

/* Raises the peak of each open path. If a filter or sampling hid a path's begin, the bytes held at
 * entry are unknown, so the path gets no peak. */
__attribute__((noinline)) static void raise_peaks(pyroctx_tool *tool, ledger *book, account *each,
                                                  pyroctx_thread *thread) {
    tracker *self = tool->context;
    for (; each; each = ledger_parent(book, each)) {
        int64_t since_entry = PEEK(each->since_entry);
        row *own = since_entry > each->peak ? pyroctx_row(tool, thread, each->path) : NULL;
        if (own && (!each->path || PEEK(own->open) > 0 || is_open(self, each->path))) {
            each->peak = since_entry;
            if (book == self->ledgers[0])
                own->peak = (uint64_t)since_entry;
        }
    }
}

static inline __attribute__((always_inline)) void
apply(pyroctx_tool *tool, ledger *book, const pyroctx_event *event, bool allocates) {
    if (!allocates) {
        ledger_free(tool, book, event);
        return;
    }
    account *passed = ledger_allocate(tool, book, event);
    if (UNLIKELY(passed))
        raise_peaks(tool, book, passed, event->thread);
}

/* Applies the event to the space's own ledger, and returns the one for all spaces. */
__attribute__((noinline)) static ledger *apply_to_space(pyroctx_tool *tool,
                                                        const pyroctx_event *event) {
    tracker *self = tool->context;
    ledger *book = ledger_for(tool, event->space->id);
    if (book && book != self->ledgers[0])
        apply(tool, book, event, event->kind == PYROCTX_ALLOCATE);
    return self->ledgers[0];
}

/* Overlapping calls of one path count as one, so only the first resets `since_entry`. */
__attribute__((noinline)) static void enter_with_lock(tracker *self, row *own, uint32_t path) {
    lock(self);
    if (!own->linked)
        link_row(self, own, path);
    for (uint32_t i = is_open(self, path) ? 0 : self->ledger_count; i-- > 0;) {
        account *found = ledger_find(self->ledgers[i], path);
        if (found)
            POKE(found->since_entry, 0);
    }
    POKE(own->open, PEEK(own->open) + 1);
    unlock(self);
}

static inline bool level_changed_since_entry(tracker *self, uint32_t path) {
    for (uint32_t i = atomic_load_explicit(&self->ledger_count, memory_order_acquire); i-- > 0;) {
        const account *found = ledger_find(self->ledgers[i], path);
        if (found && PEEK(found->since_entry))
            return true;
    }
    return false;
}

static inline void keep_time(pyroctx_tool *tool, uint64_t now_ns) {
    tracker *self = tool->context;
    if (UNLIKELY(now_ns >= PEEK(self->next_reading_ns))) {
        lock(self);
        read_if_due(tool, now_ns);
        unlock(self);
    }
}

static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *event) {
    keep_time(tool, event->time_ns);
    row *own = pyroctx_row(tool, event->thread, event->path);
    if (UNLIKELY(!own))
        return 0;
    if (UNLIKELY(!own->linked || level_changed_since_entry(tool->context, event->path)))
        enter_with_lock(tool->context, own, event->path);
    else
        POKE(own->open, PEEK(own->open) + 1);
    return (uintptr_t)own;
}

__attribute__((noinline)) static row *row_for_end(pyroctx_tool *tool, const pyroctx_event *event) {
    tracker *self = tool->context;
    row *own = pyroctx_row(tool, event->thread, event->path);
    if (own && !own->linked) {
        lock(self);
        link_row(self, own, event->path);
        unlock(self);
    }
    return own;
}

static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    row *own = (row *)(uintptr_t)data;
    if (UNLIKELY(event->flags & PYROCTX_ELSEWHERE) && own)
        own = row_for_end(tool, event);
    if (own)
        POKE(own->open, PEEK(own->open) - 1);
    keep_time(tool, event->time_ns);
}

__attribute__((noinline)) static void note_metadata(pyroctx_tool *tool,
                                                    const pyroctx_event *event) {
    if (!event->nbytes || strcmp(event->name->text, "out of memory") != 0)
        return;
    tracker *self = tool->context;
    lock(self);
    failures_add(tool, &self->failures, find_ledger(self, event->space->id), event);
    read_if_due(tool, event->time_ns);
    unlock(self);
}

/* Whether to read the clock for this block. A new peak needs it. A large block needs it only
 * without the watcher, which otherwise keeps the timeline right to within one period. */
static inline bool is_worth_timing(const tracker *self, const pyroctx_event *event,
                                   bool allocates) {
    const ledger_totals *all = self->ledgers[0]->totals;
    if (allocates && all->held + event->nbytes > all->peak)
        return true;
    return event->nbytes >= LARGE_BLOCK && !(self->timeline && PEEK(self->timeline->watched));
}

static inline __attribute__((always_inline)) void
count_block(pyroctx_tool *tool, const pyroctx_event *event, bool allocates) {
    tracker *self = tool->context;
    lock(self);
    if (UNLIKELY(!self->ledgers[0] || ++self->blocks % BLOCKS_PER_CLOCK == 0 ||
                 is_worth_timing(self, event, allocates)))
        read_if_due(tool, pyroctx_now());
    ledger *all = self->ledgers[0];
    if (UNLIKELY(!all || all->totals->space != event->space->id))
        all = apply_to_space(tool, event);
    if (all) {
        apply(tool, all, event, allocates);
        if (allocates && self->timeline)
            timeline_raise(self->timeline, all->totals->held);
    }
    unlock(self);
}

/* Two functions, so that each is compiled with only the work of its own kind. */
__attribute__((noinline)) static void allocated(pyroctx_tool *tool, const pyroctx_event *event) {
    row *own = pyroctx_row(tool, event->thread, event->path);
    if (own) {
        own->allocated += event->nbytes;
        own->allocations++;
    }
    count_block(tool, event, true);
}

__attribute__((noinline)) static void freed(pyroctx_tool *tool, const pyroctx_event *event) {
    count_block(tool, event, false);
}

static void mark(pyroctx_tool *tool, const pyroctx_event *event) {
    if (event->kind == PYROCTX_ALLOCATE)
        allocated(tool, event);
    else if (event->kind == PYROCTX_DEALLOCATE)
        freed(tool, event);
    else
        note_metadata(tool, event);
}

/* Frees nothing, since another thread may have been half way through a change at the fork. */
static void forked(pyroctx_tool *tool) {
    *(tracker *)tool->context = (tracker){.forked = true, .start_ns = pyroctx_now()};
}

static void close_tool(pyroctx_tool *tool) {
    tracker *self = tool->context;
    watcher_stop(&self->watcher);
    resident last;
    /* A forked child that did nothing leaves no file. */
    if ((self->timeline || !self->forked) && has_timeline(tool))
        advance(self, pyroctx_now(), resident_read(&last) ? &last : NULL);
    for (uint32_t i = 0; i < self->ledger_count; i++)
        ledger_destroy(self->ledgers[i]);
    for (uint32_t path = 0; path < self->path_limit; path++) {
        for (row_link *each = self->rows_by_path[path], *next; each; each = next) {
            next = each->next;
            free(each);
        }
    }
    free(self->rows_by_path);
    free(self);
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    tracker *self = tool->context = calloc(1, sizeof *self);
    if (!self)
        return "out of memory";
    self->start_ns = pyroctx_now();
    tool->abi = PYROCTX_ABI;
    tool->kinds = PYROCTX_SPANS | PYROCTX_BIT(PYROCTX_ALLOCATE) | PYROCTX_BIT(PYROCTX_DEALLOCATE) |
                  PYROCTX_BIT(PYROCTX_METADATA);
    tool->flags = PYROCTX_UNTIMED_BLOCKS;
    tool->begin = begin;
    tool->end = end;
    tool->mark = mark;
    tool->forked = forked;
    tool->close = close_tool;
    pyroctx_record(tool, "memory", 2, COLUMNS);
    return NULL;
}
