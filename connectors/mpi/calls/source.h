/* What the parts of the source `mpi` share. source.c owns the state, which is process-wide. Any
 * thread may begin and end a call. */
#ifndef PYROCTX_MPI_SOURCE_H
#define PYROCTX_MPI_SOURCE_H

#include <stdatomic.h>

#include "../../elf_redirect.h"
#include "pyroctx.h"

/* Whether this thread is in a wrapped call. Calls nested in it count as part of it. */
extern __thread bool in_call;
extern _Atomic int open_sources;

static inline bool call_is_wanted(void) {
    return atomic_load_explicit(&open_sources, memory_order_relaxed) && !in_call;
}

/* Returns true. `on_device` says that the call only queues work on a GPU. */
bool call_begin(const char *name, uint64_t sent_bytes, bool on_device);
void call_end(const bool *begun);
/* Put this on the variable that holds call_begin's result. The call then ends with the variable's
 * scope, even if a C++ exception unwinds through it. */
#define ENDS_CALL __attribute__((cleanup(call_end), unused))

/* Prints only on rank 0, so that the job warns once. */
void warn(const char *text);

/* Each redirects its library, if that is loaded, and returns true the first time that it does so.
 * One thread at a time may call them. */
bool mpi_look(void);
bool torch_look(void);

#endif
