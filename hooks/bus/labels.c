#include "labels.h"

#include <stdlib.h>
#include <string.h>

enum {
    SLOTS = 1 << 18,
    LONG_LABEL = 4096,
    MAX_LABEL_BYTES = 16 << 20,
    /* Long labels have a budget of their own, so that they cannot crowd out the others. */
    BUDGET_BYTES = 16 << 20,
};

pthread_mutex_t labels_lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic bool pyroctx_bus_labels_counted;

static label overflow = {.public = {PYROCTX_OVERFLOW, 10, "(overflow)"}};
static label *_Atomic slots[SLOTS];
static label *by_id[MAX_LABELS];
static _Atomic uint32_t count = PYROCTX_OVERFLOW + 1;
static size_t spent[2];

static uint64_t hash_text(const char *text, size_t size) {
    uint64_t hash = size, word = 0;
    if (size < sizeof word) {
        for (size_t i = 0; i < size; i++)
            word = word << 8 | (unsigned char)text[i];
    } else {
        for (size_t i = 0; i + sizeof word < size; i += sizeof word) {
            memcpy(&word, text + i, sizeof word);
            hash = mix(hash ^ word);
        }
        memcpy(&word, text + size - sizeof word, sizeof word);
    }
    return mix(mix(hash) ^ word);
}

static label *find(const char *text, size_t size, uint64_t hash, size_t *slot) {
    for (*slot = hash % SLOTS;; *slot = (*slot + 1) % SLOTS) {
        label *found = ACQUIRE(slots[*slot]);
        if (!found || (found->hash == hash && found->public.size == size &&
                       memcmp(found->text, text, size) == 0))
            return found;
    }
}

__attribute__((noinline)) static label *add(const char *text, size_t size, uint64_t hash) {
    label *made = calloc(1, sizeof *made + size + 1);
    if (!made)
        return &overflow;
    made->public =
        (pyroctx_label){PYROCTX_OVERFLOW, (uint32_t)size, memcpy(made->text, text, size)};
    made->hash = hash;
    made->references = 1;
    if (PEEK(count) == MAX_LABELS) {
        POKE(pyroctx_bus_labels_counted, true);
        return made;
    }

    size_t slot, *budget = &spent[size > LONG_LABEL];
    pthread_mutex_lock(&labels_lock);
    label *rival = find(text, size, hash, &slot);
    if (rival) {
        free(made);
        made = rival;
    } else if (count < MAX_LABELS && *budget + size <= BUDGET_BYTES) {
        *budget += size;
        made->references = 0;
        made->public.id = count;
        by_id[count] = made;
        count++;
        PUBLISH(slots[slot], made);
    } else {
        POKE(pyroctx_bus_labels_counted, true);
    }
    pthread_mutex_unlock(&labels_lock);
    return made;
}

const pyroctx_label *pyroctx_intern(const char *text, size_t size) {
    if (UNLIKELY(size > MAX_LABEL_BYTES))
        return &overflow.public;
    size_t slot;
    uint64_t hash = hash_text(text, size);
    label *found = find(text, size, hash, &slot);
    return &(LIKELY(found) ? found : add(text, size, hash))->public;
}

const pyroctx_label *pyroctx_bus_label(const char *text) {
    return text ? pyroctx_intern(text, strlen(text)) : pyroctx_intern("", 0);
}

void pyroctx_release(const pyroctx_label *name) {
    label *whole = (label *)name;
    if (whole && PEEK(whole->references) && atomic_fetch_sub(&whole->references, 1) == 1)
        free(whole);
}

const pyroctx_label *pyroctx_label_of(uint32_t id) {
    return id > PYROCTX_OVERFLOW && id < ACQUIRE(count) ? &by_id[id]->public : &overflow.public;
}
