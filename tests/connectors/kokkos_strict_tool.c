/* A Kokkos tool that is as touchy as upstream's together. It writes each call to NAME.log. */
#include <assert.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    char name[64];
} space;

static FILE *file;
static uint64_t stack[512], last_id = FIRST_ID;
static int depth, kernels;
static atomic_int inside;

#define LOG(...)                                \
    do {                                        \
        assert(inside++ == 0 && file);          \
        fprintf(file, __VA_ARGS__);             \
        fputc('\n', file);                      \
        assert(fflush(file) == 0 && !--inside); \
    } while (0)

static uint64_t push(void) {
    assert(depth < 512);
    return stack[depth++] = ++last_id;
}

static void pop(uint64_t id) {
    assert(depth > 0 && stack[--depth] == id);
}

void kokkosp_init_library(int place, uint64_t version, uint32_t count, void *devices) {
    file = fopen(NAME ".log", "a");
    LOG("init %d", place);
}

void kokkosp_finalize_library(void) {
    assert(depth == 0);
    LOG("finalize");
}

void kokkosp_parse_args(int count, char **arguments) {
    for (int i = 1; i < count; i++)
        LOG("argument %s", arguments[i]);
}

#ifdef NO_FENCES
void kokkosp_request_tool_settings(uint32_t count, bool *fences) {
    *fences = false;
}
#endif

void kokkosp_begin_parallel_for(const char *name, uint32_t device, uint64_t *id) {
    assert(*name && kernels++ == 0);
    *id = push();
    LOG("kernel %s on %#x", name, device);
}

void kokkosp_end_parallel_for(uint64_t id) {
    kernels--;
    pop(id);
    LOG("end %" PRIu64, id);
}

/* Calls of its own exported functions, which a tool that Kokkos loaded earlier would capture. */
void kokkosp_begin_parallel_reduce(const char *name, uint32_t device, uint64_t *id) {
    kokkosp_begin_parallel_for(name, device, id);
}

void kokkosp_end_parallel_reduce(uint64_t id) {
    static void (*volatile end)(uint64_t) = kokkosp_end_parallel_for;
    end(id);
}

void kokkosp_push_profile_region(const char *name) {
    push();
    stack[depth - 1] = 0;
    LOG("push %s", name);
}

void kokkosp_pop_profile_region(void) {
    pop(0);
    LOG("pop");
}

void kokkosp_begin_fence(const char *name, uint32_t device, uint64_t *id) {
    *id = push();
    LOG("fence %s", name);
}

void kokkosp_end_fence(uint64_t id) {
    pop(id);
}

void kokkosp_create_profile_section(const char *name, uint32_t *id) {
    static uint32_t sections = 70;
    LOG("section %s is %u", name, *id = sections++);
}

void kokkosp_start_profile_section(uint32_t id) {
    LOG("start %u", id);
}

void kokkosp_stop_profile_section(uint32_t id) {
    LOG("stop %u", id);
}

void kokkosp_destroy_profile_section(uint32_t id) {
    LOG("destroy %u", id);
}

void kokkosp_allocate_data(space in, const char *name, const void *address, uint64_t size) {
    LOG("allocate %s %s %" PRIu64, in.name, name, size);
}

void kokkosp_deallocate_data(space in, const char *name, const void *address, uint64_t size) {
    LOG("free %s %s %" PRIu64, in.name, name, size);
}

void kokkosp_begin_deep_copy(space to, const char *to_name, const void *to_address, space from,
                             const char *from_name, const void *from_address, uint64_t size) {
    LOG("copy %s %s from %s %s %" PRIu64, to.name, to_name, from.name, from_name, size);
}

void kokkosp_profile_event(const char *name) {
    LOG("mark %s", name);
}

void kokkosp_declare_metadata(const char *key, const char *value) {
    LOG("metadata %s=%s", key, value);
}
