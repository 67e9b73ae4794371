/* Interned paths: one tree for all threads and tools. Any thread may call these functions, and only
 * the first use of a path takes a lock. A path stays valid at least while any tool is loaded. */
#ifndef PYROCTX_PATHS_H
#define PYROCTX_PATHS_H

#include "bus.h"

enum { PATH_SLOTS = 1 << 18 };

typedef struct {
    uint32_t parent, label;
    uint16_t kind, depth;
} path_node;

extern path_node path_nodes[MAX_PATHS];
extern _Atomic uint32_t path_slots[PATH_SLOTS];
/* A cache, indexed by label, of the first path that ends in that label. The high half is the path's
 * path_place, and the low half is its id. Most names have only one path, and this finds it with one
 * load where the hash table takes two. */
extern _Atomic uint64_t first_paths[MAX_LABELS];
extern pthread_mutex_t paths_lock;

/* Every path id is below this. */
PYROCTX_API uint32_t pyroctx_bus_path_count(void);
uint32_t path_add(uint32_t parent, uint32_t label, int kind);
bool paths_have_room(void);
/* Allows NEW_PATHS more paths. */
void paths_make_room(void);
/* Forgets every path. Call it only while no tool is loaded. */
void paths_give_back(void);

/* Returns the path's id. If the path is new, it returns 0 and sets `slot` to where it belongs. */
static inline uint32_t path_find(uint32_t parent, uint32_t label, int kind, size_t *slot) {
    *slot = mix((uint64_t)parent << 24 ^ label) % PATH_SLOTS;
    for (;; *slot = (*slot + 1) % PATH_SLOTS) {
        uint32_t id = ACQUIRE(path_slots[*slot]);
        const path_node *node = &path_nodes[id];
        if (!id || (node->parent == parent && node->label == label && node->kind == kind))
            return id;
    }
}

/* Packs a parent and a kind into a key that is never 0. */
static inline uint32_t path_place(uint32_t parent, int kind) {
    return (parent + 1) << 8 ^ (uint32_t)kind;
}

static inline uint32_t path_child(uint32_t parent, uint32_t label, int kind) {
    uint64_t first = ACQUIRE(first_paths[label]);
    if (LIKELY(first >> 32 == path_place(parent, kind)))
        return (uint32_t)first;
    size_t slot;
    uint32_t id = path_find(parent, label, kind, &slot);
    return LIKELY(id) ? id : path_add(parent, label, kind);
}

#endif
