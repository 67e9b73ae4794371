/* Each tool's filter: include, exclude, skip and sampling. A tool owns its filter. Any thread may
 * call the functions that take a table, from inside the gate. Each label caches a "verdict": which
 * tools exclude it, and the epoch of the table for which that was computed. */
#ifndef PYROCTX_FILTER_H
#define PYROCTX_FILTER_H

#include "nesting.h"

/* The epoch of the current table, for code that runs outside the gate. */
extern PYROCTX_API _Atomic uint32_t pyroctx_bus_epoch;

/* Reads the settings "pyroctx.include", ".exclude", ".skip", ".every", ".share" and ".seed". */
bool filter_create(tool *tool, char *error, size_t error_size);
void filter_free(struct filter *filter);
/* Resets the call counters, so that a forked child counts from 0 as a spawned one does. */
void filter_forked(struct filter *filter);
bool filter_excludes(const struct filter *filter, const pyroctx_label *name);
/* Whether no tool needs this name for an event of this kind, ignoring samplers. Call it outside the
 * gate. */
bool filter_excludes_everywhere(int kind, const pyroctx_label *name);
uint64_t filter_judge(const table *table, const pyroctx_label *name);
/* Counts one call, and returns those of `tools` that sample it. For a span, `counter` is its path,
 * so that no row is missed where names or callers alternate. An instant has no path of its own, so
 * its `counter` is MAX_PATHS plus its label's id. */
toolset filter_sample(const table *table, const pyroctx_label *name, toolset tools,
                      uint32_t counter);
/* Returns those of `tools` that would receive the next span on `path`, without counting a call.
 * `path` is 0 for a new path. */
toolset filter_foresee(const table *table, const pyroctx_label *name, toolset tools, uint32_t path);
/* Returns those of `tools` that are past their skipped calls for this work's path. All `tools` have
 * PYROCTX_ALL_DEVICE_WORK. */
toolset filter_device_work(const table *table, const pyroctx_event *work, toolset tools);

/* A verdict holds, from the top bit down: the table's epoch (32 bits), the tools that skip or
 * sample calls of the name (16), and the tools that exclude the name (16). */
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

/* Like filter_span, for an instant. */
static inline toolset filter_apply(const table *table, const pyroctx_label *name, uint64_t verdict,
                                   toolset tools) {
    return filter_span(table, name, verdict, tools, MAX_PATHS + name->id);
}

/* The fast path for a begin whose name every tool is known to exclude. It needs no gate. It does
 * not release a reference, so it rejects counted labels. If it returns false, call the bus. */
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
