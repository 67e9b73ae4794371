/* Attributes the time of backward to modules. Autograd gives the nodes that each thread creates
 * increasing numbers. We record which module was running for each run of numbers, and look up each
 * node as the engine runs it. No tensor, node or module is modified.
 *
 *   extension.c  what Python calls, with the GIL
 *   places.c     places: chains of module names, from the outermost module in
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
    const char *name; /* compared by address, so it must never be freed */
    uint32_t depth;
} place;

extern const place outside; /* the root place, outside every module */
/* Null if there is none yet. */
const place *place_find(const place *parent, const char *name);
/* Finds or creates the place. Returns `parent` if no more can be created. */
const place *place_in(const place *parent, const char *name);
/* The innermost common ancestor of two places. */
const place *place_shared(const place *one, const place *other);

/* ---- history.c. A thread writes its own, and any thread may read it. ---- */

typedef struct history history;

/* The calling thread's, or null if there is no room. */
history *history_own(void);
/* Adds a run: the nodes from the end of the last run up to, but not including, `end` were created
 * at `at`. `kept` is the number of outermost modules that the thread stayed in since the last
 * run. */
void history_add(history *own, uint64_t end, const place *at, uint32_t kept);
/* Records the path under which the thread runs a backward pass, or NO_PASS when it is in none. */
void history_set_pass(history *own, uint32_t path);
#define NO_PASS UINT32_MAX

typedef struct {
    const history *of;
    uint64_t run;
} bookmark;

/* Returns the place where a node was created. `last` is the result of the previous look-up, and is
 * updated. `kept` gets the number of outermost modules that created both that look-up's node and
 * this one in a single call. */
const place *history_find(uint64_t thread, uint64_t number, bookmark *last, uint32_t *kept);
/* The path of the backward pass that `thread` is in, or else that of any thread's pass. */
uint32_t history_pass(uint64_t thread);

/* ---- regions.c. Each function acts on the calling thread's own state. ---- */

/* Returns whether the call gets a region. With an empty name it gets none. */
bool module_enter(const void *module, const char *name);
void module_leave(void);
/* Resets the state for a new start, since the ends of earlier calls may have been missed. */
void modules_forget(void);
/* Returns the number of open module calls. `innermost` gets the innermost stored module, or
 * null. */
uint32_t modules_running(const void **innermost);
/* Where the thread's new nodes belong. */
const place *place_now(void);
/* A checkpoint starts to recompute. `called_at` is where it was called; null means the node's
 * place. */
void recompute_enter(const place *called_at);
void recompute_leave(void);
void backward_enter(void);
void backward_leave(void);
void compiling_set(bool on);
bool compiling_now(void);

/* A node that is running. It lies on the C stack, and the engine can run one inside another. */
typedef struct node_call {
    struct node_call *outer;
    const place *at, *floor; /* its regions go down to `at`; those down to `floor` stay open */
    const place *inner_floor, *was_at;
    uint32_t calls; /* the module calls that were open as it began */
    bookmark found;
    enum { NOT_RECOMPUTING, ANNOUNCED, FOR_ONE_MODULE } recomputes;
} node_call;

/* Returns false if the node belongs to no known backward pass. Do not call node_leave then. */
bool node_enter(node_call *call, uint64_t thread, uint64_t number);
/* `more` says that the thread goes on to another node without waiting. */
void node_leave(const node_call *call, bool more);
bool calls_the_engine(void);

/* ---- engine.c ---- */

/* One thread at a time. Returns what went wrong, or null. */
const char *engine_attach(const uint64_t *node, uint64_t number);
/* The number of the calling thread's next node, and the thread's id. Both are 0 until attached. */
uint64_t engine_next_number(void);
uint64_t engine_thread(void);

#endif
