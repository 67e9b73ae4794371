/* Interned paths: one tree for all threads and tools. Any thread may call; only the first visit of
 * a path takes a lock. A path lives at least as long as any tool is loaded. */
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
/* By label: the place of the first path that ends in it, and in the low half that path's id. Most
 * names have only one path, and finding it here takes one load where the table takes two. */
extern _Atomic uint64_t first_paths[MAX_LABELS];
extern pthread_mutex_t paths_lock;

/* Every path id is below this. */
PYROCTX_API uint32_t pyroctx_bus_path_count(void);
uint32_t path_add(uint32_t parent, uint32_t label, int kind);
bool paths_have_room(void);
/* Makes room for NEW_PATHS more. */
void paths_make_room(void);
/* Forgets every path. Call it only while no tool is loaded. */
void paths_give_back(void);

/* 0 if there is none yet; `slot` is then where it belongs. */
static inline uint32_t path_find(uint32_t parent, uint32_t label, int kind, size_t *slot) {
    *slot = mix((uint64_t)parent << 24 ^ label) % PATH_SLOTS;
    for (;; *slot = (*slot + 1) % PATH_SLOTS) {
        uint32_t id = ACQUIRE(path_slots[*slot]);
        const path_node *node = &path_nodes[id];
        if (!id || (node->parent == parent && node->label == label && node->kind == kind))
            return id;
    }
}

/* Never 0. */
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
