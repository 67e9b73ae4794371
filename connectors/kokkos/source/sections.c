/* Kokkos's sections as ranges. A section is made once, and each start of it is one range. */
#include <pthread.h>
#include <stdlib.h>

#include "source.h"

typedef struct {
    char *name;       /* null in an unused entry */
    uint64_t range;   /* 0 while it is stopped */
    uint32_t next_id; /* the next tool's id for the section; if unused, the next free entry */
} section;

/* Never held while a tool runs. Ids count from 1. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static section *sections;
static uint32_t count, capacity, unused;

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

/* With the lock held. 0 when out of memory. */
static uint32_t new_id(void) {
    uint32_t id = unused;
    if (id) {
        unused = sections[id - 1].next_id;
        return id;
    }
    if (count == capacity) {
        section *larger = reallocarray(sections, 2 * (size_t)capacity + 8, sizeof *larger);
        if (!larger)
            return 0;
        sections = larger;
        capacity = 2 * capacity + 8;
    }
    return ++count;
}

/* Sets the section's range, and returns the section as it was: all zero if there is none. */
static section swap_range(uint32_t id, uint64_t range) {
    section old = {0};
    take_lock();
    if (id && id <= count && sections[id - 1].name) {
        old = sections[id - 1];
        sections[id - 1].range = range;
    }
    drop_lock();
    return old;
}

void kokkosp_create_profile_section(const char *name, uint32_t *id) {
    section made = {.name = strdup(name ? name : "")};
    KOKKOS_CALL(next_tool, create_profile_section, name, &made.next_id);
    take_lock();
    if ((*id = made.name ? new_id() : 0))
        sections[*id - 1] = made;
    else
        free(made.name);
    drop_lock();
}

void kokkosp_start_profile_section(uint32_t id) {
    section old = swap_range(id, 0);
    if (!old.name)
        return;
    KOKKOS_CALL(next_tool, start_profile_section, old.next_id);
    swap_range(id, old.range ? old.range : pyroctx_start(old.name));
}

void kokkosp_stop_profile_section(uint32_t id) {
    section old = swap_range(id, 0);
    pyroctx_stop(old.range);
    if (old.name)
        KOKKOS_CALL(next_tool, stop_profile_section, old.next_id);
}

void kokkosp_destroy_profile_section(uint32_t id) {
    section old = swap_range(id, 0);
    if (!old.name)
        return;
    if (old.range)
        pyroctx_stop(old.range);
    KOKKOS_CALL(next_tool, destroy_profile_section, old.next_id);
    take_lock();
    sections[id - 1] = (section){.next_id = unused};
    unused = id;
    drop_lock();
    free(old.name);
}
