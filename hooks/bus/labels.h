/* Interned labels. Any thread may call; only the first sight of a text takes a lock.
 * A label that no longer fits in the table is counted by reference instead. */
#ifndef PYROCTX_LABELS_H
#define PYROCTX_LABELS_H

#include <string.h>

#include "threads.h"

typedef struct label {
    pyroctx_label public;
    uint64_t hash;
    _Atomic uint64_t verdict;             /* see filter.h */
    const pyroctx_label *_Atomic legible; /* the Kokkos source's: this name, demangled */
    _Atomic uint32_t references;          /* 0: lives as long as the process */
    char text[];
} label;

/* pyroctx_intern for a C string. Null stands for the empty one. */
PYROCTX_API const pyroctx_label *pyroctx_bus_label(const char *text);

/* The same for the name of a span. Programs loop, so it is most often the name that followed the
 * last few before, and one comparison finds it. Its address says nothing: C++ reuses the buffer. */
static inline const pyroctx_label *label_of_span(pyroctx_thread *thread, const char *text) {
    const pyroctx_label **guess = &thread->followers[thread->history], *name = *guess;
    if (UNLIKELY(!name || !text || strcmp(text, ((const label *)name)->text) != 0)) {
        name = pyroctx_bus_label(text);
        *guess = name->id == PYROCTX_OVERFLOW ? NULL : name;
    }
    thread->history = (uint8_t)(thread->history * 8 + name->id);
    return name;
}

static inline void label_keep(const pyroctx_label *name) {
    if (name && UNLIKELY(name->id == PYROCTX_OVERFLOW) && PEEK(((label *)name)->references))
        atomic_fetch_add(&((label *)name)->references, 1);
}

static inline void label_drop(const pyroctx_label *name) {
    if (name && UNLIKELY(name->id == PYROCTX_OVERFLOW))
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

extern pthread_mutex_t labels_lock;

#endif
