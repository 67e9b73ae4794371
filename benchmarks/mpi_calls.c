/* Prints the ns that the tools add to an MPI call: to one of point-to-point, then to a collective.
 * The two sides take turns in one process, since an address taken before the tools start is MPI's
 * own. */
#include <mpi.h>
#include <pyroctx.h>
#include <stdio.h>

enum { ROUNDS = 300, REPEATS = 1000 };

typedef struct {
    __typeof__(&MPI_Isend) isend;
    __typeof__(&MPI_Irecv) irecv;
    __typeof__(&MPI_Waitall) waitall;
    __typeof__(&MPI_Allreduce) allreduce;
} functions;

static double out[8], in[8];

__attribute__((noipa)) static functions look_up(void) {
    return (functions){MPI_Isend, MPI_Irecv, MPI_Waitall, MPI_Allreduce};
}

static double exchange(const functions *mpi) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    double before = MPI_Wtime();
    for (int i = 0; i < REPEATS; i++) {
        mpi->irecv(in, 8, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &requests[0]);
        mpi->isend(out, 8, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &requests[1]);
        mpi->waitall(2, requests, statuses);
    }
    return (MPI_Wtime() - before) / (3 * REPEATS);
}

static double reduce(const functions *mpi) {
    double before = MPI_Wtime();
    for (int i = 0; i < REPEATS; i++)
        mpi->allreduce(out, in, 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_SELF);
    return (MPI_Wtime() - before) / REPEATS;
}

static double added_ns(double (*measure)(const functions *), const functions sides[2]) {
    double least[2] = {1, 1};
    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        double seconds = measure(&sides[turn % 2]);
        least[turn % 2] = seconds < least[turn % 2] ? seconds : least[turn % 2];
    }
    return (least[1] - least[0]) * 1e9;
}

int main(void) {
    MPI_Init(NULL, NULL);
    functions sides[2] = {look_up()};
    pyroctx_initialize();
    sides[1] = look_up();
    if (sides[0].isend == sides[1].isend) {
        fputs("the tools did not redirect MPI\n", stderr);
        return 1;
    }
    printf("%f ", added_ns(exchange, sides));
    printf("%f\n", added_ns(reduce, sides));
    return MPI_Finalize();
}
