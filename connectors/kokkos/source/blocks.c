/* Kokkos's allocations and frees. */
#include "source.h"

/* Counts of all live blocks, by a hash of the address. A free whose count is 0 matches no
 * allocation that Kokkos reported. The bus cannot tell that by itself: it misses the blocks from
 * before the tools start, and forgets its blocks when they finish. */
static _Atomic uint16_t live_blocks[1 << 16];

static _Atomic uint16_t *count_of(const void *address) {
    return &live_blocks[(uintptr_t)address * UINT64_C(0x9E3779B97F4A7C15) >> 48];
}

/* Kokkos allocates its scratch space before it loads its tool, so we see only the free. */
static bool is_kokkos_own(const char *name) {
    static const char *const prefixes[] = {"Kokkos::", "[unlabeled]", "Internal"};
    for (size_t i = 0; name && i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static bool take_block(const void *address) {
    _Atomic uint16_t *count = count_of(address);
    uint16_t seen = atomic_load_explicit(count, memory_order_relaxed);
    while (seen && !atomic_compare_exchange_weak(count, &seen, seen - 1)) {
    }
    return seen;
}

void kokkosp_allocate_data(kokkos_space space, const char *name, const void *address,
                           uint64_t nbytes) {
    KOKKOS_CALL(next_tool, allocate_data, space, name, address, nbytes);
    /* An empty view has no address, and no free is reported for it. */
    if (!address)
        return;
    ++*count_of(address);
    if (!pyroctx_interest_in(PYROCTX_ALLOCATE) && !pyroctx_interest_in(PYROCTX_DEALLOCATE))
        return;
    const pyroctx_label *view = label_of(name), *where = space_name(&space);
    pyroctx_allocate(view, where, (uintptr_t)address, nbytes);
    pyroctx_release(view);
    pyroctx_release(where);
}

void kokkosp_deallocate_data(kokkos_space space, const char *name, const void *address,
                             uint64_t nbytes) {
    if (address) {
        const pyroctx_label *where = space_name(&space);
        bool is_wrong = !take_block(address) && !is_kokkos_own(name);
        pyroctx_deallocate(where, (uintptr_t)address, is_wrong);
        pyroctx_release(where);
    }
    KOKKOS_CALL(next_tool, deallocate_data, space, name, address, nbytes);
}
