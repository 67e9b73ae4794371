#include "paths.h"

#include "overflow.h"
#include "tools.h"

path_node path_nodes[MAX_PATHS];
_Atomic uint32_t path_slots[PATH_SLOTS];
_Atomic uint64_t first_paths[MAX_LABELS];
pthread_mutex_t paths_lock = PTHREAD_MUTEX_INITIALIZER;

enum { FIRST_PATH = PYROCTX_OVERFLOW + 1 };
static _Atomic uint32_t count = FIRST_PATH, limit = NEW_PATHS;

__attribute__((constructor(101))) static void name_overflow(void) {
    path_nodes[PYROCTX_OVERFLOW] = (path_node){.label = PYROCTX_OVERFLOW, .depth = MAX_DEPTH};
}

uint32_t pyroctx_bus_path_count(void) {
    return ACQUIRE(count);
}

bool paths_have_room(void) {
    return PEEK(count) < PEEK(limit);
}

void paths_make_room(void) {
    uint32_t wanted = count - FIRST_PATH + NEW_PATHS;
    limit = wanted < MAX_PATHS ? wanted : MAX_PATHS;
}

void paths_give_back(void) {
    pthread_mutex_lock(&paths_lock);
    for (size_t slot = 0; slot < PATH_SLOTS; slot++)
        if (PEEK(path_slots[slot]))
            POKE(path_slots[slot], 0);
    for (uint32_t id = FIRST_PATH; id < count; id++)
        POKE(first_paths[path_nodes[id].label], 0);
    memset(path_nodes + FIRST_PATH, 0, (count - FIRST_PATH) * sizeof *path_nodes);
    count = FIRST_PATH;
    pthread_mutex_unlock(&paths_lock);
}

uint32_t path_add(uint32_t parent, uint32_t label, int kind) {
    uint32_t id = 0;
    uint16_t depth = path_nodes[parent].depth + 1;
    if (label != PYROCTX_OVERFLOW && depth <= MAX_DEPTH && paths_have_room()) {
        size_t slot;
        pthread_mutex_lock(&paths_lock);
        id = path_find(parent, label, kind, &slot);
        if (!id && paths_have_room()) {
            id = count;
            path_nodes[id] = (path_node){parent, label, (uint16_t)kind, depth};
            count++;
            PUBLISH(path_slots[slot], id);
            if (!PEEK(first_paths[label]))
                PUBLISH(first_paths[label], (uint64_t)path_place(parent, kind) << 32 | id);
        }
        pthread_mutex_unlock(&paths_lock);
    }
    if (id)
        return id;
    pyroctx_bus_fault(FAULT_OVERFLOW, ALL_TOOLS);
    if (!paths_have_room())
        overflow_of_paths();
    else if (depth > MAX_DEPTH && parent != PYROCTX_OVERFLOW)
        overflow_of_depth(parent);
    return PYROCTX_OVERFLOW;
}

uint32_t pyroctx_child_path(uint32_t parent, const pyroctx_label *name, int kind) {
    return path_child(parent < ACQUIRE(count) ? parent : PYROCTX_ROOT, name->id, kind);
}

uint32_t pyroctx_parent_path(uint32_t path) {
    return path < ACQUIRE(count) ? path_nodes[path].parent : PYROCTX_ROOT;
}
