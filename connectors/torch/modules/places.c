#include <stdlib.h>

#include "parts.h"

enum { BUCKET_BITS = 13, MOST_PLACES = 1 << 20 };

const place outside;
static const place *_Atomic table[1 << BUCKET_BITS];
static _Atomic uint32_t count;

static const place *_Atomic *bucket_of(const place *parent, const char *name) {
    uint64_t key = (uintptr_t)parent * 31 + (uintptr_t)name;
    return &table[key * 0x9e3779b97f4a7c15u >> (64 - BUCKET_BITS)];
}

static const place *find_from(const place *each, const place *parent, const char *name) {
    while (each && (each->parent != parent || each->name != name))
        each = each->next_in_table;
    return each;
}

const place *place_find(const place *parent, const char *name) {
    return find_from(*bucket_of(parent, name), parent, name);
}

const place *place_in(const place *parent, const char *name) {
    const place *_Atomic *bucket = bucket_of(parent, name);
    const place *first = *bucket, *found = find_from(first, parent, name);
    if (found)
        return found;
    place *made = PEEK(count) < MOST_PLACES ? malloc(sizeof *made) : NULL;
    if (!made)
        return parent;
    *made = (place){parent, first, name, parent->depth + 1};
    while (!atomic_compare_exchange_strong(bucket, &made->next_in_table, made)) {
        if ((found = find_from(made->next_in_table, parent, name))) {
            free(made);
            return found;
        }
    }
    count++;
    return made;
}

const place *place_shared(const place *one, const place *other) {
    while (one != other) {
        if (one->depth > other->depth)
            one = one->parent;
        else
            other = other->parent;
    }
    return one;
}
