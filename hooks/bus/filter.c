#include "filter.h"

#include <locale.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNTERS = MAX_PATHS + MAX_LABELS };

_Atomic uint32_t pyroctx_bus_epoch;

typedef struct {
    bool given;
    regex_t compiled;
} pattern;

struct filter {
    pattern include, exclude;
    uint64_t skip, every, seed;
    uint64_t share;         /* the sampled share, out of 2^32; 0 samples all */
    _Atomic uint64_t *seen; /* calls so far, by counter: see filter_sample */
    locale_t utf8;          /* for matching UTF-8 labels; if 0, the program's locale is used */
};

static bool compile(tool *owner, const char *key, pattern *into, char *error, size_t error_size) {
    const char *text = pyroctx_setting(&owner->public, key);
    if (!text)
        return true;
    static const char ANY_CASE[] = "(?i)";
    size_t skip = strncmp(text, ANY_CASE, strlen(ANY_CASE)) ? 0 : strlen(ANY_CASE);
    if (!owner->filter->utf8)
        owner->filter->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", 0);
    locale_t before = uselocale(owner->filter->utf8);
    int status =
        regcomp(&into->compiled, text + skip, REG_EXTENDED | REG_NOSUB | (skip ? REG_ICASE : 0));
    uselocale(before);
    if (status) {
        char cause[128];
        regerror(status, &into->compiled, cause, sizeof cause);
        snprintf(error, error_size, "bad regular expression '%s': %s", text, cause);
    }
    into->given = !status;
    return !status;
}

static uint64_t number(tool *owner, const char *key) {
    const char *text = pyroctx_setting(&owner->public, key);
    return text ? strtoull(text, NULL, 10) : 0;
}

bool filter_create(tool *owner, char *error, size_t error_size) {
    struct filter *made = owner->filter = calloc(1, sizeof *made);
    snprintf(error, error_size, "out of memory");
    if (!made || !compile(owner, "pyroctx.include", &made->include, error, error_size) ||
        !compile(owner, "pyroctx.exclude", &made->exclude, error, error_size))
        return false;
    made->skip = number(owner, "pyroctx.skip");
    made->every = number(owner, "pyroctx.every");
    made->share = number(owner, "pyroctx.share");
    made->seed = number(owner, "pyroctx.seed");
    if (made->skip || made->every || made->share)
        return (made->seen = calloc(COUNTERS, sizeof *made->seen));
    if (!made->include.given && !made->exclude.given) {
        free(made);
        owner->filter = NULL;
    }
    return true;
}

void filter_free(struct filter *filter) {
    if (!filter)
        return;
    if (filter->include.given)
        regfree(&filter->include.compiled);
    if (filter->exclude.given)
        regfree(&filter->exclude.compiled);
    if (filter->utf8)
        freelocale(filter->utf8);
    free(filter->seen);
    free(filter);
}

void filter_forked(struct filter *filter) {
    /* Allocate new pages, since clearing the inherited ones would copy megabytes. */
    _Atomic uint64_t *fresh = filter && filter->seen ? calloc(COUNTERS, sizeof *fresh) : NULL;
    if (fresh) {
        free(filter->seen);
        filter->seen = fresh;
    }
}

static bool matches(const pattern *pattern, const pyroctx_label *name) {
    return regexec(&pattern->compiled, name->text, 0, NULL, 0) == 0;
}

bool filter_excludes(const struct filter *filter, const pyroctx_label *name) {
    if (!filter)
        return false;
    locale_t before = uselocale(filter->utf8);
    bool excludes = (filter->include.given && !matches(&filter->include, name)) ||
                    (filter->exclude.given && matches(&filter->exclude, name));
    uselocale(before);
    return excludes;
}

uint64_t filter_judge(const table *table, const pyroctx_label *name) {
    uint64_t verdict = (uint64_t)table->epoch << 32;
    for (int slot = 0; slot < MAX_TOOLS; slot++) {
        if (!(table->filtered >> slot & 1))
            continue;
        const struct filter *filter = table->tools[slot]->filter;
        if (filter_excludes(filter, name))
            verdict |= 1u << slot;
        else if (filter->seen)
            verdict |= 1u << (MAX_TOOLS + slot);
    }
    POKE(((label *)name)->verdict, verdict);
    return verdict;
}

bool filter_excludes_everywhere(int kind, const pyroctx_label *name) {
    pyroctx_thread *thread = thread_self();
    if (PEEK(thread->busy))
        return true;
    thread_enter(thread);
    const table *table = ACQUIRE(current_table);
    /* Every tool needs a span's name, because it is in the paths of the events inside the span. No
     * filter applies to allocations. */
    toolset tools = PYROCTX_BIT(kind) & PYROCTX_SPANS ? table->present : table->hears[kind];
    if (kind == PYROCTX_ALLOCATE)
        tools |= table->hears[PYROCTX_DEALLOCATE];
    else if (table->filtered)
        tools &= ~(toolset)filter_judge(table, name);
    thread_leave(thread);
    return !tools;
}

static bool takes(const struct filter *filter, const pyroctx_label *name, uint64_t turn) {
    if (turn < filter->skip)
        return false;
    turn -= filter->skip;
    if (filter->every)
        return turn % filter->every == 0;
    return !filter->share ||
           mix(mix(mix(mix(filter->seed) ^ ((label *)name)->hash) ^ turn)) >> 32 < filter->share;
}

/* Whether the skipped calls are over. Counting stops then, so that threads no longer contend for
 * the counter. */
static bool is_warm(const struct filter *filter, uint32_t counter) {
    return LIKELY(PEEK(filter->seen[counter]) >= filter->skip) ||
           atomic_fetch_add_explicit(&filter->seen[counter], 1, memory_order_relaxed) >=
               filter->skip;
}

toolset filter_sample(const table *table, const pyroctx_label *name, toolset tools,
                      uint32_t counter) {
    toolset chosen = 0;
    for (; tools; tools &= tools - 1) {
        int slot = __builtin_ctz(tools);
        const struct filter *filter = table->tools[slot]->filter;
        if (!filter->every && !filter->share) {
            chosen |= (toolset)is_warm(filter, counter) << slot;
            continue;
        }
        uint64_t turn = atomic_fetch_add_explicit(&filter->seen[counter], 1, memory_order_relaxed);
        chosen |= (toolset)takes(filter, name, turn) << slot;
    }
    return chosen;
}

toolset filter_device_work(const table *table, const pyroctx_event *work, toolset tools) {
    for (toolset rest = work->name ? tools & table->filtered : 0; rest; rest &= rest - 1) {
        int slot = __builtin_ctz(rest);
        const struct filter *filter = table->tools[slot]->filter;
        if (filter->skip &&
            !is_warm(filter, pyroctx_child_path(work->path, work->name, PYROCTX_GPU)))
            tools ^= 1u << slot;
    }
    return tools;
}

toolset filter_foresee(const table *table, const pyroctx_label *name, toolset tools,
                       uint32_t path) {
    uint64_t verdict = filter_verdict(table, name);
    tools &= ~(toolset)verdict;
    for (toolset rest = tools & (toolset)verdict >> MAX_TOOLS; rest; rest &= rest - 1) {
        int slot = __builtin_ctz(rest);
        const struct filter *filter = table->tools[slot]->filter;
        tools ^= (toolset)!takes(filter, name, PEEK(filter->seen[path])) << slot;
    }
    return tools;
}
