/* The table of attached tools, and delivery to them.
 *
 * A table is immutable, and swapped whole. A span remembers which tools heard it begin, and only
 * those hear it end. Threads read the table inside their gate (threads.h), so a swapped table and
 * a detached tool are freed once every thread has been seen outside. */
#ifndef PYROCTX_TOOLS_H
#define PYROCTX_TOOLS_H

#include "labels.h"
#include "threads.h"

typedef struct tool {
    pyroctx_tool public;
    int slot;
    char **settings; /* key, value, ..., null */
    struct filter *filter;
    struct file *file;
    /* Null, or frees what the loader has put in `public`. Called when the tool is freed, from
     * pyroctx_bus_unload or from a later load or unload of another tool. */
    void (*release)(struct tool *tool);
    _Atomic uint64_t faults[FAULT_COUNT];
} tool;

/* Slots in calling order, for the begin (or mark) and the end of each kind. */
typedef struct {
    uint8_t count;
    uint8_t first[MAX_TOOLS], last[MAX_TOOLS];
} calling_order;

typedef struct table {
    toolset hears[PYROCTX_KINDS];
    toolset filtered, untimed, all_device_work;
    uint32_t epoch;
    calling_order order[PYROCTX_KINDS];
    tool *tools[MAX_TOOLS];
    struct table *retired;
} table;

extern table *_Atomic current_table;
/* The tools that take new spans: none while paused. */
extern PYROCTX_API _Atomic toolset pyroctx_bus_listening;
/* The same, paused or not. */
extern PYROCTX_API _Atomic toolset pyroctx_bus_attached;
/* Set by the Python extension, which then starts and finishes the tools. */
extern PYROCTX_API _Atomic bool pyroctx_bus_hosted;

typedef const char *tool_opener(pyroctx_tool *tool);

/* Makes a tool that hears nothing until it is attached. `settings` is key, value, ..., null.
 * Takes pyroctx_tool_open from `library` unless `open` is given. On failure it returns null and
 * writes the cause into `error`. */
PYROCTX_API tool *pyroctx_bus_load(const char *library, tool_opener *open,
                                   const char *const *settings, char *error, size_t error_size);
/* Adds tools after those attached. `order`, if not null, holds for each kind the indices into
 * `tools` in the order of their begins, then of their ends: [PYROCTX_KINDS][2][count]. */
PYROCTX_API bool pyroctx_bus_attach(tool *const *tools, int count, const uint8_t *order);
/* Ends their open spans, closes them and finishes their files. Call it without the GIL.
 * Returns false if a thread may still be inside one of them: they must then never be unloaded. */
PYROCTX_API bool pyroctx_bus_detach(tool *const *tools, int count);
PYROCTX_API void pyroctx_bus_unload(tool *tool);
PYROCTX_API bool pyroctx_bus_needs_fences(void);
PYROCTX_API void pyroctx_bus_fault(fault what, toolset tools);

static inline void deliver_begin(const table *table, span *span) {
    const calling_order *order = &table->order[span->event.kind];
    toolset tools = span->tools;
    for (int i = 0; i < order->count; i++) {
        int slot = order->first[i];
        pyroctx_tool *public = &table->tools[slot]->public;
        if (tools >> slot & 1)
            span->data[slot] = public->begin(public, &span->event);
    }
}

/* Turns the span's event into its end, for `tools`. Inside the gate. */
static inline void deliver_end(pyroctx_thread *thread, span *span, uint64_t now, unsigned flags) {
    pyroctx_event *event = &span->event;
    uint64_t began = event->time_ns + span->idle_ns;
    if (UNLIKELY(event->thread != thread || event->thread_id != thread->id))
        flags |= PYROCTX_ELSEWHERE;
    event->elapsed_ns = now > began ? now - began : 0;
    event->time_ns = began + event->elapsed_ns;
    event->flags = (uint16_t)((event->flags & PYROCTX_OVERLAPS) | flags);
    event->thread = thread;
    const table *table = ACQUIRE(current_table);
    const calling_order *order = &table->order[event->kind];
    for (int i = 0; i < order->count; i++) {
        int slot = order->last[i];
        pyroctx_tool *public = &table->tools[slot]->public;
        if (span->tools >> slot & 1)
          public
        ->end(public, event, span->data[slot]);
    }
    if (UNLIKELY(flags & PYROCTX_UNCLOSED) && span->tools)
        pyroctx_bus_fault(FAULT_UNCLOSED, span->tools);
}

/* Copies of open spans, taken to end them for tools that are being detached. */
typedef struct {
    toolset tools;
    span *spans;
    size_t count, capacity;
} leftovers;

void leftovers_take(leftovers *leftovers, span *span);

#endif
