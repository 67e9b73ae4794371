#include "pauses.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "system.h"

enum { MAX_MEMBERS = 4096, NOBODY = -1, REPLACED = -1 };

/* One process. It fills a cache line, which stays unwritten while nobody pauses. */
typedef struct {
    /* From the top bit down: a count of changes (16 bits), the attached tools (16), and the
     * listening ones (32). */
    _Alignas(64) union {
        _Atomic uint64_t state;
        _Atomic toolset listening;
    };
    _Atomic uint64_t own_call; /* the time of its last pause or resume, doubled; odd for a pause */
    _Atomic int32_t pid;       /* 0 while the place has never been used */
    _Atomic int32_t parent;    /* its place */
    _Atomic int32_t children;  /* they need its calls even after its death, so it keeps its place */
} member;
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "`listening` is the low half of `state`");

typedef struct {
    uint64_t founded_ns;
    member members[MAX_MEMBERS];
} family;

static family *ours;
static int ours_id;
static member alone = {.parent = NOBODY}, *self = &alone;
_Atomic toolset *_Atomic pyroctx_bus_switch = &alone.listening;

static member *parent_of(const member *child) {
    uint32_t place = (uint32_t)child->parent;
    return place < MAX_MEMBERS ? &ours->members[place] : NULL;
}

/* A pause holds for a process unless it, or an ancestor below the caller, has resumed since. The
 * loops up the tree are bounded, because a place may change hands while we read it. */
static bool is_paused(const member *each) {
    uint64_t last_resume = 0;
    for (int steps = 0; each && steps < MAX_MEMBERS; each = parent_of(each), steps++) {
        uint64_t call = each->own_call;
        if (call > last_resume && call % 2)
            return true;
        last_resume = call > last_resume ? call : last_resume;
    }
    return false;
}

static bool descends_from_self(const member *each) {
    for (int steps = 0; each && each != self && steps < MAX_MEMBERS; steps++)
        each = parent_of(each);
    return each == self;
}

/* `attached` is null to keep those tools. Whoever changes a call refreshes afterwards, so the count
 * of changes makes us start again if what we read has gone stale. */
static void refresh(member *each, const toolset *attached) {
    uint64_t old = each->state, tools;
    do
        tools = attached ? *attached : old >> 32 & ALL_TOOLS;
    while (!atomic_compare_exchange_weak(
        &each->state, &old, ((old >> 48) + 1) << 48 | tools << 32 | (is_paused(each) ? 0 : tools)));
}

void pauses_set_attached(toolset tools) {
    refresh(self, &tools);
}

void pauses_set(bool pause) {
    self->own_call = clock_kernel_ns() * 2 + pause;
    refresh(self, NULL);
    for (int place = 0; self->children && place < MAX_MEMBERS && ours->members[place].pid; place++)
        if (descends_from_self(&ours->members[place]))
            refresh(&ours->members[place], NULL);
}

/* The first place that is new, or whose process has gone. Null if there is none. */
static member *take_place(void) {
    int32_t own_pid = getpid();
    for (member *each = ours->members; each < ours->members + MAX_MEMBERS; each++) {
        int32_t pid = each->pid;
        if (pid == own_pid) /* this process before an exec, or a dead one with the same id */
            each->pid = pid = REPLACED;
        bool is_free = !each->children && (pid <= 0 || (kill(pid, 0) && errno == ESRCH));
        if (is_free && atomic_compare_exchange_strong(&each->pid, &pid, own_pid)) {
            if (pid && parent_of(each))
                parent_of(each)->children--;
            return each;
        }
    }
    return NULL;
}

/* `parent` has counted this child already. A pause that comes meanwhile either finds the new member
 * or is seen by its own refresh. */
static void move_to(member *place, member *parent, uint64_t own_call) {
    place->own_call = own_call;
    place->parent = parent ? (int32_t)(parent - ours->members) : NOBODY;
    refresh(place, &(toolset){pyroctx_bus_attached});
    self = place;
    pyroctx_bus_switch = &place->listening;
}

static void found_family(void) {
    if (!(ours = system_share_memory(sizeof *ours, &ours_id)))
        return;
    ours->founded_ns = clock_kernel_ns();
    move_to(take_place(), NULL, alone.own_call);
}

static member *member_with(pid_t pid) {
    for (int place = 0; place < MAX_MEMBERS && ours->members[place].pid; place++)
        if (ours->members[place].pid == pid)
            return &ours->members[place];
    return NULL;
}

/* The variable may have come from another host, where the id means something else. */
static void join_family(const char *text) {
    int named;
    uint64_t founded_ns;
    if (!text || sscanf(text, "%d:%" SCNu64 ":%d", &ours_id, &founded_ns, &named) != 3 ||
        !(ours = system_find_memory(ours_id, sizeof *ours, founded_ns)))
        return;
    /* A forked process leaves its parent's name in the variable. */
    member *parent = member_with(getppid()), *place = NULL;
    if (parent || (parent = member_with(named))) {
        parent->children++;
        place = take_place();
    }
    if (place)
        move_to(place, parent, alone.own_call);
}

void pauses_start(bool follows) {
    static bool started;
    if (started)
        return;
    started = true;
    if (self == &alone && follows)
        join_family(getenv(PAUSES_VARIABLE));
    if (self == &alone)
        found_family();
    char text[64] = "";
    if (self != &alone)
        snprintf(text, sizeof text, "%d:%" PRIu64 ":%d", ours_id, ours->founded_ns, getpid());
    setenv(PAUSES_VARIABLE, text, true);
}

void pauses_before_fork(void) {
    /* With no tool so far, the child may still start one. */
    if (self == &alone && is_paused(self))
        found_family();
    if (self != &alone)
        self->children++;
}

void pauses_forked(void) {
    /* In a new namespace of process ids we could not tell who is alive. */
    member *place = self != &alone && getppid() ? take_place() : NULL;
    if (place) {
        move_to(place, self, 0);
        return;
    }
    bool paused = is_paused(self);
    if (paused && pyroctx_bus_attached)
        pyroctx_warn("process %d was forked during pause(), and cannot follow its parent's "
                     "resume(). It records nothing until it calls resume() itself.",
                     getpid());
    move_to(&alone, NULL, paused);
}
