#include "threads.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proc.h"

enum {
    THOROUGH = 256, /* updates between full rescans, which catch changes that gave no sign */
    SELDOM = 8,     /* updates between thread counts, if no thread has started or ended lately */
};

static size_t position_of(const threads *self, uint32_t id) {
    size_t low = 0, high = self->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (self->each[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static thread *find(threads *self, uint32_t id) {
    size_t at = position_of(self, id);
    return at < self->count && self->each[at].id == id ? &self->each[at] : NULL;
}

/* Finds the thread, or adds it. Null if it has ended, or when out of memory. */
static thread *thread_of(threads *self, uint32_t id) {
    thread *known = find(self, id);
    if (known)
        return known;
    if (!id || !cpu_time_of(id))
        return NULL;
    if (self->count == self->capacity) {
        thread *larger = realloc(self->each, (2 * self->capacity + 8) * sizeof *larger);
        if (!larger)
            return NULL;
        self->each = larger;
        self->capacity = 2 * self->capacity + 8;
    }
    size_t at = position_of(self, id);
    thread *made = &self->each[at];
    memmove(made + 1, made, (self->count++ - at) * sizeof *made);
    *made = (thread){.id = id, .ours = id != self->main_id && proc_is_our_thread(id)};
    return made;
}

static void add_listed(void *self, uint32_t id) {
    thread_of(self, id);
}

static void add_python(void *context, uint32_t id, cpython_thread found) {
    threads *self = context;
    thread *known = thread_of(self, id);
    self->unsettled |= !known || (known->python.state && known->python.id != found.id);
    /* If two thread states have the same thread id, the older state is the one that runs there. */
    if (known && (!known->python.state || found.id < known->python.id))
        known->python = found;
}

static void add_places(threads *self, const places *places) {
    for (size_t i = 0; i < self->count; i++)
        self->each[i].place = NULL;
    for (place *each = ACQUIRE(places->first); each; each = each->next) {
        /* Most places belong to ended threads, so probe the id only if /proc gave no thread
         * list. */
        thread *known = (self->error ? thread_of : find)(self, ACQUIRE(each->thread_id));
        if (!known)
            place_trim(each);
        else if (!known->place)
            known->place = each;
    }
}

static bool forget_ended(threads *self) {
    size_t kept = 0, before = self->count;
    for (size_t i = 0; i < before; i++) {
        if (self->each[i].ended)
            perf_close(self->each[i].native.ring);
        else if (kept++ != i)
            self->each[kept - 1] = self->each[i];
    }
    return (self->count = kept) != before;
}

void threads_update(threads *self, const places *places, cpython_reader *python) {
    uint64_t update = self->updates++, quiet = update - self->changed_at;
    bool thorough = update % THOROUGH == 0;
    uint32_t version = ACQUIRE(places->version);
    bool changed = forget_ended(self) | (python && cpython_has_new_thread(python)) |
                   (version != self->places_version);
    if (!changed && !self->error && (quiet < THOROUGH || update % SELDOM == 0))
        changed = proc_thread_count() != self->count;
    if (changed)
        self->changed_at = update;
    if (thorough) {
        self->main_id = (uint32_t)getpid();
        thread_of(self, self->main_id);
    }
    if (changed || thorough)
        self->error = proc_each_thread(add_listed, self) ? 0 : errno;

    if (version != self->places_version)
        add_places(self, places);
    self->places_version = version;

    if (python && (changed || thorough || (self->unsettled && quiet < THOROUGH))) {
        self->unsettled = false;
        cpython_each_thread(add_python, self);
    }
}

void threads_free(threads *self, bool forked) {
    for (size_t i = 0; !forked && i < self->count; i++)
        perf_close(self->each[i].native.ring);
    free(self->each);
    *self = (threads){0};
}
