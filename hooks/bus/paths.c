#include "paths.h"

#include "tools.h"

path_node path_nodes[MAX_PATHS];
_Atomic uint32_t path_slots[PATH_SLOTS];
pthread_mutex_t paths_lock = PTHREAD_MUTEX_INITIALIZER;

static _Atomic uint32_t count = PYROCTX_OVERFLOW + 1;

__attribute__((constructor)) static void name_overflow(void) {
    path_nodes[PYROCTX_OVERFLOW] = (path_node){.label = PYROCTX_OVERFLOW, .depth = MAX_DEPTH};
}

uint32_t path_add(uint32_t parent, uint32_t label, int kind) {
    uint32_t id = 0;
    uint16_t depth = path_nodes[parent].depth + 1;
    if (label != PYROCTX_OVERFLOW && depth <= MAX_DEPTH && PEEK(count) < MAX_PATHS) {
        size_t slot;
        pthread_mutex_lock(&paths_lock);
        id = path_find(parent, label, kind, &slot);
        if (!id && count < MAX_PATHS) {
            id = count;
            path_nodes[id] = (path_node){parent, label, (uint16_t)kind, depth};
            count++;
            PUBLISH(path_slots[slot], id);
        }
        pthread_mutex_unlock(&paths_lock);
    }
    if (id)
        return id;
    pyroctx_bus_fault(FAULT_OVERFLOW, ALL_TOOLS);
    return PYROCTX_OVERFLOW;
}

uint32_t pyroctx_child_path(uint32_t parent, const pyroctx_label *name, int kind) {
    return path_child(parent < ACQUIRE(count) ? parent : PYROCTX_ROOT, name->id, kind);
}

uint32_t pyroctx_parent_path(uint32_t path) {
    return path < ACQUIRE(count) ? path_nodes[path].parent : PYROCTX_ROOT;
}
