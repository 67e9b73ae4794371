/* Labels: one copy of each name, with a small id. Any thread may call these functions.
 *
 * A label has one of three lifetimes:
 * - Permanent: the first few thousand names, frequent names, and names from pyroctx_intern. Finding
 *   one takes no lock.
 * - Counted: other names that a tool receives. They are reference-counted, and freed when the last
 *   tool is unloaded.
 * - Overflow: names that no tool receives, or that do not fit. They are reference-counted too, but
 *   have the id PYROCTX_OVERFLOW and are in no table. */
#ifndef PYROCTX_LABELS_H
#define PYROCTX_LABELS_H

#include <string.h>

#include "threads.h"

typedef struct label {
    pyroctx_label public;
    uint64_t hash;
    _Atomic uint64_t verdict; /* see filter.h */
    _Atomic bool counted;     /* false once it is permanent */
    bool pinned;              /* counted, but never freed */
    uint8_t quota, lookups;
    _Atomic uint32_t references;
    struct label *next; /* the next counted label in its bucket */
    char text[];
} label;

enum { ANY_KIND = -1 };

/* Returns the label for the name of an event of this kind. With ANY_KIND it acts as pyroctx_intern.
 * Pass the label to label_drop afterwards. */
PYROCTX_API const pyroctx_label *pyroctx_bus_name(int kind, const char *text, size_t size);

/* The same for a C string. Null stands for the empty string. */
static inline const pyroctx_label *label_named(int kind, const char *text) {
    return pyroctx_bus_name(kind, text ? text : "", text ? strlen(text) : 0);
}

/* An internal copy of pyroctx_label_of, because the compiler does not inline an exported
 * function. */
const pyroctx_label *label_of(uint32_t id);

static inline bool label_is_counted(const pyroctx_label *name) {
    return UNLIKELY(PEEK(((label *)name)->counted));
}

/* Like label_named, but faster for a span's name. Programs loop, so it predicts the name from the
 * last few names, and confirms that with one comparison. The text's address cannot serve as a key,
 * because C++ reuses string buffers. */
static inline const pyroctx_label *label_of_span(pyroctx_thread *thread, int kind,
                                                 const char *text) {
    const pyroctx_label **guess = &thread->followers[thread->history], *name = *guess;
    if (UNLIKELY(!name || !text || strcmp(text, ((const label *)name)->text) != 0)) {
        name = label_named(kind, text);
        *guess = label_is_counted(name) ? NULL : name;
    }
    thread->history = (uint8_t)(thread->history * 8 + name->id);
    return name;
}

static inline void label_keep(const pyroctx_label *name) {
    if (name && label_is_counted(name))
        atomic_fetch_add(&((label *)name)->references, 1);
}

static inline void label_drop(const pyroctx_label *name) {
    if (name && label_is_counted(name))
        pyroctx_release(name);
}

/* Set before the first counted label is returned, and never cleared. Most programs have no counted
 * label. */
extern PYROCTX_API _Atomic bool pyroctx_bus_labels_counted;

/* Takes a reference to each label of an event, for a copy that outlives the call. */
static inline void event_keep(const pyroctx_event *event) {
    if (UNLIKELY(PEEK(pyroctx_bus_labels_counted))) {
        label_keep(event->name);
        label_keep(event->space);
        label_keep(event->src_name);
        label_keep(event->src_space);
    }
}

static inline void event_drop(const pyroctx_event *event) {
    if (UNLIKELY(PEEK(pyroctx_bus_labels_counted))) {
        label_drop(event->name);
        label_drop(event->space);
        label_drop(event->src_name);
        label_drop(event->src_space);
    }
}

/* Call these two only while no tool is loaded. labels_pin_all protects every existing label from
 * being freed. labels_give_back frees the labels that only the table refers to, and returns whether
 * there were any. */
void labels_pin_all(void);
bool labels_give_back(void);

extern pthread_mutex_t labels_lock;

#endif
