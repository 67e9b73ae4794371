/* Include, exclude, skip and sampling, for each tool apart. Called inside the gate, on any thread.
 * A label caches which tools exclude it, with the epoch of the table that decided. */
#ifndef PYROCTX_FILTER_H
#define PYROCTX_FILTER_H

#include "nesting.h"

/* The epoch of the current table, for those who are outside the gate. */
extern PYROCTX_API _Atomic uint32_t pyroctx_bus_epoch;

/* Reads the settings "pyroctx.include", ".exclude", ".skip", ".every", ".share" and ".seed". */
bool filter_create(tool *tool, char *error, size_t error_size);
void filter_free(struct filter *filter);
/* A forked child counts its calls from the start, as a spawned one does. */
void filter_forked(struct filter *filter);
bool filter_excludes(const struct filter *filter, const pyroctx_label *name);
/* Whether no listening tool takes such an event, whatever its sampler says. Outside the gate. */
bool filter_excludes_everywhere(int kind, const pyroctx_label *name);
uint64_t filter_judge(const table *table, const pyroctx_label *name);
/* Calls are counted for each path, so that no row is missed where names or callers alternate.
 * Instants have no path, and are counted for each name, from MAX_PATHS on. */
toolset filter_sample(const table *table, const pyroctx_label *name, toolset tools,
                      uint32_t counter);
/* Which of `tools` would hear the next span on `path`, which is 0 if it is new. Counts nothing. */
toolset filter_foresee(const table *table, const pyroctx_label *name, toolset tools, uint32_t path);
/* For `tools` with PYROCTX_ALL_DEVICE_WORK: those that have skipped enough of this work's path. */
toolset filter_device_work(const table *table, const pyroctx_event *work, toolset tools);

/* A verdict holds, from the top bit down: the table's epoch (32 bits), the tools that count calls
 * of the name (16), and the tools that exclude it (16). */
static inline uint64_t filter_verdict(const table *table, const pyroctx_label *name) {
    uint64_t verdict = PEEK(((label *)name)->verdict);
    return LIKELY(verdict >> 32 == table->epoch) ? verdict : filter_judge(table, name);
}

static inline toolset filter_span(const table *table, const pyroctx_label *name, uint64_t verdict,
                                  toolset tools, uint32_t path) {
    tools &= ~(toolset)verdict;
    toolset sampling = tools & (toolset)verdict >> MAX_TOOLS;
    return sampling ? (tools & ~sampling) | filter_sample(table, name, sampling, path) : tools;
}

/* For an instant. */
static inline toolset filter_apply(const table *table, const pyroctx_label *name, uint64_t verdict,
                                   toolset tools) {
    return filter_span(table, name, verdict, tools, MAX_PATHS + name->id);
}

/* The whole of a begin whose name every tool is known to exclude. It needs no gate, and takes over
 * no reference, so it leaves a counted label alone. False: call the bus. */
static inline bool stack_push_if_filtered(stack *stack, const pyroctx_label *name,
                                          const void *owner, uint32_t mode) {
    uint64_t verdict = PEEK(((label *)name)->verdict);
    if ((PEEK(pyroctx_bus_listening) & ~(toolset)verdict) ||
        verdict >> 32 != PEEK(pyroctx_bus_epoch) || stack->top == stack->last ||
        label_is_counted(name))
        return false;
    stack_push(stack, owner, mode);
    return true;
}

#endif
