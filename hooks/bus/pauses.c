#include "pauses.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "system.h"

enum { MAX_MEMBERS = 4096, NOBODY = -1, REPLACED = -1 };

/* One process's entry. It has a cache line to itself, which is not written while no process
 * pauses. */
typedef struct {
    /* From the top bit down: a count of changes (16 bits), the attached tools (16), and the
     * listening ones (32). */
    _Alignas(64) union {
        _Atomic uint64_t state;
        _Atomic toolset listening;
    };
    _Atomic uint64_t own_call; /* the time of its last pause or resume, doubled; odd for a pause */
    _Atomic int32_t pid;       /* 0 if the entry has never been used */
    _Atomic int32_t parent;    /* the index of the parent's entry */
    /* An entry with children is not reused after its process ends, since they still read its
     * `own_call`. */
    _Atomic int32_t children;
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

/* A pause applies to a process unless there was a later resume, either in that process or in an
 * ancestor below the one that paused. The loops up the tree are bounded, because another process
 * may take over an entry while we read it. */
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

/* Recomputes an entry's state. If `attached` is null, the attached tools stay the same. A process
 * that changes an `own_call` refreshes afterwards, which raises the count of changes. So the loop
 * retries if what it read has gone stale. */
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

/* Claims the first entry that is unused, or whose process has ended. Returns null if there is
 * none. */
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

/* Makes `place` this process's entry. `parent->children` must already include this child. A
 * concurrent pause either finds the new entry, or is seen by the refresh here. */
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
    /* Try the real parent first, since a forked process leaves its own parent's pid in the
     * variable. */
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
    /* Share a pause even if there is no tool so far, since the child may start one. */
    if (self == &alone && is_paused(self))
        found_family();
    if (self != &alone)
        self->children++;
}

void pauses_forked(void) {
    /* In a new pid namespace, getppid returns 0, and we could not tell which processes are
     * alive. */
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
