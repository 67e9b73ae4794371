#include "natives.h"

#include "cpython.h"

static uint64_t distance(const native_sample *sample, const native_look *look) {
    return sample->time_ns > look->time_ns ? sample->time_ns - look->time_ns
                                           : look->time_ns - sample->time_ns;
}

static native_sample *last_in(natives *self, bool is_worker, uint32_t path) {
    return &self->by_path[is_worker][path % COUNT(self->by_path[0])];
}

static uint32_t function_for(natives *self, const native_thread *thread, const native_look *look,
                             const native_sample *nearest, uint64_t now) {
    /* No sample in a whole period of running means that the thread was in the kernel. */
    bool is_near = distance(nearest, look) < self->period_ns * 6 / 10;
    if (!is_near && (look->kept_core || thread->quiet_cpu_ns > 2 * self->period_ns))
        return store_function(self->store, "(kernel)", "");
    if (nearest->path != look->path && nearest->path != UNKNOWN_PATH) {
        nearest = last_in(self, look->is_worker, look->path);
        if (nearest->path != look->path)
            return 0;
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
            *last_in(self, look->is_worker, path) = thread->latest;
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
