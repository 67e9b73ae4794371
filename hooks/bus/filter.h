/* Include, exclude and sampling, for each tool apart. Called inside the gate, on any thread.
 * A label caches which tools exclude it, with the epoch of the table that decided. */
#ifndef PYROCTX_FILTER_H
#define PYROCTX_FILTER_H

#include "tools.h"

/* Reads the settings "pyroctx.include", ".exclude", ".every", ".share" and ".seed". */
bool filter_create(tool *tool, char *error, size_t error_size);
void filter_free(struct filter *filter);
bool filter_excludes(const struct filter *filter, const pyroctx_label *name);
uint64_t filter_judge(const table *table, const pyroctx_label *name);
toolset filter_sample(const table *table, const pyroctx_label *name, toolset tools);

/* A verdict is the epoch, the tools that sample, and the tools that exclude. */
static inline uint64_t filter_verdict(const table *table, const pyroctx_label *name) {
    uint64_t verdict = PEEK(((label *)name)->verdict);
    return LIKELY(verdict >> 32 == table->epoch) ? verdict : filter_judge(table, name);
}

static inline toolset filter_apply(const table *table, const pyroctx_label *name, uint64_t verdict,
                                   toolset tools) {
    tools &= ~(toolset)verdict;
    toolset sampling = tools & (toolset)verdict >> MAX_TOOLS;
    return sampling ? (tools & ~sampling) | filter_sample(table, name, sampling) : tools;
}

#endif
