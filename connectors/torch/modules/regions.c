/* A module's region stays open from one of its nodes to the next, so that a module has one call in
 * backward for each in forward, and a node costs no event. */
#include "parts.h"
#include "pyroctx.h"

enum { MOST_CALLS = 128 };
/* The sequence number of a node that accumulates a parameter's gradient. Such a node runs right
 * after the node that produced the gradient, and counts for the same module. */
#define ACCUMULATES UINT64_MAX

typedef struct {
    const place *at;    /* where new nodes belong; null until the thread's first event */
    const place *shown; /* the place whose regions are open on the bus */
    history *history;
    uint64_t noted; /* the end of the last run */
    uint32_t kept;  /* the smallest depth since then */
    uint32_t calls, passes;
    uint32_t client_path; /* the path of another thread's pass that we work for, or NO_PASS */
    bool compiling;
    node_call *node;
    bookmark last;
    const place *last_node_at;
    struct {
        const void *module;
        const place *was_at;
    } open[MOST_CALLS];
} follower;

static __thread follower own;
/* The owners of our frames on the bus. */
static const char MODULE, RECOMPUTE, CLIENT;

static follower *self(void) {
    follower *me = &own;
    if (!me->at) {
        me->at = me->shown = me->last_node_at = &outside;
        me->client_path = NO_PASS;
    }
    return me;
}

static void move(follower *me, const place *to) {
    uint64_t next = engine_next_number();
    if (next != me->noted) {
        if (me->history || (me->history = history_own()))
            history_add(me->history, next, me->at, me->kept);
        me->noted = next;
        me->kept = UINT32_MAX;
    }
    me->at = to;
}

static void open_down_to(follower *me, const place *to) {
    if (to == me->shown)
        return;
    open_down_to(me, to->parent);
    pyroctx_begin_named(PYROCTX_REGION, to->name, NULL, &MODULE, NULL);
    me->shown = to;
}

/* Closes and opens regions to match `to`. Regions deeper than `kept` are reopened even if they
 * match. */
static void show(follower *me, const place *to, uint32_t kept) {
    const place *shared = place_shared(me->shown, to);
    while (me->shown->depth > shared->depth || me->shown->depth > kept) {
        pyroctx_end(&MODULE);
        me->shown = me->shown->parent;
    }
    open_down_to(me, to);
}

/* ---- Checkpoints ---- */

/* A checkpoint reruns a part of forward for the first node that needs one of its results. That time
 * is not the node's, so its region goes where the checkpoint was called. */
static void begin_recompute(follower *me, const place *called_at, int how) {
    node_call *node = me->node;
    const place *around = place_shared(called_at, node->at);
    node->inner_floor = around->depth < node->floor->depth ? node->floor : around;
    node->recomputes = how;
    show(me, node->inner_floor, UINT32_MAX);
    move(me, node->inner_floor);
    pyroctx_begin_named(PYROCTX_REGION, "recompute", NULL, &RECOMPUTE, NULL);
}

static void end_recompute(follower *me) {
    node_call *node = me->node;
    node->recomputes = NOT_RECOMPUTING;
    pyroctx_end(&RECOMPUTE);
    show(me, node->inner_floor = node->at, UINT32_MAX);
    move(me, node->at);
}

/* Whether a node is running, and no module inside it. */
static bool is_in_node(const follower *me) {
    return me->node && me->node->calls == me->calls;
}

const place *place_now(void) {
    return self()->at;
}

void recompute_enter(const place *called_at) {
    follower *me = self();
    if (is_in_node(me) && !me->node->recomputes && !me->compiling)
        begin_recompute(me, called_at ? called_at : me->node->at, ANNOUNCED);
}

void recompute_leave(void) {
    follower *me = self();
    if (is_in_node(me) && me->node->recomputes && !me->compiling)
        end_recompute(me);
}

/* Guesses where another library's checkpoint was called. We see it only by the modules that it
 * calls, so use the innermost enclosing place from which forward has called that module. */
static const place *caller_of(const node_call *node, const char *name) {
    for (const place *around = node->at; around; around = around->parent)
        if (place_find(around, name))
            return around;
    return node->at;
}

/* ---- Module calls ---- */

bool module_enter(const void *module, const char *name) {
    follower *me = self();
    bool in_node = is_in_node(me);
    if (in_node && !me->node->recomputes)
        begin_recompute(me, caller_of(me->node, name), FOR_ONE_MODULE);
    uint32_t depth = me->calls++;
    if (depth >= MOST_CALLS)
        return true;
    me->open[depth].module = module;
    me->open[depth].was_at = me->at;
    /* A wrapper has the same name as the module that it wraps, and they share one region. */
    bool is_wrapped =
        me->at->name == name && (in_node || !depth || me->open[depth - 1].module != module);
    if (is_wrapped || !*name)
        return false;
    move(me, place_in(me->at, name));
    return true;
}

void module_leave(void) {
    follower *me = self();
    if (!me->calls || is_in_node(me)) /* the call began before we were following */
        return;
    if (--me->calls < MOST_CALLS) {
        move(me, me->open[me->calls].was_at);
        me->kept = me->at->depth < me->kept ? me->at->depth : me->kept;
    }
    if (is_in_node(me) && me->node->recomputes == FOR_ONE_MODULE)
        end_recompute(me);
}

void modules_forget(void) {
    follower *me = self();
    if (!me->node) {
        move(me, &outside);
        me->calls = me->passes = me->compiling = 0;
    }
}

uint32_t modules_running(const void **innermost) {
    const follower *me = self();
    uint32_t known = me->calls < MOST_CALLS ? me->calls : MOST_CALLS;
    *innermost = known ? me->open[known - 1].module : NULL;
    return me->calls;
}

void compiling_set(bool on) {
    self()->compiling = on;
}

bool compiling_now(void) {
    return own.compiling;
}

/* ---- Backward passes ---- */

static const place *floor_of(const node_call *outer) {
    return outer ? outer->inner_floor : &outside;
}

void backward_enter(void) {
    follower *me = self();
    recompute_leave(); /* a reentrant checkpoint goes on to its own pass */
    move(me, me->at);
    if (!me->node && !me->passes++ && (me->history || (me->history = history_own())))
        history_set_pass(me->history, pyroctx_current_path());
}

void backward_leave(void) {
    follower *me = self();
    show(me, floor_of(me->node), UINT32_MAX);
    if (!me->node && me->passes && !--me->passes && me->history)
        history_set_pass(me->history, NO_PASS);
}

bool calls_the_engine(void) {
    return own.passes;
}

/* A device's nodes run on an engine thread while the caller of backward waits. This puts the engine
 * thread's regions under the caller's path. */
static void work_for(follower *me, uint32_t path) {
    if (path == me->client_path)
        return;
    show(me, &outside, 0);
    if (me->client_path != NO_PASS)
        pyroctx_end(&CLIENT);
    if (path != NO_PASS)
        pyroctx_begin_in(path, &CLIENT);
    me->client_path = path;
}

bool node_enter(node_call *call, uint64_t thread, uint64_t number) {
    follower *me = self();
    if (me->compiling)
        return false;
    if (!me->passes && !me->node && (number != ACCUMULATES || me->client_path == NO_PASS))
        work_for(me, history_pass(thread));
    if (!me->passes && me->client_path == NO_PASS)
        return false;
    uint32_t kept = UINT32_MAX;
    const place *floor = floor_of(me->node), *at = me->last_node_at;
    if (number != ACCUMULATES) {
        if (me->history) /* this thread may have just created the node, while recomputing */
            move(me, me->at);
        at = history_find(thread, number, &me->last, &kept);
    }
    if (place_shared(at, floor) != floor)
        at = floor;
    *call = (node_call){me->node, at, floor, at, me->at, me->calls, me->last, NOT_RECOMPUTING};
    show(me, at, kept > floor->depth ? kept : floor->depth);
    /* Nodes that this node creates, which a second backward runs, belong to the same place. */
    move(me, at);
    me->node = call;
    return true;
}

void node_leave(const node_call *call, bool more) {
    follower *me = self();
    if (call->recomputes) /* the recomputation raised an exception */
        pyroctx_end(&RECOMPUTE);
    me->node = call->outer;
    me->last = call->found;
    me->last_node_at = more ? call->at : &outside;
    move(me, call->was_at);
    if (more)
        return;
    show(me, call->floor, UINT32_MAX);
    if (!me->node)
        work_for(me, NO_PASS);
}
