/* A program with every mark of the first release's header. It must never change. */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../connectors/released/pyroctx.h"

static const pyroctx_label *label(const char *text) {
    return pyroctx_intern(text, strlen(text));
}

int main(void) {
    static char owner;
    pyroctx_initialize();
    pyroctx_declare_metadata("grid", "64");
    uint64_t range = pyroctx_start("io");
    if (pyroctx_push("solve") != 0 || pyroctx_push("step") != 1 || pyroctx_pop() != 1)
        return 1;

    const pyroctx_label *name = label("x"), *space = label("Cuda");
    pyroctx_allocate(name, space, 4096, 800);
    pyroctx_begin(&(pyroctx_event){.kind = PYROCTX_REDUCE, .name = name, .device = 1}, &owner);
    pyroctx_emit(&(pyroctx_event){.kind = PYROCTX_GPU,
                                  .name = name,
                                  .path = pyroctx_current_path(),
                                  .time_ns = pyroctx_now(),
                                  .elapsed_ns = 70});
    pyroctx_end(&owner);
    pyroctx_deallocate(space, 4096, true);
    pyroctx_release(name);
    pyroctx_release(space);

    pyroctx_pause();
    pyroctx_mark("hidden");
    pyroctx_resume();
    pyroctx_mark(pyroctx_enabled() ? "on" : "off");
    if (pyroctx_pop() != 0 || pyroctx_pop() != -1)
        return 1;
    pyroctx_stop(range);

    if (!fork()) {
        pyroctx_push("child");
        _exit(pyroctx_pop());
    }
    int status;
    wait(&status);
    pyroctx_finalize();
    return status != 0;
}
