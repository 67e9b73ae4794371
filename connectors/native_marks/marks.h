/* Forwards native code's NVTX and rocTX marks to the bus.
 *
 * Any thread may call, at any time: before the tools start, after they finish, and after a fork.
 * The state is process-wide and the library is never unloaded. Nothing here runs Python or takes
 * the GIL. */
#ifndef PYROCTX_NATIVE_MARKS_H
#define PYROCTX_NATIVE_MARKS_H

#include <stdatomic.h>
#include <wchar.h>

#include "pyroctx.h"

/* ---- listening.c ---- */

/* NVTX or rocTX. */
typedef struct {
    const char *variable;  /* names the folder to make at the first mark; see __init__.py */
    _Atomic int listeners; /* the instrumenters that are running */
    _Atomic bool started;  /* the first mark has come */
    _Atomic bool on_bus;   /* pushes and pops reach the bus, even while nobody listens */
} interface;

extern interface nvtx, roctx;

/* Whether marks go to the tools. In a program with no Python, the first call starts the tools. */
bool is_heard(interface *api);
/* `name` may be null. An owner's pop closes only that owner's push. */
void send_push(interface *api, const void *owner, const char *name);
void send_unheard_push(interface *api, const void *owner);
void send_pop(interface *api, const void *owner);
uint64_t send_start(interface *api, const char *name); /* the bus's id, or 0 */
void send_mark(interface *api, const char *name);
/* Prints the text, unless a process of this run has already printed a note with this key. */
void note_once(const interface *api, const char *key, const char *text);

/* ---- names.c. The functions that allocate return null when memory runs out ---- */

/* A copy of the name without the numbers and addresses that differ from call to call, for the
 * caller to free. Null if it has none. */
char *name_without_details(const char *name);
char *name_from_wide(const wchar_t *wide); /* in UTF-8, for the caller to free */
/* Returns the interned copy of this text, which is never freed. */
const char *name_kept(const char *text);

#endif
