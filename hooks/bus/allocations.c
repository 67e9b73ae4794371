#include "allocations.h"

#include <stdlib.h>
#include <string.h>

#include "instants.h"
#include "paths.h"
#include "system.h"

/* Few and small, since a real program evicts the table from the cache between two of its blocks. */
enum { SHARDS = 16, FIRST_SLOTS = 16 };
enum { OWN_PATH = MAX_PATHS }; /* stands for the calling thread's innermost region */

typedef struct {
    uint64_t address, nbytes;
    uint32_t space; /* a label id; 0 in an empty slot */
    uint32_t name, path;
    uint16_t tools;
    uint16_t forks; /* if it is not `forks` below, a parent process made the block */
} block;

typedef struct {
    _Alignas(64) spinlock lock;
    size_t count, mask;
    block *slots;
} shard;

static shard shards[SHARDS];
static uint16_t forks;
/* A fork cost us some of the parent's blocks, so a free with no allocation proves no fault. */
static bool incomplete;

static shard *shard_of(uint64_t address) {
    return &shards[(mix(address) >> 58) % SHARDS];
}

static block *find(const shard *shard, uint32_t space, uint64_t address) {
    for (size_t i = mix(address);; i++) {
        block *slot = &shard->slots[i & shard->mask];
        if (!slot->space || (slot->address == address && slot->space == space))
            return slot;
    }
}

static bool grow(shard *full) {
    size_t size = full->slots ? 2 * (full->mask + 1) : FIRST_SLOTS;
    shard larger = {.mask = size - 1, .slots = calloc(size, sizeof(block))};
    if (!larger.slots)
        return false;
    for (size_t i = 0; full->slots && i <= full->mask; i++)
        if (full->slots[i].space)
            *find(&larger, full->slots[i].space, full->slots[i].address) = full->slots[i];
    free(full->slots);
    full->slots = larger.slots;
    full->mask = larger.mask;
    return true;
}

/* Moves later blocks back over the gap, so that searches need no tombstones. */
static void erase(shard *shard, block *slot) {
    size_t gap = (size_t)(slot - shard->slots), mask = shard->mask;
    for (size_t i = (gap + 1) & mask; shard->slots[i].space; i = (i + 1) & mask) {
        if (((i - mix(shard->slots[i].address)) & mask) >= ((i - gap) & mask)) {
            shard->slots[gap] = shard->slots[i];
            gap = i;
        }
    }
    shard->slots[gap].space = 0;
    shard->count--;
}

static inline void deliver(pyroctx_thread *thread, const stack *stack, toolset tools,
                           pyroctx_event *event) {
    instant_stamp(thread, stack, event);
    deliver_instant(ACQUIRE(current_table), stack, tools, event);
}

static inline void deliver_free(pyroctx_thread *thread, const stack *stack, uint32_t path,
                                const block *freed, pyroctx_event *event) {
    event->kind = PYROCTX_DEALLOCATE;
    event->name = pyroctx_label_of(freed->name);
    event->nbytes = freed->nbytes;
    event->path = freed->path;
    event->parent = path;
    if (LIKELY(freed->forks == forks))
        deliver(thread, stack, freed->tools, event);
}

/* Inside the gate. A path that was kept from an earlier session may be gone. */
static inline uint32_t path_meant(const stack *stack, uint32_t given) {
    if (LIKELY(given == OWN_PATH))
        return stack->top->path;
    return given < pyroctx_bus_path_count() ? given : PYROCTX_ROOT;
}

INLINE void allocate(pyroctx_thread *thread, stack *stack, uint32_t path, pyroctx_event *event) {
    if (PEEK(thread->busy) || !PEEK(pyroctx_bus_attached))
        return;
    thread_enter(thread);
    stack_refresh_in_gate(thread, stack);
    /* Kept while paused too, so that its free is not taken for a fault. */
    block made = {event->id,
                  event->nbytes,
                  event->space->id,
                  event->name->id,
                  path_meant(stack, path),
                  (uint16_t)PEEK(pyroctx_bus_listening),
                  forks};
    block replaced = {0};
    shard *home = shard_of(made.address);
    spin_lock(&home->lock);
    bool kept = 2 * home->count < home->mask || grow(home);
    if (kept) {
        block *slot = find(home, made.space, made.address);
        replaced = *slot;
        home->count += !slot->space;
        *slot = made;
    }
    spin_unlock(&home->lock);

    if (UNLIKELY(replaced.space)) {
        pyroctx_event missed = *event;
        deliver_free(thread, stack, made.path, &replaced, &missed);
    }
    event->kind = PYROCTX_ALLOCATE;
    event->path = made.path;
    if (kept)
        deliver(thread, stack, made.tools, event);
    else
        pyroctx_bus_fault(FAULT_DROPPED, made.tools);
    thread_leave(thread);
}

INLINE void deallocate(pyroctx_thread *thread, stack *stack, uint32_t path, pyroctx_event *event,
                       bool expected) {
    if (!PEEK(pyroctx_bus_attached))
        return;
    /* The program's block may die inside a Python hook, and must not then look like a leak. */
    bool inside_tool = PEEK(thread->busy);
    if (inside_tool) {
        event->flags &= (uint16_t)~PYROCTX_FROM_PYTHON;
    } else {
        thread_enter(thread);
        stack_refresh_in_gate(thread, stack);
    }
    block freed = {0};
    shard *home = shard_of(event->id);
    spin_lock(&home->lock);
    if (home->count) {
        block *slot = find(home, event->space->id, event->id);
        freed = *slot;
        if (freed.space)
            erase(home, slot);
    }
    spin_unlock(&home->lock);

    if (freed.space)
        deliver_free(thread, stack, path_meant(stack, path), &freed, event);
    else if (expected && !inside_tool && !incomplete)
        pyroctx_bus_fault(FAULT_UNKNOWN_FREE, ALL_TOOLS);
    if (inside_tool)
        thread_calls(thread, true, NO_TOOL);
    else
        thread_leave(thread);
}

void pyroctx_bus_allocate(pyroctx_thread *thread, stack *stack, pyroctx_event *event) {
    allocate(thread, stack, OWN_PATH, event);
}

void pyroctx_bus_deallocate(pyroctx_thread *thread, stack *stack, pyroctx_event *event,
                            bool expected) {
    deallocate(thread, stack, OWN_PATH, event, expected);
}

void pyroctx_allocate_in(uint32_t path, const pyroctx_label *name, const pyroctx_label *space,
                         uint64_t address, uint64_t nbytes) {
    pyroctx_thread *thread = thread_self();
    pyroctx_event event = {.id = address, .nbytes = nbytes, .name = name, .space = space};
    allocate(thread, thread_stack(thread), path, &event);
}

void pyroctx_deallocate_in(uint32_t path, const pyroctx_label *space, uint64_t address) {
    pyroctx_thread *thread = thread_self();
    pyroctx_event event = {.id = address, .space = space};
    deallocate(thread, thread_stack(thread), path, &event, false);
}

/* As metadata, which no filter or pause hides. A tool that heard marks for this alone would have
 * the bus keep the name of every mark. */
void pyroctx_out_of_memory(uint32_t path, const pyroctx_label *space, uint64_t nbytes) {
    pyroctx_thread *thread = thread_self();
    if (PEEK(thread->busy) || !PEEK(pyroctx_bus_attached))
        return;
    stack *stack = thread_stack(thread);
    pyroctx_event event = {.kind = PYROCTX_METADATA,
                           .nbytes = nbytes,
                           .name = label_named(ANY_KIND, "out of memory"),
                           .space = space};
    thread_enter(thread);
    stack_refresh_in_gate(thread, stack);
    event.path = path_meant(stack, path);
    event.time_ns = clock_read(&thread->clock);
    deliver(thread, stack, PEEK(pyroctx_bus_attached), &event);
    thread_leave(thread);
    label_drop(event.name);
}

void allocations_forget(toolset tools) {
    for (shard *each = shards; each < shards + SHARDS; each++) {
        spin_lock(&each->lock);
        if (!pyroctx_bus_attached) {
            free(each->slots);
            each->slots = NULL;
            each->count = each->mask = 0;
        }
        for (size_t i = 0; each->slots && i <= each->mask; i++)
            each->slots[i].tools &= (uint16_t)~tools;
        spin_unlock(&each->lock);
    }
}

void allocations_forked(void) {
    forks++;
    for (shard *each = shards; each < shards + SHARDS; each++) {
        /* Another thread was half way through a change, so nothing is freed. */
        if (PEEK(each->lock)) {
            memset(each, 0, sizeof *each);
            incomplete = true;
        }
    }
}
