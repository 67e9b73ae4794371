/* Reads CPython's threads and their stacks. The sampler uses CPython's internals only here.
 * The sampler owns the reader. The headings below say which thread may call what.
 *
 * The threads are not stopped, and the GIL is not taken. So memory that they may free is read
 * through process_vm_readv, which returns an error where a plain read would crash, and every value
 * is checked. If the program has no Python, or a version other than the one that this was built
 * for, no Python threads are found. */
#ifndef HOTSPOTS_CPYTHON_H
#define HOTSPOTS_CPYTHON_H

#include "store.h"

/* Call before the others. Returns null, or why this process's Python cannot be read. */
const char *cpython_find(void);
/* An address in the interpreter's own machine code, or null. */
const void *cpython_address(void);

/* ---- On the program's own threads ---- */

/* Returns the carrier of the overlapping span that begins now, or 0 if it has none. The carrier is
 * the frame that is on the stack whenever the span runs: the frame of its generator, of its task's
 * coroutine, or of its greenlet's first function. */
uintptr_t cpython_carrier(bool in_task, bool *is_generator);

/* From 3.12, os.fork warns if the process has another thread when the system call has returned.
 * Call this right after a fork. If it returns true, Python calls `then` once that check is over. */
bool cpython_after_fork_check(void (*then)(void));
void cpython_forked(void);

/* ---- On the sampler's thread ---- */

typedef struct cpython_reader cpython_reader;

/* Zeroed for a thread that Python does not know. */
typedef struct {
    uintptr_t state;
    uint64_t id;
    uintptr_t frame_pointer, window; /* the stack's addresses at the last read */
    size_t window_size;
} cpython_thread;

enum { MOST_FRAMES = 256 };

typedef struct {
    size_t count, carrier_count;
    location frames[MOST_FRAMES + 1];    /* innermost first */
    uintptr_t carriers[MOST_FRAMES + 1]; /* the frames that can be carriers, innermost first */
} cpython_stack;

/* Null if there is no Python to read. If the kernel forbids reading, `error` gets the errno. */
cpython_reader *cpython_open(store *store, int *error);
void cpython_close(cpython_reader *self);

/* Whether Python may have made a thread since the last call. */
bool cpython_has_new_thread(cpython_reader *self);
/* Visits the newest first. A thread that has not started yet may show its creator's id. */
void cpython_each_thread(void (*visit)(void *context, uint32_t thread_id, cpython_thread found),
                         void *context);

/* False if the read was torn. `*word_then` is set to what `*word` held at the same moment. */
bool cpython_read(cpython_reader *self, cpython_thread *thread, uint64_t now, const void *word,
                  uint64_t *word_then, cpython_stack *into);

#endif
