/* A native tool that uses all that the first release's header offers one. It must never change. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../connectors/released/pyroctx.h"

typedef struct {
    uint64_t ends, below, longest_ns;
} row;

static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *event) {
    ++*(uint64_t *)pyroctx_local(tool, event->thread, sizeof(uint64_t));
    return event->time_ns;
}

static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t began) {
    if (event->time_ns - began != event->elapsed_ns || event->thread != pyroctx_self() ||
        pyroctx_parent_path(event->path) != event->parent ||
        pyroctx_child_path(event->parent, event->name, event->kind) != event->path ||
        strcmp(pyroctx_label_of(event->name->id)->text, event->name->text))
        pyroctx_warn("wrong end of %s", event->name->text);
    row *own = pyroctx_row(tool, event->thread, event->path);
    own->ends += (uintptr_t)tool->context;
    own->below++;
    if (event->elapsed_ns > own->longest_ns)
        own->longest_ns = event->elapsed_ns;
}

static void mark(pyroctx_tool *tool, const pyroctx_event *event) {
    printf("%d", event->kind);
    if (event->kind < PYROCTX_PAUSE)
        printf(" %s %s %lu", event->name->text, event->space ? event->space->text : "-",
               (unsigned long)event->nbytes);
    puts("");
    fflush(stdout);
    if (event->kind != PYROCTX_MARK)
        return;
    uint32_t *record = pyroctx_append(tool, PYROCTX_OWN_RECORD, 8);
    pyroctx_define_label(tool, record[0] = event->name->id);
    pyroctx_define_path(tool, record[1] = event->path);
    pyroctx_evict(tool, record, 8);
}

static void flush(pyroctx_tool *tool) {
    pyroctx_warn("flushed");
}

static void forked(pyroctx_tool *tool) {
    pyroctx_warn("forked");
}

static void finish(pyroctx_tool *tool) {
    pyroctx_note(tool, "the old tool closed");
}

const char *pyroctx_tool_open(pyroctx_tool *tool) {
    const char *step = pyroctx_setting(tool, "step"), *loud = pyroctx_setting(tool, "loud");
    if (!step || !loud || strcmp(loud, "1") || pyroctx_setting(tool, "other"))
        return "wrong settings";
    *tool = (pyroctx_tool){
        .abi = PYROCTX_ABI,
        .kinds = PYROCTX_BIT(PYROCTX_KINDS) - 1,
        .flags = PYROCTX_NEEDS_FENCES | PYROCTX_UNTIMED_BLOCKS,
        .context = (void *)(uintptr_t)atoi(step),
        .begin = begin,
        .end = end,
        .mark = mark,
        .flush = flush,
        .forked = forked,
        .close = finish,
    };
    pyroctx_record(tool, "old", 1, "ends:sum below:tree longest_ns:max");
    return NULL;
}
