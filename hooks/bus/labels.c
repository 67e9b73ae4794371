#include "labels.h"

#include <stdlib.h>

#include "filter.h"
#include "overflow.h"
#include "paths.h"

enum {
    SLOTS = 1 << 18,
    BUCKETS = 1 << 16,
    LONG_LABEL = 4096,
    MAX_LABEL_BYTES = 16 << 20,
    FIRST_LABELS = 4096,
    OFTEN = 32,
};

/* Each use has its own quota, so that none can crowd out another. Within a quota, long labels have
 * a separate budget of bytes. */
typedef enum {
    INTERNED, /* from pyroctx_intern */
    FREQUENT, /* the first names that tools receive, and later ones that are used often */
    EXCLUDED, /* the first names that every filter excludes, to cache that verdict */
    METADATA,
    SPAN_NAMES, /* labels of this quota and the next are reference-counted */
    INSTANT_NAMES,
    NO_ROOM
} quota;

static struct {
    uint32_t most, most_bytes;
    _Atomic uint32_t count;
    uint32_t bytes[2];
} quotas[NO_ROOM] = {
    [INTERNED] = {.most = 100000, .most_bytes = 16 << 20},
    [FREQUENT] = {.most = 32768, .most_bytes = 4 << 20},
    [EXCLUDED] = {.most = 4096, .most_bytes = 4 << 20},
    [METADATA] = {.most = 1024, .most_bytes = 1 << 20},
    [SPAN_NAMES] = {.most = MAX_PATHS, .most_bytes = 16 << 20},
    [INSTANT_NAMES] = {.most = 100000, .most_bytes = 16 << 20},
};

pthread_mutex_t labels_lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic bool pyroctx_bus_labels_counted;

static label overflow = {.public = {PYROCTX_OVERFLOW, 10, "(overflow)"}};
static label *_Atomic kept[SLOTS];
static label *counted[BUCKETS]; /* the table holds one reference to each */
static label *_Atomic by_id[MAX_LABELS];
static uint32_t lowest_free_id = PYROCTX_OVERFLOW + 1;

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

static inline bool matches(const label *known, const char *text, size_t size, uint64_t hash) {
    return known->hash == hash && known->public.size == size &&
           memcmp(known->text, text, size) == 0;
}

static inline label *find_kept(const char *text, size_t size, uint64_t hash, size_t *slot) {
    for (*slot = hash % SLOTS;; *slot = (*slot + 1) % SLOTS) {
        label *found = ACQUIRE(kept[*slot]);
        if (!found || matches(found, text, size, hash))
            return found;
    }
}

/* Call the functions from here down to `admit` with the lock held. */
static label **find_counted(const char *text, size_t size, uint64_t hash) {
    label **link = &counted[hash % BUCKETS];
    while (*link && !matches(*link, text, size, hash))
        link = &(*link)->next;
    return link;
}

static bool take_room(label *name, quota from) {
    uint32_t size = name->public.size, *bytes = &quotas[from].bytes[size > LONG_LABEL];
    if (quotas[from].count == quotas[from].most || *bytes + size > quotas[from].most_bytes)
        return false;
    quotas[from].count++;
    *bytes += size;
    name->quota = from;
    return true;
}

static void return_room(const label *name, quota to) {
    quotas[to].count--;
    quotas[to].bytes[name->public.size > LONG_LABEL] -= name->public.size;
}

static void keep_for_good(label *name) {
    size_t slot;
    find_kept(name->text, name->public.size, name->hash, &slot);
    PUBLISH(name->counted, false);
    PUBLISH(kept[slot], name);
}

/* Returns a permanent or counted label, with a reference for the caller, or null. */
static label *take_known(const char *text, size_t size, uint64_t hash, bool interned) {
    size_t slot;
    label **link = find_counted(text, size, hash), *found = *link;
    if (!found)
        return find_kept(text, size, hash, &slot);
    quota before = found->quota;
    found->references++;
    found->pinned |= interned;
    found->lookups += found->lookups < OFTEN;
    if ((interned || found->lookups == OFTEN) && take_room(found, interned ? INTERNED : FREQUENT)) {
        return_room(found, before);
        *link = found->next;
        keep_for_good(found);
    }
    return found;
}

static void admit(label *made, quota wanted) {
    bool early = wanted >= SPAN_NAMES && quotas[FREQUENT].count < FIRST_LABELS;
    if (!(early && take_room(made, FREQUENT)) && !take_room(made, wanted))
        return;
    /* The quotas add up to less than MAX_LABELS. */
    while (PEEK(by_id[lowest_free_id]))
        lowest_free_id++;
    made->public.id = lowest_free_id;
    if (made->quota < SPAN_NAMES) {
        keep_for_good(made);
    } else {
        made->references++;
        made->next = counted[made->hash % BUCKETS];
        counted[made->hash % BUCKETS] = made;
    }
    PUBLISH(by_id[made->public.id], made);
}

static quota quota_for(int kind, const pyroctx_label *name) {
    if (kind == PYROCTX_METADATA)
        return METADATA;
    if ((unsigned)kind >= PYROCTX_KINDS || filter_excludes_everywhere(kind, name))
        return EXCLUDED;
    if (!(PYROCTX_BIT(kind) & PYROCTX_SPANS))
        return INSTANT_NAMES;
    return paths_have_room() ? SPAN_NAMES : NO_ROOM;
}

NOINLINE label *find_slowly(int kind, const char *text, size_t size, uint64_t hash) {
    pthread_mutex_lock(&labels_lock);
    label *found = take_known(text, size, hash, kind == ANY_KIND);
    pthread_mutex_unlock(&labels_lock);
    label *made = found ? NULL : calloc(1, sizeof *made + size + 1);
    if (!made)
        return found ? found : &overflow;
    made->public =
        (pyroctx_label){PYROCTX_OVERFLOW, (uint32_t)size, memcpy(made->text, text, size)};
    made->hash = hash;
    made->counted = true;
    made->references = 1;

    quota wanted = kind == ANY_KIND ? INTERNED : quota_for(kind, &made->public);
    if (wanted != NO_ROOM && PEEK(quotas[wanted].count) < quotas[wanted].most) {
        pthread_mutex_lock(&labels_lock);
        if (!(found = take_known(text, size, hash, kind == ANY_KIND)))
            admit(made, wanted);
        if (!found && made->counted)
            pyroctx_bus_labels_counted = true;
        pthread_mutex_unlock(&labels_lock);
    } else if (!pyroctx_bus_labels_counted) {
        pyroctx_bus_labels_counted = true;
    }
    if (found) {
        free(made);
        return found;
    }
    bool needs_id = wanted == INTERNED || wanted == SPAN_NAMES || wanted == INSTANT_NAMES;
    if (needs_id && made->public.id == PYROCTX_OVERFLOW)
        overflow_of_labels(&made->public);
    return made;
}

static inline const pyroctx_label *find(int kind, const char *text, size_t size) {
    if (UNLIKELY(size > MAX_LABEL_BYTES)) {
        overflow_of_labels(&(pyroctx_label){.size = MAX_LABEL_BYTES, .text = text});
        return &overflow.public;
    }
    size_t slot;
    uint64_t hash = hash_text(text, size);
    label *found = find_kept(text, size, hash, &slot);
    return &(LIKELY(found) ? found : find_slowly(kind, text, size, hash))->public;
}

const pyroctx_label *pyroctx_intern(const char *text, size_t size) {
    return find(ANY_KIND, text, size);
}

const pyroctx_label *pyroctx_bus_name(int kind, const char *text, size_t size) {
    return find(kind, text, size);
}

void pyroctx_release(const pyroctx_label *name) {
    label *whole = (label *)name;
    if (whole && label_is_counted(name) && atomic_fetch_sub(&whole->references, 1) == 1)
        free(whole);
}

const pyroctx_label *label_of(uint32_t id) {
    const label *found = id < MAX_LABELS ? ACQUIRE(by_id[id]) : NULL;
    return found ? &found->public : &overflow.public;
}

const pyroctx_label *pyroctx_label_of(uint32_t id) {
    return label_of(id);
}

static bool any_counted(void) {
    return quotas[SPAN_NAMES].count || quotas[INSTANT_NAMES].count;
}

void labels_pin_all(void) {
    pthread_mutex_lock(&labels_lock);
    for (size_t i = any_counted() ? 0 : BUCKETS; i < BUCKETS; i++)
        for (label *each = counted[i]; each; each = each->next)
            each->pinned = true;
    pthread_mutex_unlock(&labels_lock);
}

bool labels_give_back(void) {
    bool any = false;
    pthread_mutex_lock(&labels_lock);
    for (size_t i = any_counted() ? 0 : BUCKETS; i < BUCKETS; i++) {
        for (label **link = &counted[i], *each; (each = *link);) {
            /* This test is safe: a thread can add a reference only under the lock, or if it already
             * has one. */
            if (each->pinned || each->references > 1) {
                link = &each->next;
                continue;
            }
            *link = each->next;
            return_room(each, each->quota);
            POKE(by_id[each->public.id], NULL);
            free(each);
            any = true;
        }
    }
    lowest_free_id = any ? PYROCTX_OVERFLOW + 1 : lowest_free_id;
    pthread_mutex_unlock(&labels_lock);
    return any;
}
