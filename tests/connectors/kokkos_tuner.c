/* A Kokkos tool with all that is no event: tuning, arguments and help. It prints what it hears.
 * With WATCHES it chooses no value. With FENCES it declines Kokkos's fences, and makes its own. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SAY(format, ...) (printf(NAME ": " format "\n", __VA_ARGS__), fflush(stdout))

typedef struct {
    size_t variable;
    union {
        int64_t number;
        char text[64];
    };
    void *about;
} value;

typedef struct {
    size_t variable;
    int goal;
} goal;

typedef struct {
    char name[64];
} space;

void kokkosp_parse_args(int count, char **arguments) {
    for (int option; (option = getopt(count, arguments, "n:")) != -1;)
        SAY("option %c %s", option, strtok(optarg, ","));
    SAY("%d arguments", count - 1);
}

void kokkosp_print_help(char *program) {
    SAY("help for %s", strrchr(program, '/') + 1);
}

void kokkosp_declare_input_type(const char *name, size_t id, void *about) {
    SAY("input %s %zu", name, id);
}

void kokkosp_declare_output_type(const char *name, size_t id, void *about) {
    SAY("output %s %zu", name, id);
}

#ifndef WATCHES
void kokkosp_request_values(size_t context, size_t inputs, const value *given, size_t outputs,
                            value *wanted) {
    if (outputs > 1) /* a call of its own exported function, which ours must not capture */
        ((__typeof__(&kokkosp_request_values) volatile){kokkosp_request_values})(
            context, inputs, given, outputs - 1, wanted + 1);
    wanted->number = 2;
}
#endif

void kokkosp_begin_context(size_t context) {
    SAY("context %zu", context);
}

void kokkosp_end_context(size_t context, value reached) {
    SAY("end of context %zu at %ld", context, (long)reached.number);
}

void kokkosp_declare_optimization_goal(size_t context, goal aim) {
    SAY("goal %zu %zu %d", context, aim.variable, aim.goal);
}

void kokkosp_dual_view_sync(const char *name, const void *address, bool to_device) {
    SAY("sync %s %d %d", name, address != NULL, to_device);
}

void kokkosp_dual_view_modify(const char *name, const void *address, bool on_device) {
    SAY("modify %s %d %d", name, address != NULL, on_device);
}

void kokkosp_begin_deep_copy(space to, const char *to_name, const void *to_address, space from,
                             const char *from_name, const void *from_address, uint64_t size) {
    SAY("copy %s %s %d", to_name, from_name,
        to_address && from_address && to_address != from_address);
}

void kokkosp_end_deep_copy(void) {
}

#ifdef FENCES
typedef struct {
    void (*fence)(uint32_t), (*unused[31])(void);
} actions;
static actions kokkos;

void kokkosp_request_tool_settings(uint32_t count, bool *fences) {
    *fences = false;
}

void kokkosp_provide_tool_programming_interface(uint32_t count, actions given) {
    kokkos = given;
}

void kokkosp_begin_parallel_for(const char *name, uint32_t device, uint64_t *id) {
    kokkos.fence(device);
}

void kokkosp_end_parallel_for(uint64_t id) {
    kokkos.fence(0);
}
#endif
