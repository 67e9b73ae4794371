/* Which path each thread is in. The program's threads write this as their spans begin and end, and
 * the sampler reads it with no lock.
 *
 * A task, a greenlet or a generator sends no event when it yields. So its path is kept under the
 * address of its Python frame, and holds whenever a sample finds that frame on a stack. */
#ifndef HOTSPOTS_PLACES_H
#define HOTSPOTS_PLACES_H

#include "common.h"

enum { CHANGES = 1 << 11, CARRIERS = 1 << 16, UNKNOWN_PATH = INT32_MAX };

/* A thread's block from pyroctx_local. A later thread may inherit it. */
typedef struct place {
    _Atomic uint64_t path; /* a whole word, as the kernel may copy less byte by byte */
    _Atomic uint32_t thread_id;
    _Atomic uint64_t change_count;
    pyroctx_thread *thread;
    struct place *next;
    bool trimmed; /* the sampler's */
    uint32_t moving_count;
    uintptr_t moving[8]; /* the generators whose spans are about to go on under another path */
    /* The last changes of path: the low half of the time, then the new path. */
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

/* Gives back most of the memory of a thread that has ended. A later one can still use it. */
void place_trim(place *own);
/* Where the thread was a moment ago, or UNKNOWN_PATH if it has marked too much since. */
uint32_t place_path_at(const place *own, uint64_t time_ns);
/* The path of a thread whose own spans say `nested`, and that runs these frames, innermost first.
 */
uint32_t places_path_of(const places *all, uint32_t nested, const uintptr_t *frames, size_t count);

#endif
