/* NumPy's array memory as allocate and deallocate events. handler.py calls the exported
 * functions, one at a time. NumPy calls the others on any thread, with or without the GIL. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "pyroctx.h"

/* Version 1 of NumPy's PyDataMemAllocator and PyDataMem_Handler. */
typedef struct {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block, size_t size);
} allocator;

typedef struct {
    char name[127];
    uint8_t version;
    allocator allocator;
} handler;

static allocator inner;
static const pyroctx_label *name, *space;
static _Atomic bool wanted;
static const char *_Atomic untracked;
/* The block that realloc is moving. Its address may be reused before its free has been sent. */
static void *_Atomic moving;

__attribute__((noinline)) static void declare_untracked(void) {
    const char *text = atomic_exchange(&untracked, NULL);
    if (text)
        pyroctx_declare_metadata("numpy.untracked", text);
}

static inline void *allocated(void *block, size_t size) {
    if (!atomic_load_explicit(&wanted, memory_order_acquire))
        return block;
    if (!block) {
        if (size)
            pyroctx_out_of_memory(pyroctx_current_path(), space, size);
        return NULL;
    }
    while (atomic_load_explicit(&moving, memory_order_acquire) == block)
        sched_yield();
    if (atomic_load_explicit(&untracked, memory_order_relaxed))
        declare_untracked();
    pyroctx_allocate(name, space, (uintptr_t)block, size);
    return block;
}

static void *on_malloc(void *context, size_t size) {
    return allocated(inner.malloc(context, size), size);
}

static void *on_calloc(void *context, size_t count, size_t size) {
    return allocated(inner.calloc(context, count, size), count * size);
}

/* The free is sent afterwards, because a realloc that fails leaves the block as it was. */
static void *on_realloc(void *context, void *block, size_t size) {
    for (void *none = NULL; !atomic_compare_exchange_weak(&moving, &none, block); none = NULL)
        sched_yield();
    void *moved = inner.realloc(context, block, size);
    if (moved && block)
        pyroctx_deallocate(space, (uintptr_t)block, false);
    if (block)
        moving = NULL;
    return allocated(moved, size);
}

/* Sent even when no longer `wanted`: a tool that still runs may have received the allocation.
 * NumPy's `size` is not always the size that it asked for. */
static void on_free(void *context, void *block, size_t size) {
    pyroctx_deallocate(space, (uintptr_t)block, false);
    inner.free(context, block, size);
}

static void forked(void) {
    moving = NULL;
}

/* Call once per process. It cannot be undone, since arrays keep their handler. Changes `original`
 * itself if `in_place`, and otherwise a copy. Returns the handler that sends events. */
PYROCTX_API handler *pyroctx_numpy_wrap(handler *original, bool in_place) {
    static handler copy = {"pyroctx", 1, {0}};
    name = pyroctx_intern("numpy", strlen("numpy"));
    space = pyroctx_intern("Host", strlen("Host"));
    inner = copy.allocator = original->allocator;
    pthread_atfork(NULL, NULL, forked);
    handler *wrapped = in_place ? original : &copy;
    /* Other threads may be allocating. Any mix of old and new functions works. */
    __atomic_store_n(&wrapped->allocator.free, on_free, __ATOMIC_RELEASE);
    __atomic_store_n(&wrapped->allocator.realloc, on_realloc, __ATOMIC_RELEASE);
    __atomic_store_n(&wrapped->allocator.calloc, on_calloc, __ATOMIC_RELEASE);
    __atomic_store_n(&wrapped->allocator.malloc, on_malloc, __ATOMIC_RELEASE);
    return wrapped;
}

/* `missed` is null, or a text that becomes metadata at the next allocation, and must stay valid. */
PYROCTX_API void pyroctx_numpy_send(bool on, const char *missed) {
    untracked = missed;
    wanted = on;
}
