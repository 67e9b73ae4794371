/* Metadata in a tool's file. A program may declare the same key at every step, so each key
 * alternates between two records. The new value goes into the spare record, and the old record then
 * becomes padding. So the file has a complete value whenever the process is killed. */
#include <string.h>

#include "files.h"

enum { METADATA_BYTES = 4 << 20 };

typedef struct metadata {
    record head;
    uint32_t key_size, value_size;
    char text[];
} metadata;

static bool has_key(const metadata *stored, const pyroctx_label *key) {
    return stored && stored->key_size == key->size && !memcmp(stored->text, key->text, key->size);
}

/* Reserves a padding record of at least `size` bytes, header included. Returns null if the file has
 * no room for more metadata. */
static metadata *reserve(struct file *file, size_t size) {
    if (file->metadata_bytes + size > METADATA_BYTES)
        return NULL;
    file->metadata_bytes += size;
    record *after_head = file_reserve(file, RECORD_PADDING, size - sizeof(record), 8);
    return after_head ? (metadata *)(after_head - 1) : NULL;
}

static bool store(struct file *file, const pyroctx_label *key, const pyroctx_label *value) {
    uint64_t hash = 0;
    for (uint32_t i = 0; i < key->size; i++)
        hash = mix(hash + (uint8_t)key->text[i]);
    metadata **turns = file->metadata[hash % METADATA_KEYS];
    bool known = has_key(turns[0], key);
    metadata *old = known ? turns[0] : NULL, *made = known ? turns[1] : NULL;
    size_t size = sizeof *made + key->size + value->size;
    /* A value that changes gets room to grow. */
    if ((!made || made->head.size < size) && !(made = reserve(file, size + known * size / 2)))
        return false;
    made->key_size = key->size;
    made->value_size = value->size;
    memcpy(mempcpy(made->text, key->text, key->size), value->text, value->size);
    __atomic_store_n(&made->head.type, RECORD_METADATA, __ATOMIC_RELEASE);
    file_publish(file);
    if (old)
        __atomic_store_n(&old->head.type, RECORD_PADDING, __ATOMIC_RELEASE);
    turns[0] = made;
    turns[1] = old;
    return true;
}

void pyroctx_bus_file_declare(tool *owner, const pyroctx_label *key, const pyroctx_label *value) {
    struct file *file = file_lock(owner);
    if (!file)
        return;
    bool stored = store(file, key, value);
    file_unlock(file);
    if (!stored)
        pyroctx_bus_fault(FAULT_DROPPED, 1u << owner->slot);
}
