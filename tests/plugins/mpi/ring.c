/* Rank 1 is late for each step. Each rank writes to RANK.json what MPI_Wtime saw of its waiting.
 * It is C and C++, and has marks if MARKS is defined. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#ifdef MARKS
#include <pyroctx.h>
#else
#define pyroctx_initialize()
#define pyroctx_push(name)
#define pyroctx_pop()
#endif

int main(int count, char **arguments) {
    MPI_Init(&count, &arguments);
    pyroctx_initialize();
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    double out[100] = {0}, in[100], waited = 0, sum = 0, one = 1;
    MPI_Barrier(MPI_COMM_WORLD);
    for (int step = 0; step < 3; step++) {
        pyroctx_push("step");
        usleep(rank == 1 ? 200000 : 0);
        MPI_Request requests[2];
        MPI_Status statuses[2];
        double before = MPI_Wtime();
        MPI_Irecv(in, 100, MPI_DOUBLE, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(out, 100, MPI_DOUBLE, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, statuses);
        MPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        waited += MPI_Wtime() - before;
        pyroctx_pop();
    }
    char name[32];
    snprintf(name, sizeof name, "%d.json", rank);
    FILE *file = fopen(name, "w");
    fprintf(file, "%.0f", waited * 1e9);
    fclose(file);
    MPI_Finalize();
    return sum != size;
}
