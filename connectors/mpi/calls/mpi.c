/* A wrapper for each MPI call that sends, receives or may wait for another rank.
 *
 * MPI_Send and PMPI_Send lead to the same wrapper. So we also see calls that come through another
 * PMPI tool, or through Fortran's bindings. */
#include <stdio.h>

#include "sizes.h"

/* X(name, suffix, rule, request). For a call that creates a persistent request, `request` is the
 * index of that argument. */
#define PLAIN(X, name) X(name, , NOTHING, 0)
#define COUNTED(X, name, rule, request) X(name, , rule, request) X(name, _c, rule, request)
#define MESSAGE(X, blocking, started, rule) \
    COUNTED(X, blocking, rule, 0) COUNTED(X, started, rule, 0)
#define PERSISTENT(X, blocking, started, rule, request) \
    MESSAGE(X, blocking, started, rule) COUNTED(X, blocking##_init, rule, request)

// clang-format off
#define EACH_CALL(X)                                                                              \
    PLAIN(X, Init) PLAIN(X, Init_thread) PLAIN(X, Session_init) PLAIN(X, Finalize)                \
    PLAIN(X, Session_finalize)                                                                    \
    /* Point to point */                                                                          \
    PERSISTENT(X, Send, Isend, SEND, 6) PERSISTENT(X, Ssend, Issend, SEND, 6)                     \
    PERSISTENT(X, Bsend, Ibsend, SEND, 6) PERSISTENT(X, Rsend, Irsend, SEND, 6)                   \
    PERSISTENT(X, Recv, Irecv, NOTHING, 6) MESSAGE(X, Mrecv, Imrecv, NOTHING)                     \
    MESSAGE(X, Sendrecv, Isendrecv, SEND) MESSAGE(X, Sendrecv_replace, Isendrecv_replace, SEND)   \
    X(Psend_init, , PSEND, 8) X(Precv_init, , NOTHING, 8) PLAIN(X, Parrived) PLAIN(X, Pready)     \
    PLAIN(X, Pready_list) PLAIN(X, Pready_range) X(Start, , START, 0) X(Startall, , STARTALL, 0)  \
    PLAIN(X, Probe) PLAIN(X, Iprobe) PLAIN(X, Mprobe) PLAIN(X, Improbe)                           \
    COUNTED(X, Buffer_detach, NOTHING, 0)                                                         \
    PLAIN(X, Wait) PLAIN(X, Waitall) PLAIN(X, Waitany) PLAIN(X, Waitsome)                         \
    PLAIN(X, Test) PLAIN(X, Testall) PLAIN(X, Testany) PLAIN(X, Testsome)                         \
    PLAIN(X, Request_get_status)                                                                  \
    /* Collectives */                                                                             \
    PLAIN(X, Barrier) PLAIN(X, Ibarrier) X(Barrier_init, , NOTHING, 2)                            \
    PERSISTENT(X, Bcast, Ibcast, BCAST, 6)                                                        \
    PERSISTENT(X, Reduce, Ireduce, REDUCE, 8)                                                     \
    PERSISTENT(X, Allreduce, Iallreduce, ALLREDUCE, 7)                                            \
    PERSISTENT(X, Scan, Iscan, ALLREDUCE, 7)                                                      \
    PERSISTENT(X, Exscan, Iexscan, ALLREDUCE, 7)                                                  \
    PERSISTENT(X, Reduce_scatter, Ireduce_scatter, REDUCE_SCATTER, 7)                             \
    PERSISTENT(X, Reduce_scatter_block, Ireduce_scatter_block, REDUCE_SCATTER_BLOCK, 7)           \
    PERSISTENT(X, Gather, Igather, GATHER, 9)                                                     \
    PERSISTENT(X, Gatherv, Igatherv, GATHERV, 10)                                                 \
    PERSISTENT(X, Allgather, Iallgather, ALLGATHER, 8)                                            \
    PERSISTENT(X, Allgatherv, Iallgatherv, ALLGATHERV, 9)                                         \
    PERSISTENT(X, Scatter, Iscatter, SCATTER, 9)                                                  \
    PERSISTENT(X, Scatterv, Iscatterv, SCATTERV, 10)                                              \
    PERSISTENT(X, Alltoall, Ialltoall, ALLTOALL, 8)                                               \
    PERSISTENT(X, Alltoallv, Ialltoallv, ALLTOALLV, 10)                                           \
    PERSISTENT(X, Alltoallw, Ialltoallw, ALLTOALLW, 10)                                           \
    PERSISTENT(X, Neighbor_allgather, Ineighbor_allgather, ALLGATHER, 8)                          \
    PERSISTENT(X, Neighbor_allgatherv, Ineighbor_allgatherv, ALLGATHERV, 9)                       \
    PERSISTENT(X, Neighbor_alltoall, Ineighbor_alltoall, NEIGHBOR_ALLTOALL, 8)                    \
    PERSISTENT(X, Neighbor_alltoallv, Ineighbor_alltoallv, NEIGHBOR_ALLTOALLV, 10)                \
    PERSISTENT(X, Neighbor_alltoallw, Ineighbor_alltoallw, NEIGHBOR_ALLTOALLW, 10)                \
    /* Making a communicator is a collective too */                                               \
    PLAIN(X, Comm_dup) PLAIN(X, Comm_dup_with_info) PLAIN(X, Comm_idup) PLAIN(X, Comm_split)      \
    PLAIN(X, Comm_split_type) PLAIN(X, Comm_create) PLAIN(X, Comm_create_group)                   \
    PLAIN(X, Comm_create_from_group) PLAIN(X, Intercomm_create) PLAIN(X, Intercomm_merge)         \
    PLAIN(X, Cart_create) PLAIN(X, Cart_sub) PLAIN(X, Graph_create) PLAIN(X, Dist_graph_create)   \
    PLAIN(X, Dist_graph_create_adjacent) PLAIN(X, Comm_spawn) PLAIN(X, Comm_spawn_multiple)       \
    PLAIN(X, Comm_accept) PLAIN(X, Comm_connect) PLAIN(X, Comm_disconnect)                        \
    /* One-sided */                                                                               \
    MESSAGE(X, Put, Rput, SEND) MESSAGE(X, Accumulate, Raccumulate, SEND)                         \
    MESSAGE(X, Get, Rget, NOTHING) MESSAGE(X, Get_accumulate, Rget_accumulate, GET_ACCUMULATE)    \
    X(Fetch_and_op, , FETCH_AND_OP, 0) X(Compare_and_swap, , COMPARE_AND_SWAP, 0)                 \
    COUNTED(X, Win_create, NOTHING, 0) COUNTED(X, Win_allocate, NOTHING, 0)                       \
    COUNTED(X, Win_allocate_shared, NOTHING, 0) PLAIN(X, Win_create_dynamic) PLAIN(X, Win_free)   \
    PLAIN(X, Win_fence) PLAIN(X, Win_start) PLAIN(X, Win_complete) PLAIN(X, Win_post)             \
    PLAIN(X, Win_wait) PLAIN(X, Win_test) PLAIN(X, Win_lock) PLAIN(X, Win_unlock)                 \
    PLAIN(X, Win_lock_all) PLAIN(X, Win_unlock_all) PLAIN(X, Win_flush) PLAIN(X, Win_flush_all)   \
    PLAIN(X, Win_flush_local) PLAIN(X, Win_flush_local_all)
// clang-format on

/* On 64-bit Linux, each argument of these calls takes one register or one word of the stack. So one
 * signature serves all: the longest has 13, and a function ignores the words beyond its own. */
#define PARAMETERS                                                                            \
    word a0, word a1, word a2, word a3, word a4, word a5, word a6, word a7, word a8, word a9, \
        word a10, word a11, word a12
typedef int mpi_function(PARAMETERS);

#define NUMBER(name, suffix, rule, request) CALL_##name##suffix,
enum { EACH_CALL(NUMBER) CALL_COUNT };

#define DESCRIBE(name, suffix, rule, request) {"MPI_" #name, rule, sizeof #suffix > 1, request},
static const struct {
    const char *name;
    size_rule rule;
    bool wide;
    uint8_t request;
} calls[] = {EACH_CALL(DESCRIBE)};

static elf_hook hooks[2 * CALL_COUNT];

__attribute__((noinline)) static int pass_on(int number, const word *a) {
    size_rule rule = calls[number].rule;
    bool wide = calls[number].wide;
    int request = calls[number].request;
    bool begun ENDS_CALL =
        call_is_wanted() &&
        call_begin(calls[number].name, request ? 0 : sizes_sent(rule, wide, a), false);
    mpi_function *real = hooks[2 * number].original;
    int status =
        real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12]);
    if (status)
        return status;
    if (request) /* even with no tool on, since a later session may start the request */
        sizes_remember(a[request], sizes_sent(rule, wide, a));
    else if (number == CALL_Session_init || number == CALL_Finalize)
        sizes_allow(number == CALL_Session_init);
    return status;
}

#define WRAP(name, suffix, rule, request)                                                \
    static int wrap_##name##suffix(PARAMETERS) {                                         \
        return pass_on(CALL_##name##suffix,                                              \
                       (word[]){a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12}); \
    }
EACH_CALL(WRAP)

#define HOOK(name, suffix, rule, request)               \
    {"PMPI_" #name #suffix, wrap_##name##suffix, NULL}, \
        {"MPI_" #name #suffix, wrap_##name##suffix, NULL},
static elf_hook hooks[] = {EACH_CALL(HOOK)};

bool mpi_look(void) {
    static bool found;
    elf_library library;
    void *handle = found ? NULL : elf_find("PMPI_Comm_rank", &library);
    if (!handle)
        return false;
    found = true;
    char version[128], text[1024];
    const char *problem = NULL;
    if (!sizes_start(&library, handle, version, sizeof version))
        problem = "it knows only Open MPI, MPICH and the libraries made from them";
    else if (!*library.path)
        problem = "it cannot see the calls of a static library. Link MPI as a shared one";
    if (problem) {
        snprintf(text, sizeof text, "mpi stays out of %s (%s): %s.",
                 *library.path ? library.path : "this program's MPI", version, problem);
        warn(text);
        return false;
    }
    /* A wrapper calls the PMPI_ function, so leave the MPI_ one alone if the library lacks that. */
    for (int number = 0; number < CALL_COUNT; number++)
        if (!elf_symbol(&library, hooks[2 * number].name))
            hooks[2 * number + 1].name = hooks[2 * number].name;
    if (!elf_redirect(&library, hooks, 2 * CALL_COUNT))
        warn("mpi will miss calls: the system does not let it change the links to MPI.");
    return true;
}
