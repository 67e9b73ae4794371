#include "allocations.h"

#include <stdlib.h>
#include <string.h>

#include "instants.h"
#include "paths.h"
#include "system.h"

/* The shards are few and small, since a real program evicts the table from the cache between two
 * allocations. */
enum { SHARDS = 16, FIRST_SLOTS = 16 };
enum { OWN_PATH = MAX_PATHS }; /* stands for the calling thread's innermost region */

typedef struct {
    uint64_t address, nbytes;
    uint32_t space; /* a label id; 0 in an empty slot */
    uint32_t name, path;
    uint16_t tools;
    uint16_t forks; /* differs from the global `forks` if a parent process made the block */
} block;

typedef struct {
    _Alignas(64) spinlock lock;
    size_t count, mask;
    block *slots;
} shard;

static shard shards[SHARDS];
static uint16_t forks;
/* Set if a fork lost some of the parent's blocks. An unknown free is then not counted as a
 * fault. */
static bool incomplete;

static shard *shard_of(uint64_t address) {
    return &shards[(mix(address) >> 58) % SHARDS];
}

static block *find(const shard *shard, uint32_t space, uint64_t address) {
    for (size_t i = mix(address);; i++) {
        block *slot = &shard->slots[i & shard->mask];
        if (LIKELY(!slot->space || (slot->address == address && slot->space == space)))
            return slot;
    }
}

NOINLINE bool grow(shard *full) {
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
INLINE void erase(shard *shard, block *slot) {
    size_t gap = (size_t)(slot - shard->slots), mask = shard->mask;
    for (size_t i = (gap + 1) & mask; UNLIKELY(shard->slots[i].space); i = (i + 1) & mask) {
        if (((i - mix(shard->slots[i].address)) & mask) >= ((i - gap) & mask)) {
            shard->slots[gap] = shard->slots[i];
            gap = i;
        }
    }
    shard->slots[gap].space = 0;
    shard->count--;
}

INLINE void deliver(pyroctx_thread *thread, const stack *stack, toolset tools,
                    pyroctx_event *event) {
    instant_stamp(thread, stack, event);
    deliver_instant(ACQUIRE(current_table), stack, tools, event);
}

INLINE void fill(block *slot, toolset tools, const pyroctx_event *event) {
    *slot = (block){event->id,       event->nbytes, event->space->id, event->name->id, event->path,
                    (uint16_t)tools, forks};
}

/* Fills in `event` as the free of the block, made in `path`. Returns the tools that must receive
 * it. */
INLINE toolset describe_free(const block *freed, uint32_t path, pyroctx_event *event) {
    event->kind = PYROCTX_DEALLOCATE;
    event->name = label_of(freed->name);
    event->nbytes = freed->nbytes;
    event->path = freed->path;
    event->parent = path;
    return LIKELY(freed->forks == forks) ? freed->tools : 0;
}

/* Call it inside the gate. A path that the caller kept from an earlier session may no longer
 * exist. */
static inline uint32_t path_meant(const stack *stack, uint32_t given) {
    if (LIKELY(given == OWN_PATH))
        return stack->top->path;
    return given < pyroctx_bus_path_count() ? given : PYROCTX_ROOT;
}

/* Handles an address that the source allocated again without reporting a free, by sending that
 * free. Call it with the shard's lock held. It releases the lock. */
NOINLINE void replace(pyroctx_thread *thread, const stack *stack, shard *home, block *slot,
                      toolset tools, const pyroctx_event *event) {
    pyroctx_event missed = *event;
    toolset heard = describe_free(slot, event->path, &missed);
    fill(slot, tools, event);
    spin_unlock(&home->lock);
    deliver(thread, stack, heard, &missed);
}

INLINE void allocate(pyroctx_thread *thread, stack *stack, uint32_t path, pyroctx_event *event) {
    uint64_t address = event->id;
    if (UNLIKELY(PEEK(thread->busy) || !PEEK(pyroctx_bus_attached)))
        return;
    thread_enter(thread);
    stack_refresh_in_gate(thread, stack);
    shard *home = shard_of(address);
    spin_lock(&home->lock);
    /* The block is recorded even during a pause, so that its free is not counted as a fault. */
    toolset tools = PEEK(pyroctx_bus_listening);
    if (UNLIKELY(2 * home->count >= home->mask) && !grow(home)) {
        spin_unlock(&home->lock);
        pyroctx_bus_fault(FAULT_DROPPED, tools);
        thread_leave(thread);
        return;
    }
    event->path = path_meant(stack, path);
    block *slot = find(home, event->space->id, address);
    if (UNLIKELY(slot->space)) {
        replace(thread, stack, home, slot, tools, event);
    } else {
        home->count++;
        fill(slot, tools, event);
        spin_unlock(&home->lock);
    }
    event->kind = PYROCTX_ALLOCATE;
    deliver(thread, stack, tools, event);
    thread_leave(thread);
}

/* Removes the event's block from the table and delivers its free. Returns false if the block is
 * unknown. */
INLINE bool release(pyroctx_thread *thread, const stack *stack, uint32_t path,
                    pyroctx_event *event) {
    shard *home = shard_of(event->id);
    spin_lock(&home->lock);
    block *slot = LIKELY(home->count) ? find(home, event->space->id, event->id) : NULL;
    if (UNLIKELY(!slot || !slot->space)) {
        spin_unlock(&home->lock);
        return false;
    }
    toolset tools = describe_free(slot, path_meant(stack, path), event);
    erase(home, slot);
    spin_unlock(&home->lock);
    deliver(thread, stack, tools, event);
    return true;
}

/* A block of the program may be freed inside a Python hook. Its free is still delivered, or the
 * block would look like a leak. */
NOINLINE void release_inside_tool(pyroctx_thread *thread, const stack *stack, uint32_t path,
                                  pyroctx_event *event) {
    event->flags &= (uint16_t)~PYROCTX_FROM_PYTHON;
    release(thread, stack, path, event);
    thread_calls(thread, true, NO_TOOL);
}

INLINE void deallocate(pyroctx_thread *thread, stack *stack, uint32_t path, pyroctx_event *event,
                       bool expected) {
    if (UNLIKELY(!PEEK(pyroctx_bus_attached)))
        return;
    if (UNLIKELY(PEEK(thread->busy))) {
        release_inside_tool(thread, stack, path, event);
        return;
    }
    thread_enter(thread);
    stack_refresh_in_gate(thread, stack);
    if (!release(thread, stack, path, event) && expected && !incomplete)
        pyroctx_bus_fault(FAULT_UNKNOWN_FREE, ALL_TOOLS);
    thread_leave(thread);
}

void pyroctx_bus_allocate(pyroctx_thread *thread, stack *stack, pyroctx_event *event) {
    allocate(thread, stack, OWN_PATH, event);
}

void pyroctx_bus_deallocate(pyroctx_thread *thread, stack *stack, pyroctx_event *event,
                            bool expected) {
    deallocate(thread, stack, OWN_PATH, event, expected);
}

void pyroctx_allocate(const pyroctx_label *name, const pyroctx_label *space, uint64_t address,
                      uint64_t nbytes) {
    pyroctx_event event = instant_event(name, space, address, nbytes);
    pyroctx_thread *thread = thread_self();
    allocate(thread, thread_stack(thread), OWN_PATH, &event);
}

void pyroctx_deallocate(const pyroctx_label *space, uint64_t address, bool expected) {
    pyroctx_event event = instant_event(NULL, space, address, 0);
    pyroctx_thread *thread = thread_self();
    deallocate(thread, thread_stack(thread), OWN_PATH, &event, expected);
}

void pyroctx_allocate_in(uint32_t path, const pyroctx_label *name, const pyroctx_label *space,
                         uint64_t address, uint64_t nbytes) {
    pyroctx_thread *thread = thread_self();
    pyroctx_event event = instant_event(name, space, address, nbytes);
    allocate(thread, thread_stack(thread), path, &event);
}

void pyroctx_deallocate_in(uint32_t path, const pyroctx_label *space, uint64_t address) {
    pyroctx_thread *thread = thread_self();
    pyroctx_event event = instant_event(NULL, space, address, 0);
    deallocate(thread, thread_stack(thread), path, &event, false);
}

/* This is sent as metadata, which no filter or pause hides. If it were a mark, a tool would have to
 * receive all marks, and the bus would then store every mark's name. */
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
        /* Another thread was changing this shard at the fork, so its memory is not safe to free. */
        if (PEEK(each->lock)) {
            memset(each, 0, sizeof *each);
            incomplete = true;
        }
    }
}
