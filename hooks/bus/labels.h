/* Labels: one copy of each name, with a small number. Any thread may call.
 *
 * A label has one of three lives. The first few thousand, those that are used often, and those from
 * pyroctx_intern are kept for good, and finding them takes no lock. Other names that a tool hears
 * are counted by reference, and given back when the last tool is unloaded. A name that no tool
 * hears, or that does not fit, is counted too, has the id PYROCTX_OVERFLOW, and is in no table. */
#ifndef PYROCTX_LABELS_H
#define PYROCTX_LABELS_H

#include <string.h>

#include "threads.h"

typedef struct label {
    pyroctx_label public;
    uint64_t hash;
    _Atomic uint64_t verdict; /* see filter.h */
    _Atomic bool counted;     /* false once it is kept for good */
    bool pinned;              /* counted, but never given back */
    uint8_t quota, lookups;
    _Atomic uint32_t references;
    struct label *next; /* among the counted ones of its bucket */
    char text[];
} label;

enum { ANY_KIND = -1 };

/* The label for the name of an event of this kind; with ANY_KIND, as from pyroctx_intern.
 * Give it to label_drop afterwards. */
PYROCTX_API const pyroctx_label *pyroctx_bus_name(int kind, const char *text, size_t size);

/* The same for a C string. Null stands for the empty one. */
static inline const pyroctx_label *label_named(int kind, const char *text) {
    return pyroctx_bus_name(kind, text ? text : "", text ? strlen(text) : 0);
}

/* As pyroctx_label_of. The compiler does not inline an exported function. */
const pyroctx_label *label_of(uint32_t id);

static inline bool label_is_counted(const pyroctx_label *name) {
    return UNLIKELY(PEEK(((label *)name)->counted));
}

/* The same for the name of a span. Programs loop, so it is most often the name that followed the
 * last few before, and one comparison finds it. Its address says nothing: C++ reuses the buffer. */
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

/* Set for good before the first counted label is handed out. Most programs never have one. */
extern PYROCTX_API _Atomic bool pyroctx_bus_labels_counted;

/* For a copy of an event that outlives the call. */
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

/* Call these two only while no tool is loaded. The first keeps every label that there is now.
 * The second frees those that nobody holds, and returns whether there were any. */
void labels_pin_all(void);
bool labels_give_back(void);

extern pthread_mutex_t labels_lock;

#endif
