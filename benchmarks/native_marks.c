/* Prints the ns of a push and a pop. Arguments: a library, and its push and pop functions. */
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int count, char **arguments) {
    enum { CALLS = 500000 };
    void *library = count == 4 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    if (!library)
        return 1;
    int (*push)(const char *) = dlsym(library, arguments[2]);
    int (*pop)(void) = dlsym(library, arguments[3]);
    void (*initialize)(void) = dlsym(library, "pyroctx_initialize");
    if (initialize)
        initialize();
    push("the first mark starts the tools"), pop();
    double began = now();
    for (int i = 0; i < CALLS; i++)
        push("ncclAllReduce"), pop();
    printf("%f\n", (now() - began) / CALLS);
}
