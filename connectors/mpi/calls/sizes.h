/* Computes how many bytes an MPI call sends from its arguments, with no mpi.h. The state is
 * process-wide. One thread calls sizes_start first; after that, any thread may call the others. */
#ifndef PYROCTX_MPI_SIZES_H
#define PYROCTX_MPI_SIZES_H

#include "source.h"

/* An argument: a pointer, a handle, or an integer whose upper bits may hold anything. */
typedef uintptr_t word;

/* Calls whose first arguments match share a rule, which is named after the best known of them. */
typedef enum {
    NOTHING,
    SEND,
    PSEND,
    START,
    STARTALL,
    GET_ACCUMULATE,
    FETCH_AND_OP,
    COMPARE_AND_SWAP,
    BCAST,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    GATHER,
    GATHERV,
    ALLGATHER,
    ALLGATHERV,
    SCATTER,
    SCATTERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    NEIGHBOR_ALLTOALL,
    NEIGHBOR_ALLTOALLV,
    NEIGHBOR_ALLTOALLW,
} size_rule;

/* False if we do not know the library's handles and constants. `version` gets its name. */
bool sizes_start(const elf_library *mpi, void *handle, char *version, size_t size);
/* Call when MPI has started or finished. Sizes may be queried only in between. */
void sizes_allow(bool allowed);

/* `wide` is for the calls that end in _c, whose counts have 64 bits. */
uint64_t sizes_sent(size_rule rule, bool wide, const word *arguments);
/* Saves the bytes that each start of a persistent request sends. `request` points to its handle. */
void sizes_remember(word request, uint64_t bytes);

#endif
