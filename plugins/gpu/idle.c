/* Work records arrive late and out of order. They wait in a backlog until the source has caught up,
 * and are then settled: counted as busy time, in order of their start. The time between the end of
 * a device's last work and the start of its next is a gap, which counts as idle. */
#include "idle.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "backlog.h"
#include "rows.h"

enum { MAX_DEVICES = 256 };
/* A device's times are mapped onto the host's clock, with a small error. */
static const uint64_t CLOCK_SLACK_NS = 10000000;

typedef struct {
    uint64_t from, until;
} interval;

/* An array with a zeroed item for each path, which grows on demand. */
typedef struct {
    void *items;
    uint32_t count;
} by_path;

typedef struct {
    device_record *record;
    uint64_t settled_ns;  /* time is accounted for up to here; 0 before the first work */
    uint64_t gap_end_ns;  /* the end of the last gap */
    uint64_t last_end_ns; /* the latest end of any work, settled or not */
    uint64_t windows;     /* the number of windows in which the device has worked */
    launchers recent;
    /* Time since the last work that was attributed early, before the histories could overwrite it.
     * It counts as idle only if more work follows. */
    device_record held;
    by_path held_ns;
} device;

struct idle {
    pyroctx_tool *tool;
    threads *threads;
    uint64_t start_ns;
    /* Whether the tools were paused. The program's threads write it, so it has its own lock. */
    history *pauses;
    pthread_mutex_t pauses_lock;

    pthread_mutex_t lock; /* guards all below */
    backlog waiting;
    device *devices[MAX_DEVICES];
    interval window; /* the window whose records are arriving; zeros if there is none */
    by_path covered; /* an interval: from the first to the last covered call of the window */
};

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static uint64_t greatest(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* Null when out of memory. */
static void *item_of(by_path *array, uint32_t path, size_t size) {
    if (path >= array->count) {
        uint32_t count = 2 * path + 32;
        char *larger = realloc(array->items, count * size);
        if (!larger)
            return NULL;
        memset(larger + array->count * size, 0, (count - array->count) * size);
        *array = (by_path){larger, count};
    }
    return (char *)array->items + path * size;
}

static void clear(by_path *array) {
    free(array->items);
    *array = (by_path){0};
}

/* ---- Accounting for a device's time ---- */

static bool is_paused(idle *self, uint64_t time_ns, uint64_t *until) {
    return history_at(self->pauses, time_ns, until) == true;
}

static void add_to_row(idle *self, uint32_t path, uint64_t ns) {
    row *row = ns ? pyroctx_row(self->tool, pyroctx_self(), path) : NULL;
    if (row)
        row->idle_ns += ns;
}

/* Returns how much of `piece` the path's row gets. In a window, that is only the part within the
 * path's covered calls. */
static uint64_t counted_part(idle *self, uint32_t path, interval piece) {
    if (self->window.until) {
        const interval *covered = item_of(&self->covered, path, sizeof *covered);
        piece.from = greatest(piece.from, covered ? covered->from : 0);
        piece.until = least(piece.until, covered ? covered->until : 0);
    }
    return piece.until > piece.from ? piece.until - piece.from : 0;
}

static void add_piece(idle *self, device *on, uint32_t path, interval piece, bool hold) {
    device_record *sums = hold ? &on->held : on->record;
    uint64_t ns = piece.until - piece.from, *held;
    sums->idle_ns += ns;
    if (path == PYROCTX_ROOT)
        sums->outside_ns += ns;
    else if (path != FORGOTTEN && !hold)
        add_to_row(self, path, counted_part(self, path, piece));
    else if (path != FORGOTTEN && (held = item_of(&on->held_ns, path, sizeof *held)))
        *held += counted_part(self, path, piece);
    else
        sums->unplaced_ns += ns;
}

static void idle_until(idle *self, device *on, uint64_t end_ns, bool hold) {
    while (on->settled_ns < end_ns) {
        interval piece = {on->settled_ns, end_ns};
        if (!is_paused(self, piece.from, &piece.until)) {
            uint32_t path = threads_path_at(on->recent, piece.from, &piece.until);
            add_piece(self, on, path, piece, hold);
        }
        on->settled_ns = on->gap_end_ns = piece.until;
    }
}

static void busy_until(idle *self, device *on, uint64_t end_ns) {
    while (on->settled_ns < end_ns) {
        uint64_t until = end_ns;
        if (!is_paused(self, on->settled_ns, &until))
            on->record->busy_ns += until - on->settled_ns;
        on->settled_ns = until;
    }
}

static void release_held(idle *self, device *on) {
    const uint64_t *held = on->held_ns.items;
    for (uint32_t path = 0; path < on->held_ns.count; path++)
        add_to_row(self, path, held[path]);
    on->record->idle_ns += on->held.idle_ns;
    on->record->outside_ns += on->held.outside_ns;
    on->record->unplaced_ns += on->held.unplaced_ns;
    on->held = (device_record){0};
    clear(&on->held_ns);
}

/* Returns the time at which a device's measured time begins. Work launched before a window is not
 * recorded, but may still be running in it. Windows begin and end at the same point of a step, so
 * we assume that such work runs as far into the window as the window's own work runs past its
 * end. */
static uint64_t beginning(const idle *self, const device *on, const work *first) {
    if (!self->window.until)
        return first->start_ns;
    uint64_t overhang = greatest(on->last_end_ns, self->window.until) - self->window.until;
    return least(first->start_ns, self->window.from + overhang);
}

static void settle(idle *self, const work *next) {
    device *on = self->devices[next->device];
    threads_note_launch(self->threads, on->recent, next->thread_id, next->path, next->start_ns);
    /* Drop the first window's figures when a second one arrives. The first covers the whole set-up,
     * which would outweigh the sampled steps. */
    if (self->window.until && !on->settled_ns && ++on->windows == 2)
        *on->record = (device_record){.number = next->device};
    if (on->held.idle_ns)
        release_held(self, on);
    if (!on->settled_ns)
        on->settled_ns = beginning(self, on, next);
    on->record->late += next->start_ns < on->gap_end_ns;
    idle_until(self, on, next->start_ns, false);
    busy_until(self, on, next->end_ns);
}

static void settle_until(idle *self, uint64_t time_ns) {
    for (work next; backlog_take(&self->waiting, time_ns, &next);)
        settle(self, &next);
}

/* A gap is attributed to the thread whose launch ends it, so it stays open as long as possible.
 * This attributes a gap early only if the histories are about to overwrite its start. */
static void hold_open_gaps(idle *self, uint64_t time_ns) {
    for (int number = 0; number < MAX_DEVICES; number++) {
        device *on = self->devices[number];
        if (on && on->settled_ns &&
            (threads_are_fading(self->threads, on->settled_ns) ||
             history_is_fading(self->pauses, on->settled_ns)))
            idle_until(self, on, time_ns, true);
    }
}

static void close_window(idle *self) {
    settle_until(self, UINT64_MAX);
    for (int number = 0; number < MAX_DEVICES; number++) {
        device *on = self->devices[number];
        if (!on)
            continue;
        bool worked = on->settled_ns;
        on->settled_ns = worked ? on->settled_ns : self->window.from;
        idle_until(self, on, self->window.until, !worked);
        on->settled_ns = on->gap_end_ns = 0;
    }
    self->window = (interval){0};
    clear(&self->covered);
}

/* ---- Events ---- */

/* Null when out of memory. */
static device *device_of(idle *self, uint32_t number) {
    if (self->devices[number])
        return self->devices[number];
    device *made = calloc(1, sizeof *made);
    if (!made ||
        !(made->record = pyroctx_append(self->tool, DEVICE_RECORD, sizeof *made->record))) {
        free(made);
        return NULL;
    }
    made->record->number = number;
    return self->devices[number] = made;
}

void idle_work(idle *self, const pyroctx_event *event) {
    work added = {.start_ns = greatest(event->time_ns, self->start_ns),
                  .end_ns = event->time_ns + event->elapsed_ns,
                  .device = event->device ? event->device - 1 : 0,
                  .thread_id = event->thread_id,
                  .path = event->path};
    pthread_mutex_lock(&self->lock);
    device *on = added.device < MAX_DEVICES ? device_of(self, added.device) : NULL;
    if (on) {
        on->last_end_ns = greatest(on->last_end_ns, added.end_ns);
        work earliest = added;
        if (!backlog_add(&self->waiting, added)) {
            if (backlog_take(&self->waiting, added.start_ns, &earliest))
                backlog_add(&self->waiting, added);
            settle(self, &earliest);
        }
    }
    pthread_mutex_unlock(&self->lock);
}

/* Reads the state from the bus, since two threads' events can arrive in the wrong order. */
static void note_pause(idle *self, uint64_t time_ns, bool resumed) {
    pthread_mutex_lock(&self->pauses_lock);
    if (resumed && !self->pauses->count) /* the tool started during this pause */
        history_add(self->pauses, self->start_ns, true);
    bool paused = !pyroctx_enabled();
    if (paused != self->pauses->last_value)
        history_add(self->pauses, time_ns, paused);
    pthread_mutex_unlock(&self->pauses_lock);
}

void idle_pause(idle *self, const pyroctx_event *event) {
    note_pause(self, event->time_ns, event->kind == PYROCTX_RESUME);
}

/* Time that the source did not observe is treated as a pause. */
void idle_lost(idle *self, const pyroctx_event *event) {
    if (event->id != PYROCTX_DEVICE_BUSY)
        return;
    pthread_mutex_lock(&self->pauses_lock);
    history_add(self->pauses, event->time_ns, true);
    history_add(self->pauses, event->time_ns + event->elapsed_ns, !pyroctx_enabled());
    pthread_mutex_unlock(&self->pauses_lock);
}

void idle_caught_up(idle *self, const pyroctx_event *event) {
    note_pause(self, pyroctx_now(), false); /* a pause by the parent process sends no event */
    uint64_t until = greatest(event->time_ns, CLOCK_SLACK_NS) - CLOCK_SLACK_NS;
    pthread_mutex_lock(&self->lock);
    if (self->window.until) {
        close_window(self);
    } else {
        settle_until(self, until);
        hold_open_gaps(self, until);
    }
    pthread_mutex_unlock(&self->lock);
}

void idle_window(idle *self, const pyroctx_event *event) {
    pthread_mutex_lock(&self->lock);
    if (self->window.until)
        close_window(self);
    self->window =
        (interval){greatest(event->time_ns, self->start_ns), event->time_ns + event->elapsed_ns};
    pthread_mutex_unlock(&self->lock);
}

void idle_covered(idle *self, const pyroctx_event *event) {
    pthread_mutex_lock(&self->lock);
    interval *covered = item_of(&self->covered, event->path, sizeof *covered);
    if (covered) {
        covered->from = covered->until ? least(covered->from, event->time_ns) : event->time_ns;
        covered->until = greatest(covered->until, event->time_ns + event->elapsed_ns);
    }
    pthread_mutex_unlock(&self->lock);
}

idle *idle_create(pyroctx_tool *tool, threads *all, uint64_t start_ns) {
    idle *made = malloc(sizeof *made);
    history *pauses = made ? history_create() : NULL;
    if (!pauses) {
        free(made);
        return NULL;
    }
    *made = (idle){.tool = tool,
                   .threads = all,
                   .start_ns = start_ns,
                   .pauses = pauses,
                   .pauses_lock = PTHREAD_MUTEX_INITIALIZER,
                   .lock = PTHREAD_MUTEX_INITIALIZER};
    return made;
}

void idle_finish(idle *self) {
    if (self->window.until)
        close_window(self);
    settle_until(self, UINT64_MAX);
    for (int number = 0; number < MAX_DEVICES; number++) {
        if (self->devices[number])
            clear(&self->devices[number]->held_ns);
        free(self->devices[number]);
    }
    backlog_free(&self->waiting);
    clear(&self->covered);
    history_free(self->pauses);
    free(self);
}
