/* The table of attached tools. The bus owns each tool from its load to its unload. Any thread may
 * load, attach, detach or unload.
 *
 * A table is immutable, and is swapped whole. A span records which tools received its begin, and
 * only those tools receive its end. Threads read the table inside the gate (threads.h). So an old
 * table or a detached tool is freed once every thread has been seen outside the gate. */
#ifndef PYROCTX_TOOLS_H
#define PYROCTX_TOOLS_H

#include "labels.h"
#include "threads.h"

typedef struct tool {
    pyroctx_tool public;
    char later_fields[256]; /* a tool built for a newer header writes here before we refuse it */
    int slot;
    char **settings; /* key, value, ..., null */
    struct filter *filter;
    struct file *file;
    /* Null, or frees what the loader has put in `public`. Called when the tool is freed, from
     * pyroctx_bus_unload or from a later load or unload of another tool. */
    void (*release)(struct tool *tool);
    uint64_t last_id_before; /* the last span id before the tool was attached */
    unsigned noted;          /* see tools_note */
    bool closed, lingers;    /* these two and `unloaded` belong to detach.c */
    _Atomic bool unloaded;
    _Atomic uint64_t faults[FAULT_COUNT];
} tool;

/* Slots in calling order, for the begin (or mark) and the end of each kind. */
typedef struct {
    uint8_t count;
    uint8_t first[MAX_TOOLS], last[MAX_TOOLS];
} calling_order;

typedef struct table {
    toolset hears[PYROCTX_KINDS];
    toolset present, filtered, untimed, needing_ids, all_device_work, every_pause;
    uint32_t epoch;
    calling_order order[PYROCTX_KINDS];
    tool *tools[MAX_TOOLS];
    struct table *retired;
} table;

extern table *_Atomic current_table;
/* The tools that receive new spans, which is none while paused. pauses.h says where this word is
 * stored. */
extern PYROCTX_API _Atomic toolset *_Atomic pyroctx_bus_switch;
#define pyroctx_bus_listening (*PEEK(pyroctx_bus_switch))
/* The attached tools, whether or not they are paused. */
extern PYROCTX_API _Atomic toolset pyroctx_bus_attached;
/* The kinds that at least one attached tool receives. */
extern PYROCTX_API _Atomic uint32_t pyroctx_bus_kinds_heard;
/* Set by the Python extension, which then starts and finishes the tools. */
extern PYROCTX_API _Atomic bool pyroctx_bus_hosted;

typedef const char *tool_opener(pyroctx_tool *tool);

/* Creates a tool, which receives nothing until it is attached. `settings` is key, value, ..., null.
 * If `open` is null, the pyroctx_tool_open of `library` is used. On failure it returns null and
 * writes the cause into `error`. */
PYROCTX_API tool *pyroctx_bus_load(const char *library, tool_opener *open,
                                   const char *const *settings, char *error, size_t error_size);
/* Attaches tools after the ones already attached. `order` is null, or an array
 * [PYROCTX_KINDS][2][count] of indices into `tools`. For each kind, it gives the order of the
 * begins and then the order of the ends. */
PYROCTX_API bool pyroctx_bus_attach(tool *const *tools, int count, const uint8_t *order);
/* Ends the tools' open spans, closes the tools and finishes their files. Call it without the GIL.
 * Returns false if it gave up waiting for a thread that is stuck in a callback. */
PYROCTX_API bool pyroctx_bus_detach(tool *const *tools, int count);
/* Frees a tool that is not attached. If a stuck thread can still reach the tool, it is freed after
 * that thread has left. */
PYROCTX_API void pyroctx_bus_unload(tool *tool);
PYROCTX_API void pyroctx_bus_fault(fault what, toolset tools);

/* Adds a note to each running tool's file, at most once for each `cause`, which is a single bit. */
void tools_note(unsigned cause, const char *text);

/* The steps of a detach, for detach.c. After tools_stop_listening, the tools receive no new events.
 * tools_remove returns the old tables, which no thread can pick up any more. Pass them to
 * tables_retire. */
void tools_stop_listening(toolset gone);
table *tools_remove(toolset gone);
void tables_retire(table *unused, bool nobody_inside);
void tool_silence(tool *tool);
void tool_free(tool *tool);

#endif
