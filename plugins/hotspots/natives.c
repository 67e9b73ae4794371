#include "natives.h"

#include "cpython.h"

static uint64_t distance(const native_sample *sample, const native_look *look) {
    return sample->time_ns > look->time_ns ? sample->time_ns - look->time_ns
                                           : look->time_ns - sample->time_ns;
}

static native_path *slot_of(natives *self, bool is_worker, uint32_t path) {
    return &self->by_path[is_worker][path % COUNT(self->by_path[0])];
}

/* Null if the path has no sample yet, or another path has taken its slot. */
static native_path *find_path(natives *self, bool is_worker, uint32_t path) {
    native_path *slot = slot_of(self, is_worker, path);
    return slot->last.path == path ? slot : NULL;
}

static void keep_last(natives *self, bool is_worker, native_sample sample) {
    native_path *slot = slot_of(self, is_worker, sample.path);
    *slot = (native_path){sample, slot->last.path == sample.path ? slot->spare : 0};
}

/* Whether a look with no sample of its own counts as kernel time. natives.h explains the swap. */
static bool counts_as_kernel(natives *self, native_path *own, bool sample_is_missing) {
    if (own && own->spare) {
        own->spare--;
        self->spare_in_kernel += sample_is_missing;
        return false;
    }
    if (sample_is_missing || !self->spare_in_kernel)
        return sample_is_missing;
    self->spare_in_kernel--;
    return true;
}

static uint32_t function_for(natives *self, const native_thread *thread, const native_look *look,
                             const native_sample *nearest, uint64_t now) {
    /* No sample in a whole period of running means that the thread was in the kernel. */
    bool is_near = distance(nearest, look) < self->period_ns * 6 / 10;
    bool is_missing = !is_near && (look->kept_core || thread->quiet_cpu_ns > 2 * self->period_ns);
    if (is_missing || (nearest->path != look->path && nearest->path != UNKNOWN_PATH)) {
        native_path *own = find_path(self, look->is_worker, look->path);
        native_path *other = is_near ? find_path(self, look->is_worker, nearest->path) : NULL;
        if (other)
            other->spare++;
        if (counts_as_kernel(self, own, is_missing))
            return store_function(self->store, "(kernel)", "");
        if (!own)
            return 0;
        nearest = &own->last;
    }
    /* If the stack has a Python line, hide the interpreter's own functions, which add nothing. */
    const void *hidden = look->in_python ? cpython_address() : NULL;
    return nearest->address ? symbols_function(self->symbols, nearest->address, hidden, now) : 0;
}

void natives_settle(natives *self, native_thread *thread, native_look *look, const place *marks,
                    uint64_t cpu_ns, uint64_t now) {
    native_sample nearest = thread->latest;
    thread->quiet_cpu_ns += cpu_ns;
    for (perf_sample next; thread->ring && perf_next(thread->ring, &next);) {
        uint32_t path = marks ? place_path_at(marks, next.time_ns) : PYROCTX_ROOT;
        thread->latest = (native_sample){next.address, next.time_ns, path};
        thread->quiet_cpu_ns = 0;
        if (path != UNKNOWN_PATH)
            keep_last(self, look->is_worker, thread->latest);
        if (distance(&thread->latest, look) < distance(&nearest, look))
            nearest = thread->latest;
    }
    if (!look->samples)
        return;
    look->kept_core &= cpu_ns > (now - look->time_ns) * 9 / 10;
    uint32_t function = thread->ring ? function_for(self, thread, look, &nearest, now) : 0;
    store_count(self->store, store_native(self->store, look->node, function), look->samples);
    look->samples = 0;
}
