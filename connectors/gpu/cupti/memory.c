/* Device allocations, sent to the bus in a space for each device. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "parts.h"

static const pyroctx_label *_Atomic spaces[DRIVER_MAX_DEVICES];

/* One cuMemUnmap may end many mappings, so their addresses are kept. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t *mappings;
static size_t count, capacity;

/* If the source `torch` is running, it accounts for PyTorch's blocks, since it knows their use. */
static bool (*torch_takes_over)(const pyroctx_label *space, uint64_t address, uint64_t nbytes);

void memory_prepare(const char *torch_source) {
    void *library = dlopen(torch_source, RTLD_NOW);
    torch_takes_over = library ? dlsym(library, "pyroctx_torch_takes_over") : NULL;
}

void memory_allocated(const char *call, uint64_t address, uint64_t nbytes) {
    int device = 0;
    cuda.context_device(&device);
    if (!address || device < 0 || device >= DRIVER_MAX_DEVICES)
        return;
    if (!spaces[device]) {
        char text[16];
        spaces[device] = pyroctx_intern(text, (size_t)sprintf(text, "GPU %d", device));
    }
    if (torch_takes_over && torch_takes_over(spaces[device], address, nbytes))
        return;
    const pyroctx_label *name = pyroctx_intern(call, strcspn(call, "_"));
    pyroctx_allocate(name, spaces[device], address, nbytes);
    pyroctx_release(name);
}

/* Tries every device, since the current one may not be the block's. No two share an address. */
void memory_freed(uint64_t address) {
    for (int device = 0; device < DRIVER_MAX_DEVICES; device++)
        if (spaces[device])
            pyroctx_deallocate(spaces[device], address, false);
}

void memory_mapped(const char *call, uint64_t address, uint64_t nbytes) {
    pthread_mutex_lock(&lock);
    if (count == capacity) {
        uint64_t *larger = realloc(mappings, (2 * capacity + 64) * sizeof *larger);
        if (larger) {
            mappings = larger;
            capacity = 2 * capacity + 64;
        }
    }
    bool kept = count < capacity;
    if (kept)
        mappings[count++] = address;
    pthread_mutex_unlock(&lock);
    if (kept)
        memory_allocated(call, address, nbytes);
}

void memory_unmapped(uint64_t address, uint64_t nbytes) {
    pthread_mutex_lock(&lock);
    for (size_t i = count; i-- > 0;) {
        if (mappings[i] - address < nbytes) {
            memory_freed(mappings[i]);
            mappings[i] = mappings[--count];
        }
    }
    pthread_mutex_unlock(&lock);
}

void memory_forked(void) {
    pthread_mutex_init(&lock, NULL);
    count = 0;
}
