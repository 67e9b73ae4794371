/* Calls a Kokkos tool as Kokkos does, and prints the least ns for one step of a workload.
 * usage: from_c LIBRARY kernels|steps THREADS */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 400, STEPS = 1000, MAX_THREADS = 2 };

typedef struct {
    char name[64];
} space;

static void (*begin)(const char *, uint32_t, uint64_t *), (*end)(uint64_t);
static void (*push)(const char *), (*pop)(void);
static void (*allocate)(space, const char *, const void *, uint64_t);
static void (*deallocate)(space, const char *, const void *, uint64_t);

static const char *const names[] = {"axpy", "dot", "CG::spmv", "CG::update_residual"};
static pthread_barrier_t together;
static int whole_steps;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e9 * time.tv_sec + time.tv_nsec;
}

static void kernel(int turn) {
    uint64_t id;
    begin(names[turn % 4], 0, &id);
    end(id);
}

/* A region with one temporary view and four kernels. */
static void step(void) {
    static const space host = {"Host"};
    char view;
    push("iteration");
    allocate(host, "temporary", &view, 8000);
    for (int turn = 0; turn < 4; turn++)
        kernel(turn);
    deallocate(host, "temporary", &view, 8000);
    pop();
}

/* From the first thread's start to the last one's end, so that taking turns on a core shows. */
static double starts[ROUNDS][MAX_THREADS], ends[ROUNDS][MAX_THREADS];

/* A core for each thread: the scheduler is slow to part two that wake each other. */
static cpu_set_t allowed;

static void take_core(int number) {
    int core = 0;
    while (core < CPU_SETSIZE - 1 && (!CPU_ISSET(core, &allowed) || number--))
        core++;
    cpu_set_t one = {0};
    CPU_SET(core, &one);
    sched_setaffinity(0, sizeof one, &one);
}

static void *work(void *number) {
    take_core((int)(intptr_t)number);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_barrier_wait(&together);
        starts[round][(intptr_t)number] = now();
        for (int turn = 0; turn < STEPS; turn++)
            whole_steps ? step() : kernel(turn);
        ends[round][(intptr_t)number] = now();
    }
    return NULL;
}

int main(int count, char **arguments) {
    void *tool = count == 4 ? dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
    if (!tool)
        return fprintf(stderr, "%s\n", dlerror()), 2;
    whole_steps = strcmp(arguments[2], "steps") == 0;
    int last = atoi(arguments[3]) > 1;
    begin = dlsym(tool, "kokkosp_begin_parallel_for");
    end = dlsym(tool, "kokkosp_end_parallel_for");
    push = dlsym(tool, "kokkosp_push_profile_region");
    pop = dlsym(tool, "kokkosp_pop_profile_region");
    allocate = dlsym(tool, "kokkosp_allocate_data");
    deallocate = dlsym(tool, "kokkosp_deallocate_data");
    void (*initialize)(int, uint64_t, uint32_t, void *) = dlsym(tool, "kokkosp_init_library");
    void (*finalize)(void) = dlsym(tool, "kokkosp_finalize_library");

    initialize(0, 20240906, 0, NULL);
    sched_getaffinity(0, sizeof allowed, &allowed);
    pthread_t other;
    pthread_barrier_init(&together, NULL, last + 1);
    if (last)
        pthread_create(&other, NULL, work, (void *)1);
    work(0);
    if (last)
        pthread_join(other, NULL);
    finalize();

    double least = 1e18;
    for (int round = 0; round < ROUNDS; round++) {
        double *from = starts[round], *to = ends[round];
        double took = to[to[last] > to[0]] - from[from[last] < from[0]];
        least = took < least ? took : least;
    }
    printf("\n%f\n", least / STEPS / (last + 1));
}
