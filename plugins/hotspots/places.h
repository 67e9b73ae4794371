/* Records which path each thread is in. The tool owns the table. The program's threads write it as
 * their spans begin and end, and the sampler reads it with no lock.
 *
 * A task, a greenlet or a generator sends no event when it yields. So its path is stored under the
 * address of its Python frame, its carrier, and applies to any sample that has that frame on its
 * stack. */
#ifndef HOTSPOTS_PLACES_H
#define HOTSPOTS_PLACES_H

#include "common.h"

enum { CHANGES = 1 << 11, CARRIERS = 1 << 16, UNKNOWN_PATH = INT32_MAX };

/* A thread's block from pyroctx_local. A later thread may inherit it. */
typedef struct place {
    _Atomic uint64_t path; /* a whole word, since the kernel may copy a smaller one bytewise */
    _Atomic uint32_t thread_id;
    _Atomic uint64_t change_count;
    pyroctx_thread *thread;
    struct place *next;
    bool trimmed; /* used only by the sampler */
    uint32_t moving_count;
    uintptr_t moving[8]; /* frames of generators whose spans are about to move to another path */
    /* A ring of path changes. Each has the time's low 32 bits, above the new path. */
    _Atomic uint64_t changes[CHANGES];
} place;

typedef struct {
    _Atomic uintptr_t frame;
    _Atomic uint32_t path, open;
} carrier;

/* Zeroed when new. The tool's context points to one. */
typedef struct {
    place *_Atomic first;
    _Atomic uint32_t version; /* changes when a thread begins its first span */
    _Atomic bool has_carriers;
    carrier carriers[CARRIERS];
} places;

uint64_t places_begin(pyroctx_tool *tool, const pyroctx_event *event);
void places_end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data);
void places_forked(places *all);

/* Releases most of an ended thread's block. The block stays valid for a later thread. */
void place_trim(place *own);
/* The thread's path at a recent time, or UNKNOWN_PATH if the ring has overwritten it. */
uint32_t place_path_at(const place *own, uint64_t time_ns);
/* Returns a thread's path, with its tasks and generators taken into account. `nested` is the path
 * from its nested spans, and `frames` are the carriers on its stack, innermost first. */
uint32_t places_path_of(const places *all, uint32_t nested, const uintptr_t *frames, size_t count);

#endif
