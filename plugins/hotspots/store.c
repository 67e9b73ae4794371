#include "store.h"

#include <stdlib.h>
#include <string.h>

enum { TOTALS_RECORD = PYROCTX_OWN_RECORD, FUNCTION_RECORD, NODES_RECORD };
enum { PATH_NODE, PYTHON_NODE, NATIVE_NODE, WAITING_NODE };
enum {
    BLOCK_NODES = 256,
    MOST_NODES = 1 << 17,
    /* The last quarter is for stacks stored without callers, so that a hot line still shows. */
    MOST_WITH_CALLERS = MOST_NODES / 4 * 3,
    MOST_FUNCTIONS = 1 << 15,
    MOST_TEXT = 8 << 20,
};

typedef struct {
    uint32_t parent, what, line, sort;
} node_key;

typedef struct {
    node_key key;
    uint64_t samples;
} node;

typedef struct {
    _Atomic uint64_t used;
    node nodes[BLOCK_NODES];
} block;

typedef struct {
    uint32_t name_size, file_size;
    char text[];
} function;

/* An open-addressed hash table of node or function numbers. It grows when it is half full. */
typedef struct {
    uint32_t *slots;
    uint32_t mask;
} hash_index;

struct store {
    pyroctx_tool *tool;
    store_totals *totals;
    uint32_t node_count, function_count, overflow, left_out;
    size_t text_size;
    hash_index node_index, function_index;
    block *blocks[MOST_NODES / BLOCK_NODES];
    const function *functions[MOST_FUNCTIONS + 1];
};

store *store_create(pyroctx_tool *tool, uint64_t period_ns) {
    store *self = calloc(1, sizeof *self);
    if (!self || !(self->totals = pyroctx_append(tool, TOTALS_RECORD, sizeof *self->totals))) {
        free(self);
        return NULL;
    }
    self->tool = tool;
    self->totals->period_ns = period_ns;
    self->overflow = store_function(self, "(other functions)", "");
    self->left_out = store_function(self, "(callers left out)", "");
    return self;
}

void store_free(store *self) {
    if (self) {
        free(self->node_index.slots);
        free(self->function_index.slots);
    }
    free(self);
}

store_totals *store_totals_of(store *self) {
    return self->totals;
}

/* Makes room for the number after `count`. False when out of memory. */
static bool index_reserve(hash_index *index, uint32_t count, const store *self,
                          uint32_t (*hash)(const store *, uint32_t number)) {
    if (index->slots && count <= index->mask / 2 + 1)
        return true;
    uint32_t mask = index->mask * 2 | 1023, *slots = calloc(mask + 1, sizeof *slots);
    if (!slots)
        return false;
    for (uint32_t number = 1; number <= count; number++) {
        uint32_t at = hash(self, number);
        while (slots[at & mask])
            at++;
        slots[at & mask] = number;
    }
    free(index->slots);
    *index = (hash_index){slots, mask};
    return true;
}

static uint32_t hash_of_text(const char *text, size_t size, uint32_t hash) {
    while (size--)
        hash = (hash ^ (unsigned char)*text++) * 16777619;
    return hash;
}

static uint32_t hash_of_function(const store *self, uint32_t number) {
    const function *known = self->functions[number];
    return hash_of_text(known->text, known->name_size + known->file_size, 1);
}

uint32_t store_function(store *self, const char *name, const char *file) {
    hash_index *index = &self->function_index;
    if (!index_reserve(index, self->function_count, self, hash_of_function))
        return self->overflow;
    size_t name_size = strnlen(name, LONGEST_TEXT), file_size = strnlen(file, LONGEST_TEXT);
    uint32_t at = hash_of_text(file, file_size, hash_of_text(name, name_size, 1)), number;
    for (; (number = index->slots[at & index->mask]); at++) {
        const function *known = self->functions[number];
        if (known->name_size == name_size && known->file_size == file_size &&
            !memcmp(known->text, name, name_size) &&
            !memcmp(known->text + name_size, file, file_size))
            return number;
    }
    if (self->function_count == MOST_FUNCTIONS || self->text_size > MOST_TEXT)
        return self->overflow;
    size_t size = sizeof(function) + name_size + file_size;
    function *made = pyroctx_append(self->tool, FUNCTION_RECORD, size);
    if (!made)
        return self->overflow;
    memcpy(mempcpy(made->text, name, name_size), file, file_size);
    made->name_size = (uint32_t)name_size;
    made->file_size = (uint32_t)file_size;
    self->text_size += size;
    self->functions[++self->function_count] = made;
    return index->slots[at & index->mask] = self->function_count;
}

static node *node_at(const store *self, uint32_t number) {
    return &self->blocks[(number - 1) / BLOCK_NODES]->nodes[(number - 1) % BLOCK_NODES];
}

static uint32_t hash_of_key(node_key key) {
    return hash_of((uint64_t)key.parent << 40 ^ (uint64_t)key.what << 20 ^ key.line << 2 ^
                   key.sort);
}

static uint32_t hash_of_node(const store *self, uint32_t number) {
    return hash_of_key(node_at(self, number)->key);
}

/* Finds the node, or adds it if there are fewer than `most` nodes. Returns 0 on failure. */
static uint32_t find_node(store *self, node_key key, uint32_t most) {
    hash_index *index = &self->node_index;
    if ((key.sort != PATH_NODE && !(key.parent && key.what)) ||
        !index_reserve(index, self->node_count, self, hash_of_node))
        return 0;
    uint32_t at = hash_of_key(key), number;
    for (; (number = index->slots[at & index->mask]); at++)
        if (!memcmp(&node_at(self, number)->key, &key, sizeof key))
            return number;
    if (self->node_count >= most)
        return 0;
    if (key.sort == PATH_NODE)
        pyroctx_define_path(self->tool, key.what);
    block **last = &self->blocks[self->node_count / BLOCK_NODES];
    if (!*last && !(*last = pyroctx_append(self->tool, NODES_RECORD, sizeof **last)))
        return 0;
    uint32_t used = self->node_count % BLOCK_NODES;
    (*last)->nodes[used].key = key;
    RELEASE((*last)->used, used + 1);
    return index->slots[at & index->mask] = ++self->node_count;
}

static uint32_t python_node(store *self, uint32_t parent, location frame, uint32_t most) {
    return find_node(self, (node_key){parent, frame.function, frame.line, PYTHON_NODE}, most);
}

uint32_t store_stack(store *self, uint32_t path, bool other_thread, const location *frames,
                     size_t count, uint64_t samples) {
    uint32_t root = find_node(self, (node_key){0, path, other_thread, PATH_NODE}, MOST_NODES);
    uint32_t stack = root;
    /* Direct recursion is collapsed to one frame, or each depth would be a new stack. */
    for (size_t i = count; stack && i-- > 0;)
        if (!i || frames[i].function != frames[i - 1].function)
            stack = python_node(self, stack, frames[i], MOST_WITH_CALLERS);
    if (stack || !root)
        return stack;
    self->totals->shortened += samples;
    stack = python_node(self, root, (location){self->left_out, 0}, MOST_NODES);
    return python_node(self, stack, frames[0], MOST_NODES);
}

uint32_t store_native(store *self, uint32_t stack, uint32_t function) {
    uint32_t found = find_node(self, (node_key){stack, function, 0, NATIVE_NODE}, MOST_NODES);
    return found ? found : stack;
}

uint32_t store_waiting(store *self, uint32_t stack, uint32_t function) {
    return find_node(self, (node_key){stack, function, 0, WAITING_NODE}, MOST_NODES);
}

void store_count(store *self, uint32_t number, uint64_t samples) {
    *(number ? &node_at(self, number)->samples : &self->totals->lost) += samples;
}
