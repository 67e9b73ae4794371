/* We query MPI about a handle before the program's call has validated it. A bad handle would raise
 * an error that the program did not cause. So no function here passes MPI a null handle, or an
 * argument that the standard says is ignored on this rank. */
#include "sizes.h"

#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

enum { MPICH_KIND = 0x3c000000, MPICH_STORAGE_SHIFT = 30, DIST_GRAPH = 3, MAX_DIMENSIONS = 32 };

/* What differs between the two families. MPICH's handles are ints, and Open MPI's are pointers. */
static struct {
    bool int_handles;
    word in_place, null_type, null_comm, no_op;
    int root, cart, graph;
} abi;

#define EACH_QUERY(X)                             \
    X(Initialized, (int *))                       \
    X(Finalized, (int *))                         \
    X(Type_size_x, (word, int64_t *))             \
    X(Comm_rank, (word, int *))                   \
    X(Comm_size, (word, int *))                   \
    X(Comm_remote_size, (word, int *))            \
    X(Comm_test_inter, (word, int *))             \
    X(Topo_test, (word, int *))                   \
    X(Cartdim_get, (word, int *))                 \
    X(Cart_shift, (word, int, int, int *, int *)) \
    X(Graph_neighbors_count, (word, int, int *))  \
    X(Dist_graph_neighbors_count, (word, int *, int *, int *))
#define DECLARE(name, parameters) int(*name) parameters;
static struct {
    EACH_QUERY(DECLARE)
} mpi;
static _Atomic bool running;

/* ---- Which MPI this is ---- */

/* Searches globally first: a program that references the object has its own copy, which MPI
 * uses. */
static word object(void *handle, const char *name) {
    void *found = dlsym(RTLD_DEFAULT, name);
    return (word)(found ? found : dlsym(handle, name));
}

static bool is_like_mpich(const char *version) {
    static const char *const STARTS[] = {"MPICH", "MVAPICH", "Intel(R) MPI",
                                         "MPI VERSION    : CRAY MPICH"};
    for (size_t i = 0; i < sizeof STARTS / sizeof *STARTS; i++)
        if (strncmp(version, STARTS[i], strlen(STARTS[i])) == 0)
            return true;
    return false;
}

bool sizes_start(const elf_library *library, void *handle, char *version, size_t size) {
    static char text[8192] = "it gives no version"; /* the longest that any MPI may write */
    int (*describe)(char *, int *) = elf_function(library, "PMPI_Get_library_version");
    int (*standard_abi)(int *, int *) = elf_function(library, "PMPI_Abi_get_version");
    int length, major = -1, minor;
    if (describe)
        describe(text, &length);
    if (standard_abi) /* a standard-ABI build (MPI 5) has the vendor's name but other handles */
        standard_abi(&major, &minor);
    snprintf(version, size, "%.*s%s", (int)strcspn(text, ",\n"), text,
             major > 0 ? ", built for the standard ABI" : "");

    bool known = major <= 0;
#define FIND(name, parameters) known &= (mpi.name = elf_function(library, "PMPI_" #name)) != NULL;
    EACH_QUERY(FIND)
    if (is_like_mpich(text))
        abi = (__typeof__(abi)){true,       (word)-1,   0x0c000000, 0x04000000,
                                0x5800000e, .root = -3, .cart = 2,  .graph = 1};
    else if (dlsym(handle, "ompi_mpi_comm_null"))
        abi = (__typeof__(abi)){false,
                                1,
                                object(handle, "ompi_mpi_datatype_null"),
                                object(handle, "ompi_mpi_comm_null"),
                                object(handle, "ompi_mpi_op_no_op"),
                                .root = -4,
                                .cart = 1,
                                .graph = 2};
    else
        known = false;
    return known;
}

void sizes_allow(bool allowed) {
    running = allowed;
}

static bool may_ask(void) {
    if (atomic_load_explicit(&running, memory_order_relaxed))
        return true;
    int started = 0, finished = 0;
    mpi.Initialized(&started);
    mpi.Finalized(&finished);
    return running = started && !finished;
}

/* ---- Handles and counts ---- */

static word handle_of(word argument) {
    return abi.int_handles ? (uint32_t)argument : argument;
}

static word handle_at(word array, int index) {
    return abi.int_handles ? ((const uint32_t *)array)[index] : ((const word *)array)[index];
}

/* Whether the handle is of the same kind as `null`, and is not null itself. */
static bool is_valid(word handle, word null) {
    if (abi.int_handles)
        return (handle & MPICH_KIND) == null && (uint32_t)handle >> MPICH_STORAGE_SHIFT;
    return handle && handle != null;
}

static int ask(int (*query)(word, int *), word comm) {
    int answer = 0;
    if (is_valid(comm, abi.null_comm))
        query(comm, &answer);
    return answer;
}

static int64_t count_of(word argument, bool wide) {
    return wide ? (int64_t)argument : (int)argument;
}

static int64_t count_at(word array, int index, bool wide) {
    return !array ? 0 : wide ? ((const int64_t *)array)[index] : ((const int *)array)[index];
}

static uint64_t bytes(int64_t count, word type) {
    int64_t size = 0;
    if (count > 0 && is_valid(type, abi.null_type))
        mpi.Type_size_x(type, &size);
    return size > 0 ? (uint64_t)count * (uint64_t)size : 0;
}

/* ---- The ranks that a collective sends to ---- */

typedef struct {
    int count;
    uint64_t absent; /* a bit for each neighbour beyond the edge of a grid */
} peers;

static peers members(word comm) {
    return (peers){ask(mpi.Comm_size, comm), 0};
}

static peers others(word comm) {
    return ask(mpi.Comm_test_inter, comm) ? (peers){ask(mpi.Comm_remote_size, comm), 0}
                                          : members(comm);
}

static peers neighbours(word comm) {
    int topology = ask(mpi.Topo_test, comm), below, above;
    peers found = {0};
    if (topology == abi.cart) {
        found.count = 2 * ask(mpi.Cartdim_get, comm);
        for (int axis = 0; axis < found.count / 2 && axis < MAX_DIMENSIONS; axis++)
            if (mpi.Cart_shift(comm, axis, 1, &below, &above) == 0)
                found.absent |= (uint64_t)((below < 0) | (above < 0) << 1) << 2 * axis;
    } else if (topology == abi.graph) {
        mpi.Graph_neighbors_count(comm, ask(mpi.Comm_rank, comm), &found.count);
    } else if (topology == DIST_GRAPH) {
        mpi.Dist_graph_neighbors_count(comm, &(int){0}, &found.count, &(int){0});
    }
    return found;
}

static bool is_present(peers to, int index) {
    return index >= 2 * MAX_DIMENSIONS || !(to.absent >> index & 1);
}

static bool is_root(word root, word comm) {
    return (int)root == abi.root ||
           ((int)root == ask(mpi.Comm_rank, comm) && !ask(mpi.Comm_test_inter, comm));
}

static uint64_t same_to_each(peers to, int64_t count, word type) {
    return bytes(count, type) * (uint64_t)(to.count - __builtin_popcountll(to.absent));
}

static uint64_t counts_to_each(peers to, word counts, word type, bool wide) {
    uint64_t sum = 0;
    for (int i = 0; i < to.count; i++)
        sum += is_present(to, i) ? (uint64_t)count_at(counts, i, wide) : 0;
    return bytes((int64_t)sum, type);
}

static uint64_t types_to_each(peers to, word counts, word types, bool wide) {
    uint64_t sum = 0;
    for (int i = 0; types && i < to.count; i++)
        sum += is_present(to, i) ? bytes(count_at(counts, i, wide), handle_at(types, i)) : 0;
    return sum;
}

/* ---- Persistent requests. MPI reuses freed handles, so the tree stays small ---- */

typedef struct {
    word handle;
    uint64_t bytes;
} request;

static pthread_mutex_t requests_lock = PTHREAD_MUTEX_INITIALIZER;
static void *requests;

static int by_handle(const void *one, const void *other) {
    word first = ((const request *)one)->handle, second = ((const request *)other)->handle;
    return (first > second) - (first < second);
}

void sizes_remember(word address, uint64_t size) {
    request *made = malloc(sizeof *made);
    if (!made)
        return;
    *made = (request){handle_at(address, 0), size};
    pthread_mutex_lock(&requests_lock);
    request **kept = tsearch(made, &requests, by_handle);
    if (!kept || *kept != made)
        free(made);
    if (kept)
        (*kept)->bytes = size;
    pthread_mutex_unlock(&requests_lock);
}

static uint64_t started(int count, word handles) {
    uint64_t sum = 0;
    pthread_mutex_lock(&requests_lock);
    for (int i = 0; handles && i < count; i++) {
        request **found = tfind(&(request){handle_at(handles, i), 0}, &requests, by_handle);
        sum += found ? (*found)->bytes : 0;
    }
    pthread_mutex_unlock(&requests_lock);
    return sum;
}

/* ---- The rules. Indices are argument positions in the C binding of the rule's call ---- */

uint64_t sizes_sent(size_rule rule, bool wide, const word *a) {
    if (rule == NOTHING || !may_ask())
        return 0;
    /* With MPI_IN_PLACE, the arguments for receiving say what is sent. */
    bool in_place = a[0] == abi.in_place;
#define COUNT(place) count_of(a[place], wide)
#define IS_RANK(place) ((int)a[place] >= 0) /* and not MPI_PROC_NULL or MPI_ROOT */
#define OWN_COUNT(counts, comm) count_at(a[counts], ask(mpi.Comm_rank, a[comm]), wide)
    switch (rule) {
    case SEND:
        return IS_RANK(3) ? bytes(COUNT(1), a[2]) : 0;
    case PSEND:
        return IS_RANK(4) ? (uint64_t)(int)a[1] * bytes((int64_t)a[2], a[3]) : 0;
    case START:
        return started(1, a[0]);
    case STARTALL:
        return started((int)a[0], a[1]);
    case GET_ACCUMULATE:
        return IS_RANK(6) && handle_of(a[10]) != abi.no_op ? bytes(COUNT(1), a[2]) : 0;
    case FETCH_AND_OP:
        return IS_RANK(3) && handle_of(a[5]) != abi.no_op ? bytes(1, a[2]) : 0;
    case COMPARE_AND_SWAP:
        return IS_RANK(4) ? bytes(2, a[3]) : 0;
    case BCAST:
        return is_root(a[3], a[4]) ? bytes(COUNT(1), a[2]) : 0;
    case REDUCE:
        return IS_RANK(5) ? bytes(COUNT(2), a[3]) : 0;
    case ALLREDUCE:
        return bytes(COUNT(2), a[3]);
    case REDUCE_SCATTER:
        return counts_to_each(members(a[5]), a[2], a[3], wide);
    case REDUCE_SCATTER_BLOCK:
        return same_to_each(members(a[5]), COUNT(2), a[3]);
    case GATHER:
        if (!IS_RANK(6) || (in_place && !is_root(a[6], a[7])))
            return 0;
        /* fall through */
    case ALLGATHER:
        return in_place ? bytes(COUNT(4), a[5]) : bytes(COUNT(1), a[2]);
    case GATHERV:
        if (!IS_RANK(7) || (in_place && !is_root(a[7], a[8])))
            return 0;
        return in_place ? bytes(OWN_COUNT(4, 8), a[6]) : bytes(COUNT(1), a[2]);
    case ALLGATHERV:
        return in_place ? bytes(OWN_COUNT(4, 7), a[6]) : bytes(COUNT(1), a[2]);
    case SCATTER:
        return is_root(a[6], a[7]) ? same_to_each(others(a[7]), COUNT(1), a[2]) : 0;
    case SCATTERV:
        return is_root(a[7], a[8]) ? counts_to_each(others(a[8]), a[1], a[3], wide) : 0;
    case ALLTOALL:
        return same_to_each(others(a[6]), COUNT(in_place ? 4 : 1), a[in_place ? 5 : 2]);
    case ALLTOALLV:
        return counts_to_each(others(a[8]), a[in_place ? 5 : 1], a[in_place ? 7 : 3], wide);
    case ALLTOALLW:
        return types_to_each(others(a[8]), a[in_place ? 5 : 1], a[in_place ? 7 : 3], wide);
    case NEIGHBOR_ALLTOALL:
        return same_to_each(neighbours(a[6]), COUNT(1), a[2]);
    case NEIGHBOR_ALLTOALLV:
        return counts_to_each(neighbours(a[8]), a[1], a[3], wide);
    case NEIGHBOR_ALLTOALLW:
        return types_to_each(neighbours(a[8]), a[1], a[3], wide);
    default:
        return 0;
    }
}
