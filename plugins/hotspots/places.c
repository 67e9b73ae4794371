#include "places.h"

#include <string.h>
#include <sys/mman.h>

#include "cpython.h"

enum { WAYS = 16 };

/* The value that a begin passes to its end. The low 32 bits are the path to restore. An overlapping
 * span adds its carrier's index and these flags. */
enum { CARRIER_SHIFT = 32 };
static const uint64_t CARRIED = 1ull << 62, BY_GENERATOR = 1ull << 63;

static inline void move(place *own, uint32_t path, uint64_t time_ns) {
    uint64_t count = RELAXED(own->change_count);
    RELEASE(own->path, path);
    RELEASE(own->changes[count % CHANGES], time_ns << 32 | path);
    RELEASE(own->change_count, count + 1);
}

__attribute__((noinline)) static void enlist(places *all, place *own, const pyroctx_event *event) {
    RELEASE(own->path, PYROCTX_ROOT);
    RELEASE(own->thread_id, event->thread_id);
    if (!own->thread) {
        own->thread = event->thread;
        own->next = ACQUIRE(all->first);
        while (!atomic_compare_exchange_weak(&all->first, &own->next, own))
            continue;
    }
    all->version++;
}

static size_t first_way(uintptr_t frame) {
    return hash_of(frame) % (CARRIERS - WAYS);
}

static const carrier *find_carrier(const places *all, uintptr_t frame) {
    const carrier *ways = &all->carriers[first_way(frame)];
    for (const carrier *each = ways; each < ways + WAYS; each++)
        if (ACQUIRE(each->frame) == frame)
            return each;
    return NULL;
}

/* Finds or adds a frame's entry; null if there is no room. Only the frame's own thread adds it. */
static carrier *claim_carrier(places *all, uintptr_t frame) {
    carrier *found = (carrier *)find_carrier(all, frame), *ways = &all->carriers[first_way(frame)];
    for (carrier *each = ways; !found && each < ways + WAYS; each++)
        if (atomic_compare_exchange_strong(&each->frame, &(uintptr_t){0}, frame))
            found = each;
    return found;
}

__attribute__((noinline)) static uint64_t begin_carried(places *all, place *own,
                                                        const pyroctx_event *event) {
    /* A generator's span may continue under a new path before the generator runs again. Its frame
     * is not on the stack then, so it comes from `moving`. */
    bool is_generator = own->moving_count > 0;
    uintptr_t frame = is_generator ? own->moving[--own->moving_count]
                                   : cpython_carrier(event->track != 0, &is_generator);
    carrier *found = frame ? claim_carrier(all, frame) : NULL;
    if (!found)
        return 0;
    if (!RELAXED(all->has_carriers))
        all->has_carriers = true;
    uint32_t before = RELAXED(found->path);
    RELEASE(found->path, event->path);
    RELEASE(found->open, RELAXED(found->open) + 1);
    return CARRIED | (is_generator ? BY_GENERATOR : 0) |
           (uint64_t)(found - all->carriers) << CARRIER_SHIFT | before;
}

__attribute__((noinline)) static void end_carried(places *all, place *own,
                                                  const pyroctx_event *event, uint64_t data) {
    if (!(data & CARRIED))
        return;
    carrier *found = &all->carriers[(data >> CARRIER_SHIFT) % CARRIERS];
    if ((event->flags & PYROCTX_CONTINUES) && (data & BY_GENERATOR) && own &&
        own->moving_count < COUNT(own->moving))
        own->moving[own->moving_count++] = RELAXED(found->frame);
    uint32_t open = RELAXED(found->open) - 1;
    RELEASE(found->open, open);
    RELEASE(found->path, open ? (uint32_t)data : PYROCTX_ROOT);
    if (!open)
        RELEASE(found->frame, 0);
}

uint64_t places_begin(pyroctx_tool *tool, const pyroctx_event *event) {
    place *own = pyroctx_local(tool, event->thread, sizeof *own);
    if (!own)
        return 0;
    if (RELAXED(own->thread_id) != event->thread_id)
        enlist(tool->context, own, event);
    if (event->flags & PYROCTX_OVERLAPS)
        return begin_carried(tool->context, own, event);
    uint64_t before = RELAXED(own->path);
    move(own, event->path, event->time_ns);
    return before;
}

void places_end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    place *own = pyroctx_local(tool, event->thread, sizeof *own);
    if (event->flags & PYROCTX_OVERLAPS)
        end_carried(tool->context, own, event, data);
    else if (own && !(event->flags & PYROCTX_ELSEWHERE))
        move(own, (uint32_t)data, event->time_ns);
}

void places_forked(places *all) {
    all->first = NULL;
    if (atomic_exchange(&all->has_carriers, false))
        memset(all->carriers, 0, sizeof all->carriers);
}

void place_trim(place *own) {
    if (own->trimmed)
        return;
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t start = ((uintptr_t)own->changes + page - 1) & -page;
    uintptr_t end = (uintptr_t)(own->changes + CHANGES) & -page;
    if (start < end)
        madvise((void *)start, end - start, MADV_DONTNEED);
    own->trimmed = true;
}

uint32_t place_path_at(const place *own, uint64_t time_ns) {
    /* Times are stored modulo 2^32 ns (about 4 s). So a change counts as later than `time_ns` only
     * if it lies between then and now. */
    uint32_t age = (uint32_t)(read_clock(CLOCK_MONOTONIC) - time_ns) + SECOND / 1000;
    uint64_t count = ACQUIRE(own->change_count), at = count;
    uint32_t path = PYROCTX_ROOT;
    while (at && count - at < CHANGES) {
        uint64_t change = ACQUIRE(own->changes[--at % CHANGES]);
        uint32_t later_by = (uint32_t)(change >> 32) - (uint32_t)time_ns;
        if (!later_by || later_by > age) {
            path = (uint32_t)change;
            break;
        }
    }
    return ACQUIRE(own->change_count) - at < CHANGES ? path : UNKNOWN_PATH;
}

static bool is_within(uint32_t path, uint32_t ancestor) {
    while (path != ancestor && path != PYROCTX_ROOT)
        path = pyroctx_parent_path(path);
    return path == ancestor;
}

uint32_t places_path_of(const places *all, uint32_t nested, const uintptr_t *frames, size_t count) {
    for (size_t i = 0; RELAXED(all->has_carriers) && i < count; i++) {
        const carrier *found = find_carrier(all, frames[i]);
        uint32_t path = found ? ACQUIRE(found->path) : PYROCTX_ROOT;
        if (path != PYROCTX_ROOT)
            return is_within(nested, path) ? nested : path;
    }
    return nested;
}
