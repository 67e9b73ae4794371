#include "tools.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "allocations.h"
#include "files.h"
#include "filter.h"
#include "floating.h"
#include "instants.h"
#include "nesting.h"
#include "paths.h"

static table no_tools;
table *_Atomic current_table = &no_tools;
_Atomic toolset pyroctx_bus_listening, pyroctx_bus_attached;
_Atomic bool pyroctx_bus_hosted;

/* Guards the choice of tools, and is never held while a tool runs or a thread is waited for. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t detach_lock = PTHREAD_MUTEX_INITIALIZER;
static tool *loaded[MAX_TOOLS];
static table *retired;
static bool paused;

static uint64_t no_begin(pyroctx_tool *public, const pyroctx_event *event) {
    (void)public, (void)event;
    return 0;
}

static void no_end(pyroctx_tool *public, const pyroctx_event *event, uint64_t data) {
    (void)public, (void)event, (void)data;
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
    while (made->slot < MAX_TOOLS && loaded[made->slot])
        made->slot++;
    bool fits = made->slot < MAX_TOOLS;
    if (fits)
        loaded[made->slot] = made;
    pthread_mutex_unlock(&lock);
    if (fits)
        return made;
    free(made);
    return NULL;
}

/* A tool that asks for every kind must get none that is newer than its header. */
static uint32_t kinds_known_to(uint32_t abi) {
    static const int last_kind[PYROCTX_ABI + 1] = {[1] = PYROCTX_RESUME,
                                                   [PYROCTX_ABI] = PYROCTX_KINDS - 1};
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
    tool *made = create(settings);
    if (!made) {
        snprintf(error, error_size, "at most %d tools can run at once", MAX_TOOLS);
        return NULL;
    }
    pyroctx_tool *public = &made->public;
    if (filter_create(made, error, error_size)) {
        const char *refusal = open(public);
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

void pyroctx_bus_unload(tool *gone) {
    if (gone->release)
        gone->release(gone);
    pthread_mutex_lock(&lock);
    loaded[gone->slot] = NULL;
    pthread_mutex_unlock(&lock);
    file_free(gone->file);
    filter_free(gone->filter);
    free(gone);
}

/* With the lock held, as are the next two. */
static void set_attached(toolset tools) {
    pyroctx_bus_attached = tools;
    pyroctx_bus_listening = paused ? 0 : tools;
}

static void swap_table(table *next) {
    table *old = current_table;
    pyroctx_bus_epoch = next->epoch = old->epoch + 1;
    PUBLISH(current_table, next);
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

bool pyroctx_bus_attach(tool *const *tools, int count, const uint8_t *order) {
    for (int i = 0; i < count; i++)
        file_start(tools[i]);
    pthread_mutex_lock(&lock);
    table *next = copy_table();
    if (next) {
        toolset added = 0;
        for (int i = 0; i < count; i++) {
            next->tools[tools[i]->slot] = tools[i];
            next->filtered |= (toolset)(tools[i]->filter != NULL) << tools[i]->slot;
            if (tools[i]->public.flags & PYROCTX_UNTIMED_SPANS)
                next->untimed |= 1u << tools[i]->slot;
            if (tools[i]->public.flags & PYROCTX_ALL_DEVICE_WORK)
                next->all_device_work |= 1u << tools[i]->slot;
            added |= 1u << tools[i]->slot;
        }
        for (int kind = 0; kind < PYROCTX_KINDS; kind++)
            add_calls(next, kind, tools, count, order);
        swap_table(next);
        set_attached(pyroctx_bus_attached | added);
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

/* Hands over the tables that nobody will pick up any more. */
static bool remove_tools(toolset gone, table **unused) {
    pthread_mutex_lock(&lock);
    table *next = copy_table();
    if (next) {
        for (int kind = 0; kind < PYROCTX_KINDS; kind++) {
            calling_order *calls = &next->order[kind];
            remove_slots(calls->first, calls->count, gone);
            calls->count = remove_slots(calls->last, calls->count, gone);
            next->hears[kind] &= ~gone;
        }
        next->filtered &= ~gone;
        next->untimed &= ~gone;
        next->all_device_work &= ~gone;
        swap_table(next);
        *unused = retired;
        retired = NULL;
    }
    pthread_mutex_unlock(&lock);
    return next;
}

void leftovers_take(leftovers *left, span *open) {
    if (!(open->tools & left->tools))
        return;
    if (left->count == left->capacity) {
        span *larger = realloc(left->spans, (2 * left->capacity + 8) * sizeof(span));
        if (larger) {
            left->spans = larger;
            left->capacity = 2 * left->capacity + 8;
        }
    }
    if (left->count < left->capacity) {
        left->spans[left->count] = *open;
        left->spans[left->count++].tools &= left->tools;
        event_keep(&open->event);
    }
    open->tools &= ~left->tools;
}

static void take_thread_spans(pyroctx_thread *thread, void *left) {
    for (uint32_t i = 0; i < thread->span_count; i++)
        leftovers_take(left, &thread->spans[i]);
}

/* Stable, and cheap for a list that is in order within each thread. */
static int by_begin(const void *a, const void *b) {
    const span *first = *(span *const *)a, *second = *(span *const *)b;
    if (first->event.time_ns != second->event.time_ns)
        return first->event.time_ns < second->event.time_ns ? -1 : 1;
    return first < second ? -1 : 1;
}

static bool end_open_spans(toolset gone) {
    leftovers left = {.tools = gone};
    bool whole = threads_visit(take_thread_spans, &left);
    ranges_forgotten();
    floating_take(&left);
    pyroctx_thread *self = thread_self();
    span **sorted = malloc((left.count + 1) * sizeof *sorted);
    if (sorted && !PEEK(self->busy)) {
        for (size_t i = 0; i < left.count; i++)
            sorted[i] = &left.spans[i];
        qsort(sorted, left.count, sizeof *sorted, by_begin);
        thread_enter(self);
        uint64_t now = clock_read(&self->clock);
        for (size_t i = left.count; i-- > 0;)
            deliver_end(self, sorted[i], now, PYROCTX_UNCLOSED);
        thread_leave(self);
    }
    for (size_t i = 0; i < left.count; i++)
        event_drop(&left.spans[i].event);
    free(sorted);
    free(left.spans);
    return whole;
}

static void forget_tools(pyroctx_thread *thread, void *gone) {
    for (int slot = 0; slot < MAX_TOOLS; slot++)
        if (*(toolset *)gone >> slot & 1)
            thread_forget_tool(thread, slot);
}

static void do_nothing(pyroctx_thread *thread, void *context) {
    (void)thread, (void)context;
}

bool pyroctx_bus_detach(tool *const *tools, int count) {
    toolset gone = 0;
    for (int i = count; i-- > 0;) {
        gone |= 1u << tools[i]->slot;
        if (tools[i]->public.flush)
            tools[i]->public.flush(&tools[i]->public);
    }
    pthread_mutex_lock(&detach_lock);
    pthread_mutex_lock(&lock);
    set_attached(pyroctx_bus_attached & ~gone);
    pthread_mutex_unlock(&lock);

    /* The tools stay in the table until then, so that spans that end meanwhile reach them. */
    table *unused = NULL;
    bool whole = end_open_spans(gone);
    whole &= threads_visit(do_nothing, NULL);
    whole &= remove_tools(gone, &unused) && threads_visit(do_nothing, NULL);
    allocations_forget(gone);
    for (int i = count; i-- > 0;) {
        if (tools[i]->public.close)
            tools[i]->public.close(&tools[i]->public);
        file_finish(tools[i]);
    }
    whole &= threads_visit(forget_tools, &gone);
    for (table *next; whole && unused; unused = next) {
        next = unused->retired;
        free(unused);
    }
    pthread_mutex_unlock(&detach_lock);
    return whole;
}

static void set_paused(bool pause) {
    pthread_mutex_lock(&lock);
    bool changed = paused != pause;
    paused = pause;
    set_attached(pyroctx_bus_attached);
    pthread_mutex_unlock(&lock);
    pyroctx_thread *thread = thread_self();
    pyroctx_event event = {.kind = pause ? PYROCTX_PAUSE : PYROCTX_RESUME};
    if (changed)
        pyroctx_bus_instant(thread, thread_stack(thread), &event);
}

void pyroctx_pause(void) {
    set_paused(true);
}

void pyroctx_resume(void) {
    set_paused(false);
}

bool pyroctx_bus_needs_fences(void) {
    bool needed = false;
    pthread_mutex_lock(&lock);
    for (int slot = 0; slot < MAX_TOOLS; slot++)
        if (pyroctx_bus_attached >> slot & 1)
            needed |= loaded[slot]->public.flags & PYROCTX_NEEDS_FENCES;
    pthread_mutex_unlock(&lock);
    return needed;
}

void pyroctx_bus_fault(fault what, toolset tools) {
    pthread_mutex_lock(&lock);
    for (int slot = 0; slot < MAX_TOOLS; slot++)
        if ((tools >> slot & 1) && loaded[slot])
            file_count(loaded[slot]->file, what, ++loaded[slot]->faults[what]);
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

/* In the order in which they nest. */
static pthread_mutex_t *const fork_locks[] = {&lock, &files_lock, &paths_lock, &labels_lock,
                                              &threads_lock};
enum { FORK_LOCKS = sizeof fork_locks / sizeof *fork_locks };

static void before_fork(void) {
    for (int i = 0; i < FORK_LOCKS; i++)
        pthread_mutex_lock(fork_locks[i]);
}

static void after_fork(void) {
    for (int i = FORK_LOCKS; i-- > 0;)
        pthread_mutex_unlock(fork_locks[i]);
}

static void in_child(void) {
    after_fork();
    pthread_mutex_init(&detach_lock, NULL);
    threads_forked();
    floating_forked();
    ranges_forgotten();
    allocations_forked();
    for (int slot = 0; slot < MAX_TOOLS; slot++) {
        tool *inherited = loaded[slot];
        if (!inherited)
            continue;
        memset(inherited->faults, 0, sizeof inherited->faults);
        file_forked(inherited->file);
        if (inherited->public.forked && (pyroctx_bus_attached >> slot & 1))
            inherited->public.forked(&inherited->public);
    }
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork, in_child);
}
