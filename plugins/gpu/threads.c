#include "threads.h"

#include <stdlib.h>
#include <string.h>

/* A thread's block from pyroctx_local. */
typedef struct {
    history *paths;
    tracked *shared;
    uint32_t id, open; /* the thread's id, and its number of open spans */
} local;

static __attribute__((noinline)) bool track(threads *all, local *own) {
    tracked *made = calloc(1, sizeof *made);
    if (!made || !(made->paths = history_create())) {
        free(made);
        return false;
    }
    made->next = all->first;
    while (!atomic_compare_exchange_weak(&all->first, &made->next, made))
        continue;
    *own = (local){made->paths, made, 0, 0};
    return true;
}

uint64_t threads_enter(threads *all, pyroctx_tool *tool, const pyroctx_event *begin) {
    /* Ranges are skipped: a range is on no stack, and no device work is attributed to it. */
    local *own =
        begin->kind == PYROCTX_RANGE ? NULL : pyroctx_local(tool, begin->thread, sizeof *own);
    if (!own || (!own->paths && !track(all, own)))
        return 0;
    if (own->id != begin->thread_id) { /* the block is new, or inherited from an earlier thread */
        own->shared->id = own->id = begin->thread_id;
        own->open = 0;
    }
    own->open++;
    history_add(own->paths, begin->time_ns, begin->path);
    return (uintptr_t)own;
}

void threads_leave(const pyroctx_event *end, uint64_t entered) {
    local *own = (local *)(uintptr_t)entered;
    if (!own || (end->flags & PYROCTX_ELSEWHERE))
        return;
    /* Return to the root, not to the parent: the parent of a worker's outermost region can be a
     * region of another thread. */
    if (!--own->open)
        history_add(own->paths, end->time_ns, PYROCTX_ROOT);
    /* A generator's or a task's span can end while its thread is in another region. */
    else if (!(end->flags & PYROCTX_OVERLAPS) || own->paths->last_value == end->path)
        history_add(own->paths, end->time_ns, end->parent);
}

void threads_move(pyroctx_tool *tool, const pyroctx_event *moved) {
    local *own = pyroctx_local(tool, moved->thread, sizeof *own);
    if (own && own->paths && own->paths->last_value != moved->path)
        history_add(own->paths, moved->time_ns, moved->path);
}

static bool was_in(tracked *thread, uint32_t path, uint64_t time_ns) {
    return thread && history_at(thread->paths, time_ns, &(uint64_t){UINT64_MAX}) == path;
}

static void put_first(launchers recent, tracked *thread) {
    int place = 0;
    while (place < LAUNCHERS - 1 && recent[place] != thread)
        place++;
    memmove(recent + 1, recent, (size_t)place * sizeof *recent);
    recent[0] = thread;
}

void threads_note_launch(threads *all, launchers recent, uint32_t thread_id, uint32_t path,
                         uint64_t time_ns) {
    if (recent[0] && recent[0]->id == thread_id)
        return;
    tracked *found = all->first;
    while (found && found->id != thread_id)
        found = found->next;
    /* If the launching thread has no regions, it is a worker. Use the thread that was in `path`. */
    if (!found && path != PYROCTX_ROOT && !was_in(recent[0], path, time_ns))
        for (found = all->first; found && !was_in(found, path, time_ns);)
            found = found->next;
    if (found)
        put_first(recent, found);
}

uint32_t threads_path_at(launchers recent, uint64_t time_ns, uint64_t *until) {
    uint32_t path = PYROCTX_ROOT;
    for (int i = 0; i < LAUNCHERS && recent[i] && path == PYROCTX_ROOT; i++)
        path = history_at(recent[i]->paths, time_ns, until);
    return path;
}

bool threads_are_fading(const threads *all, uint64_t time_ns) {
    const tracked *each = all->first;
    while (each && !history_is_fading(each->paths, time_ns))
        each = each->next;
    return each;
}

void threads_free(threads *all) {
    for (tracked *each = all->first, *next; each; each = next) {
        next = each->next;
        history_free(each->paths);
        free(each);
    }
}
