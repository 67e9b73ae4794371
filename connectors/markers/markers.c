/* rocTX and NVTX: the same five calls under two sets of names, which the settings give. */
#include "markers.h"

#include <dlfcn.h>
#include <stdlib.h>

uint64_t markers_begin(pyroctx_tool *tool, const pyroctx_event *event) {
    const library *calls = tool->context;
    if (event->flags & PYROCTX_OVERLAPS)
        return calls->start(event->name->text);
    calls->push(event->name->text);
    return 0;
}

void markers_end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t range) {
    const library *calls = tool->context;
    if (event->flags & PYROCTX_OVERLAPS)
        calls->stop(range);
    /* A pop on a thread that did not push is fatal under rocprofv3. */
    else if (!(event->flags & PYROCTX_ELSEWHERE))
        calls->pop();
}

void markers_mark(pyroctx_tool *tool, const pyroctx_event *event) {
    const library *calls = tool->context;
    calls->mark(event->name ? event->name->text : "");
}

static void close_tool(pyroctx_tool *tool) {
    free(tool->context);
}

static void *symbol(const pyroctx_tool *tool, void *handle, const char *role) {
    const char *name = pyroctx_setting(tool, role);
    return name ? dlsym(handle, name) : NULL;
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    void *handle = dlopen(pyroctx_setting(tool, "library"), RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return dlerror();
    library found = {
        symbol(tool, handle, "push"),   symbol(tool, handle, "pop"),  symbol(tool, handle, "start"),
        symbol(tool, handle, "stop"),   symbol(tool, handle, "mark"), symbol(tool, handle, "pause"),
        symbol(tool, handle, "resume"),
    };
    if (!found.push || !found.pop || !found.start || !found.stop || !found.mark)
        return "the library lacks one of the five marker functions";
    if (!(tool->context = malloc(sizeof found)))
        return "out of memory";
    *(library *)tool->context = found;
    tool->abi = PYROCTX_ABI;
    tool->kinds = PYROCTX_SPANS | PYROCTX_BIT(PYROCTX_MARK);
    tool->flags = PYROCTX_UNTIMED_SPANS; /* the profiler takes its own times */
    tool->begin = markers_begin;
    tool->end = markers_end;
    tool->mark = markers_mark;
    tool->close = close_tool;
    if (found.pause && found.resume)
        pausing_take_over(tool);
    return NULL;
}
