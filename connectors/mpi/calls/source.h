/* What the parts of the source `mpi` share. Any thread may open and close a call. */
#ifndef PYROCTX_MPI_SOURCE_H
#define PYROCTX_MPI_SOURCE_H

#include <stdatomic.h>

#include "../../elf_redirect.h"
#include "pyroctx.h"

/* Whether this thread is in a call. What a library calls on the way is a part of that call. */
extern __thread bool in_call;
extern _Atomic int open_sources;

static inline bool call_is_wanted(void) {
    return atomic_load_explicit(&open_sources, memory_order_relaxed) && !in_call;
}

/* Returns true. `on_device` says that the call only queues work on a GPU. */
bool call_begin(const char *name, uint64_t sent_bytes, bool on_device);
void call_end(const bool *begun);
/* For the result of call_begin: the call ends with the variable, even if C++ throws through us. */
#define ENDS_CALL __attribute__((cleanup(call_end), unused))

/* One warning for the whole job. */
void warn(const char *text);

/* Each redirects its library if that is loaded, and returns whether it found one for the first
 * time. One thread calls them at a time. */
bool mpi_look(void);
bool torch_look(void);

#endif
