/* Stands for a Kokkos with tuning, which Debian's lacks. It looks the functions up and calls them
 * in the order of Kokkos 4.6, and like that it picks another team size if it finds a tuner. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    size_t variable;
    int64_t number, text[7];
    void *about;
} value;

typedef struct {
    size_t variable;
    int goal;
} goal;

static void *tool;
static void (*request)(size_t, size_t, const value *, size_t, value *);

#define CALL(name, parameters, ...)                                               \
    do {                                                                          \
        void(*function) parameters = tool ? dlsym(tool, "kokkosp_" #name) : NULL; \
        if (function)                                                             \
            function(__VA_ARGS__);                                                \
    } while (0)

void start(void) {
    const char *list = getenv("KOKKOS_TOOLS_LIBS");
    char *first = list ? strndup(list, strcspn(list, ";")) : NULL;
    tool = first ? dlopen(first, RTLD_NOW | RTLD_GLOBAL) : NULL;
    request = tool ? dlsym(tool, "kokkosp_request_values") : NULL;
    free(first);
    CALL(init_library, (int, uint64_t, uint32_t, void *), 0, 20240906, 0, NULL);
    CALL(declare_input_type, (const char *, size_t, void *), "kernel", 1, NULL);
    CALL(declare_output_type, (const char *, size_t, void *), "team", 2, NULL);
}

void run(void) {
    value wanted[2] = {{.number = request ? 4 : 1}};
    CALL(begin_context, (size_t), 7);
    CALL(declare_optimization_goal, (size_t, goal), 7, (goal){2, 1});
    if (request)
        request(7, 0, NULL, 2, wanted);
    CALL(end_context, (size_t, value), 7, (value){.number = 9});
    printf("team size %d, vector length %d\n", (int)wanted[0].number, (int)wanted[1].number);
    fflush(stdout);
}

int main(void) {
    start();
    run();
    CALL(finalize_library, (void));
}
