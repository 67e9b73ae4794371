/* Autograd numbers the nodes that each thread makes. We note which module was running at which
 * numbers, and look up each node as the engine runs it. No tensor, node or module is touched.
 *
 *   extension.c  what Python calls, with the GIL
 *   places.c     chains of module names
 *   history.c    for each thread, the place of each run of numbers
 *   regions.c    following a thread's calls and nodes, and opening the regions of backward
 *   engine.c     all that we assume of PyTorch's C++ */
#ifndef PYROCTX_TORCH_MODULES_PARTS_H
#define PYROCTX_TORCH_MODULES_PARTS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PEEK(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define POKE(place, value) atomic_store_explicit(&(place), value, memory_order_relaxed)

/* ---- places.c. Any thread may call. A place never changes, and is never freed. ---- */

typedef struct place {
    const struct place *parent, *next_in_table;
    const char *name; /* compared by its address, so it must last */
    uint32_t depth;
} place;

extern const place outside; /* of every module */
/* Null if there is none yet. */
const place *place_find(const place *parent, const char *name);
/* The parent itself, if no more can be made. */
const place *place_in(const place *parent, const char *name);
/* The innermost place that holds both. */
const place *place_shared(const place *one, const place *other);

/* ---- history.c. A thread writes its own, and any thread may read it. ---- */

typedef struct history history;

/* The calling thread's, or null if there is no room. */
history *history_own(void);
/* The nodes since the last run, up to but not including `end`, were made at this place. Since the
 * last run, the thread had left all but the outermost `kept` modules. */
void history_add(history *own, uint64_t end, const place *at, uint32_t kept);
/* The thread is in a backward pass under this path, or with NO_PASS in none. */
void history_set_pass(history *own, uint32_t path);
#define NO_PASS UINT32_MAX

typedef struct {
    const history *of;
    uint64_t run;
} bookmark;

/* Where a node was made. `last` is what the last look-up found, and is updated. `kept` says how
 * many of the outermost modules made both nodes in the same call. */
const place *history_find(uint64_t thread, uint64_t number, bookmark *last, uint32_t *kept);
/* The path of the pass that the maker of a node waits in, or else that of any thread's pass. */
uint32_t history_pass(uint64_t thread);

/* ---- regions.c. Each is about the calling thread. ---- */

/* Returns whether the call gets a region. With an empty name it gets none. */
bool module_enter(const void *module, const char *name);
void module_leave(void);
/* For a new start: the ends of earlier calls may have been missed. */
void modules_forget(void);
/* How many calls are open, and the innermost module that has room, or null. */
uint32_t modules_running(const void **innermost);
/* Where the thread's new nodes belong. */
const place *place_now(void);
/* A checkpoint that was called at this place, or with null at the node's, runs its part again. */
void recompute_enter(const place *called_at);
void recompute_leave(void);
void backward_enter(void);
void backward_leave(void);
void compiling_set(bool on);
bool compiling_now(void);

/* A node that is running. It lies on the C stack, and the engine can run one inside another. */
typedef struct node_call {
    struct node_call *outer;
    const place *at, *floor; /* its regions open up to `at`, and stay open up to `floor` */
    const place *inner_floor, *was_at;
    uint32_t calls; /* the module calls that were open as it began */
    bookmark found;
    enum { NOT_RECOMPUTING, ANNOUNCED, FOR_ONE_MODULE } recomputes;
} node_call;

/* Returns false, and needs no node_leave, if no pass that we know of has asked for the node. */
bool node_enter(node_call *call, uint64_t thread, uint64_t number);
/* `more` says that the thread goes on to another node without waiting. */
void node_leave(const node_call *call, bool more);
bool calls_the_engine(void);

/* ---- engine.c ---- */

/* One thread at a time. Returns what went wrong, or null. */
const char *engine_attach(const uint64_t *node, uint64_t number);
/* These give 0 until then: the number of the calling thread's next node, and its id. */
uint64_t engine_next_number(void);
uint64_t engine_thread(void);

#endif
