/* A source that sends the device's events with the very times that a test names.
 * As a tool, it prints the time of each pause and resume. */
#include <pyroctx.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void work(const char *name, uint64_t start, uint64_t end, int device, int path, int parent) {
    static pid_t pid;
    pid = pid ? pid : getpid();
    pyroctx_emit(&(pyroctx_event){.kind = PYROCTX_GPU,
                                  .name = pyroctx_intern(name, strlen(name)),
                                  .time_ns = start,
                                  .elapsed_ns = end - start,
                                  .device = device + 1,
                                  .path = path,
                                  .parent = parent,
                                  .thread_id = pid});
}

/* Busy for 1 ns in every 2. */
void many_works(uint64_t start, int count) {
    for (; count--; start += 2)
        work("k", start, start + 1, 0, 0, 0);
}

void caught_up(uint64_t time) {
    pyroctx_emit(&(pyroctx_event){.kind = PYROCTX_CAUGHT_UP, .time_ns = time});
}

void unseen(uint64_t start, uint64_t end) {
    pyroctx_emit(&(pyroctx_event){.kind = PYROCTX_LOST,
                                  .id = PYROCTX_DEVICE_BUSY,
                                  .time_ns = start,
                                  .elapsed_ns = end - start});
}

void window(uint64_t start, uint64_t end) {
    pyroctx_emit(&(pyroctx_event){
        .kind = PYROCTX_WINDOW, .time_ns = start, .elapsed_ns = end - start, .amount = 0.05});
}

void covered(int path, uint64_t start, uint64_t end) {
    pyroctx_emit(&(pyroctx_event){
        .kind = PYROCTX_COVERED, .path = path, .time_ns = start, .elapsed_ns = end - start});
}

int current_path(void) {
    return pyroctx_current_path();
}

void regions(const char *name, int count) {
    while (count--)
        pyroctx_push(name), pyroctx_pop();
}

static void mark(pyroctx_tool *tool, const pyroctx_event *event) {
    dprintf(STDOUT_FILENO, "%llu\n", (unsigned long long)event->time_ns);
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    uint32_t kinds = PYROCTX_BIT(PYROCTX_PAUSE) | PYROCTX_BIT(PYROCTX_RESUME);
    *tool = (pyroctx_tool){PYROCTX_ABI, kinds, .mark = mark};
    return NULL;
}
