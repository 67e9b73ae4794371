#include "tools.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "allocations.h"
#include "detach.h"
#include "files.h"
#include "filter.h"
#include "floating.h"
#include "heartbeat.h"
#include "instants.h"
#include "nesting.h"
#include "overflow.h"
#include "parents.h"
#include "paths.h"
#include "pauses.h"
#include "repair.h"

static table no_tools;
table *_Atomic current_table = &no_tools;
_Atomic toolset pyroctx_bus_attached;
_Atomic uint32_t pyroctx_bus_kinds_heard;
_Atomic bool pyroctx_bus_hosted;

/* Guards the choice of tools. It is never held while a tool runs, or while waiting for a thread. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tool *loaded[MAX_TOOLS];
/* One spare table for each loaded tool, so that detaching the tool cannot run out of memory. */
static table *spares[MAX_TOOLS];
static table *retired;
/* Whether the last pause or resume event that the tools received was a pause. An ancestor's pause
 * sends them no event. */
static bool told_of_pause;
/* Version 1 of the header promised that a label lives as long as the process. */
static bool labels_promised;

static uint64_t no_begin(pyroctx_tool *public, const pyroctx_event *event) {
    (void)public, (void)event;
    return 0;
}

static void no_end(pyroctx_tool *public, const pyroctx_event *event, uint64_t data) {
    (void)public, (void)event, (void)data;
}

static void no_mark(pyroctx_tool *public, const pyroctx_event *event) {
    (void)public, (void)event;
}

void tool_silence(tool *gone) {
    __atomic_store_n(&gone->public.begin, no_begin, __ATOMIC_RELAXED);
    __atomic_store_n(&gone->public.end, no_end, __ATOMIC_RELAXED);
    __atomic_store_n(&gone->public.mark, no_mark, __ATOMIC_RELAXED);
}

const char *pyroctx_setting(const pyroctx_tool *public, const char *key) {
    for (char **pair = ((const tool *)public)->settings; *pair; pair += 2)
        if (strcmp(pair[0], key) == 0)
            return pair[1];
    return NULL;
}

static tool *create(const char *const *settings) {
    size_t count = 0, bytes = 0;
    while (settings[count])
        bytes += strlen(settings[count++]) + 1;
    tool *made = calloc(1, sizeof *made + (count + 1) * sizeof(char *) + bytes);
    if (!made)
        return NULL;
    made->settings = (char **)(made + 1);
    char *text = (char *)(made->settings + count + 1);
    for (size_t i = 0; i < count; i++)
        text = stpcpy(made->settings[i] = text, settings[i]) + 1;
    pthread_mutex_lock(&lock);
    pauses_start(pyroctx_setting(&made->public, "pyroctx.follows"));
    while (made->slot < MAX_TOOLS && loaded[made->slot])
        made->slot++;
    bool fits = made->slot < MAX_TOOLS &&
                (spares[made->slot] || (spares[made->slot] = malloc(sizeof(table))));
    if (fits)
        loaded[made->slot] = made;
    pthread_mutex_unlock(&lock);
    if (fits)
        return made;
    free(made);
    return NULL;
}

/* A tool that asks for every kind must not receive a kind that is newer than its header. */
static uint32_t kinds_known_to(uint32_t abi) {
    static const int last_kind[PYROCTX_ABI + 1] = {
        [1] = PYROCTX_RESUME, [2] = PYROCTX_COUNT, [PYROCTX_ABI] = PYROCTX_KINDS - 1};
    return (uint32_t)(((uint64_t)2 << last_kind[abi]) - 1);
}

tool *pyroctx_bus_load(const char *library, tool_opener *open, const char *const *settings,
                       char *error, size_t error_size) {
    if (!open) {
        void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
        if (!handle || !(open = (tool_opener *)dlsym(handle, "pyroctx_tool_open"))) {
            snprintf(error, error_size, "%s", dlerror());
            return NULL;
        }
    }
    detach_catch_up();
    tool *made = create(settings);
    if (!made) {
        snprintf(error, error_size, "at most %d tools can run at once", MAX_TOOLS);
        return NULL;
    }
    pyroctx_tool *public = &made->public;
    if (filter_create(made, error, error_size)) {
        const char *refusal = open(public);
        refusal = refusal ? refusal : file_refusal(made);
        if (refusal) {
            snprintf(error, error_size, "%s", refusal);
        } else if (!public->abi || public->abi > PYROCTX_ABI) {
            snprintf(error, error_size, "it was built for version %u of pyroctx.h, not 1 to %d",
                     public->abi, PYROCTX_ABI);
        } else {
            public->begin = public->begin ? public->begin : no_begin;
            public->end = public->end ? public->end : no_end;
            public->kinds &= kinds_known_to(public->abi) & (public->mark ? ~0u : PYROCTX_SPANS);
            return made;
        }
    }
    pyroctx_bus_unload(made);
    return NULL;
}

/* Frees labels and paths once no tool is loaded. Call it with the lock held, so that no tool loads
 * meanwhile. If there are only a few paths, they are kept: freeing them gains little, and a region
 * that stays open from one session to the next then keeps its path. */
static void give_back_names(void) {
    enum { FEW_PATHS = 4096 };
    for (int slot = 0; slot < MAX_TOOLS; slot++)
        if (loaded[slot])
            return;
    if (labels_promised)
        labels_pin_all();
    labels_promised = false;
    if (labels_give_back() || pyroctx_bus_path_count() > FEW_PATHS) {
        paths_give_back();
        stacks_lose_paths();
    }
}

void tool_free(tool *gone) {
    if (gone->release)
        gone->release(gone);
    pthread_mutex_lock(&lock);
    loaded[gone->slot] = NULL;
    labels_promised |= gone->public.abi == 1;
    give_back_names();
    pthread_mutex_unlock(&lock);
    file_free(gone->file);
    filter_free(gone->filter);
    free(gone);
}

/* Call this and the next two functions with the lock held. */
static void set_attached(toolset tools) {
    pyroctx_bus_attached = tools;
    pauses_set_attached(tools);
}

static void swap_table(table *next) {
    table *old = current_table;
    pyroctx_bus_epoch = next->epoch = old->epoch + 1;
    PUBLISH(current_table, next);
    uint32_t kinds = 0;
    for (int kind = 0; kind < PYROCTX_KINDS; kind++)
        kinds |= next->hears[kind] ? PYROCTX_BIT(kind) : 0;
    pyroctx_bus_kinds_heard = kinds;
    if (old != &no_tools) {
        old->retired = retired;
        retired = old;
    }
}

static table *copy_table(void) {
    table *copy = malloc(sizeof *copy);
    return copy ? memcpy(copy, current_table, sizeof *copy) : NULL;
}

static void add_calls(table *next, int kind, tool *const *tools, int count, const uint8_t *order) {
    calling_order *calls = &next->order[kind], before = *calls;
    int ends = 0;
    for (int i = 0; i < count; i++) {
        const tool *first = tools[order ? order[2 * kind * count + i] : i];
        const tool *last = tools[order ? order[(2 * kind + 1) * count + i] : count - 1 - i];
        if (first->public.kinds & PYROCTX_BIT(kind)) {
            calls->first[calls->count++] = (uint8_t)first->slot;
            next->hears[kind] |= 1u << first->slot;
        }
        if (last->public.kinds & PYROCTX_BIT(kind))
            calls->last[ends++] = (uint8_t)last->slot;
    }
    memcpy(calls->last + ends, before.last, before.count);
}

static void add_tool(table *next, tool *added) {
    toolset bit = 1u << added->slot;
    uint32_t flags = added->public.flags;
    added->last_id_before = parents_last_id();
    next->tools[added->slot] = added;
    next->present |= bit;
    next->filtered |= added->filter ? bit : 0;
    next->untimed |= flags & PYROCTX_UNTIMED_SPANS ? bit : 0;
    next->needing_ids |= flags & PYROCTX_NEEDS_IDS ? bit : 0;
    next->all_device_work |= flags & PYROCTX_ALL_DEVICE_WORK ? bit : 0;
    next->every_pause |= flags & PYROCTX_EVERY_PAUSE ? bit : 0;
}

bool pyroctx_bus_attach(tool *const *tools, int count, const uint8_t *order) {
    for (int i = 0; i < count; i++)
        file_start(tools[i]);
    pthread_mutex_lock(&lock);
    table *next = copy_table();
    if (next) {
        toolset before = next->present;
        if (!before)
            pyroctx_bus_generation++;
        for (int i = 0; i < count; i++)
            add_tool(next, tools[i]);
        for (int kind = 0; kind < PYROCTX_KINDS; kind++)
            add_calls(next, kind, tools, count, order);
        paths_make_room();
        swap_table(next);
        set_attached(pyroctx_bus_attached | (next->present & ~before));
        overflow_forget();
    }
    pthread_mutex_unlock(&lock);
    return next;
}

static uint8_t remove_slots(uint8_t *slots, uint8_t count, toolset gone) {
    uint8_t kept = 0;
    for (int i = 0; i < count; i++)
        if (!(gone >> slots[i] & 1))
            slots[kept++] = slots[i];
    return kept;
}

void tools_stop_listening(toolset gone) {
    pthread_mutex_lock(&lock);
    set_attached(pyroctx_bus_attached & ~gone);
    pthread_mutex_unlock(&lock);
}

table *tools_remove(toolset gone) {
    pthread_mutex_lock(&lock);
    table *next = spares[__builtin_ctz(gone)], *unused;
    spares[__builtin_ctz(gone)] = NULL;
    *next = *current_table;
    for (int kind = 0; kind < PYROCTX_KINDS; kind++) {
        calling_order *calls = &next->order[kind];
        remove_slots(calls->first, calls->count, gone);
        calls->count = remove_slots(calls->last, calls->count, gone);
        next->hears[kind] &= ~gone;
    }
    next->present &= ~gone;
    next->filtered &= ~gone;
    next->untimed &= ~gone;
    next->needing_ids &= ~gone;
    next->all_device_work &= ~gone;
    next->every_pause &= ~gone;
    swap_table(next);
    unused = retired;
    retired = NULL;
    pthread_mutex_unlock(&lock);
    return unused;
}

void tables_retire(table *unused, bool nobody_inside) {
    pthread_mutex_lock(&lock);
    for (table *next; unused; unused = next) {
        next = unused->retired;
        if (nobody_inside) {
            free(unused);
        } else {
            unused->retired = retired;
            retired = unused;
        }
    }
    pthread_mutex_unlock(&lock);
}

static void set_paused(bool pause) {
    pthread_mutex_lock(&lock);
    bool changed = told_of_pause != pause;
    told_of_pause = pause;
    pauses_set(pause);
    pthread_mutex_unlock(&lock);
    pyroctx_thread *thread = thread_self();
    pyroctx_event event = {.kind = pause ? PYROCTX_PAUSE : PYROCTX_RESUME, .id = !changed};
    pyroctx_bus_instant(thread, thread_stack(thread), &event);
}

void pyroctx_pause(void) {
    set_paused(true);
}

void pyroctx_resume(void) {
    set_paused(false);
}

void pyroctx_bus_fault(fault what, toolset tools) {
    pthread_mutex_lock(&lock);
    for (int slot = 0; slot < MAX_TOOLS; slot++)
        if ((tools >> slot & 1) && loaded[slot])
            file_count(loaded[slot]->file, what, ++loaded[slot]->faults[what]);
    pthread_mutex_unlock(&lock);
}

void tools_note(unsigned cause, const char *text) {
    pthread_mutex_lock(&lock);
    for (toolset rest = pyroctx_bus_attached; rest; rest &= rest - 1) {
        tool *running = loaded[__builtin_ctz(rest)];
        if (!(running->noted & cause))
            pyroctx_note(&running->public, text);
        running->noted |= cause;
    }
    pthread_mutex_unlock(&lock);
}

void *pyroctx_local(pyroctx_tool *public, pyroctx_thread *thread, size_t size) {
    void **local = &thread->tools[((tool *)public)->slot].local;
    if (UNLIKELY(!*local)) {
        size = (size + 127) / 128 * 128;
        if ((*local = aligned_alloc(128, size)))
            memset(*local, 0, size);
    }
    return *local;
}

/* These are in locking order. */
static pthread_mutex_t *const fork_locks[] = {&lock,        &files_lock,   &paths_lock,
                                              &labels_lock, &threads_lock, &heartbeat_lock};
enum { FORK_LOCKS = sizeof fork_locks / sizeof *fork_locks };

static void before_fork(void) {
    for (int i = 0; i < FORK_LOCKS; i++)
        pthread_mutex_lock(fork_locks[i]);
    pauses_before_fork();
}

static void after_fork(void) {
    for (int i = FORK_LOCKS; i-- > 0;)
        pthread_mutex_unlock(fork_locks[i]);
}

static void in_child(void) {
    pauses_forked();
    heartbeat_forked();
    after_fork();
    stacks_lose_paths(); /* the child's regions do not nest under the parent's */
    pyroctx_bus_generation++;
    overflow_forget();
    detach_forked();
    threads_forked();
    floating_forked();
    ranges_forgotten();
    allocations_forked();
    for (int slot = 0; slot < MAX_TOOLS; slot++) {
        tool *inherited = loaded[slot];
        if (!inherited)
            continue;
        memset(inherited->faults, 0, sizeof inherited->faults);
        inherited->noted = 0;
        file_forked(inherited->file);
        filter_forked(inherited->filter);
        if (inherited->public.forked && (pyroctx_bus_attached >> slot & 1))
            inherited->public.forked(&inherited->public);
    }
}

__attribute__((constructor(101))) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork, in_child);
}
