/* A native tool: counts the calls of each path that take longer than a limit.
 *
 *     cc -shared -fPIC slow.c $(pyroctx c-flags) -o slow.so
 *     PYROCTX_TOOLS_LIBS=timer,./slow.so PYROCTX_SLOW_LIMIT_NS=1000 ./marks
 */
#include <pyroctx.h>
#include <stdlib.h>

static uint64_t limit_ns;

static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    (void)data;
    uint64_t *slow_calls = pyroctx_row(tool, event->thread, event->path); /* the thread's own */
    if (slow_calls && event->elapsed_ns > limit_ns)
        ++*slow_calls;
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    const char *text = pyroctx_setting(tool, "limit_ns");
    char *rest;
    limit_ns = strtoull(text ? text : "1000000", &rest, 10);
    if (*rest)
        return "PYROCTX_SLOW_LIMIT_NS must be a whole number";
    tool->abi = PYROCTX_ABI;
    tool->kinds = PYROCTX_SPANS;
    tool->flags = PYROCTX_NEEDS_FENCES;
    tool->end = end;
    pyroctx_record(tool, "slow", 1, "slow_calls:sum"); /* reports gain this column */
    return NULL;
}
