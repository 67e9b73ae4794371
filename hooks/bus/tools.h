/* The table of attached tools.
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
    char later_fields[256]; /* a tool of a newer header fills these in before we can refuse it */
    int slot;
    char **settings; /* key, value, ..., null */
    struct filter *filter;
    struct file *file;
    /* Null, or frees what the loader has put in `public`. Called when the tool is freed, from
     * pyroctx_bus_unload or from a later load or unload of another tool. */
    void (*release)(struct tool *tool);
    uint64_t last_id_before; /* the last span id from before it was attached */
    unsigned noted;          /* see tools_note */
    bool closed, lingers;    /* these three are detach.c's */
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
/* The tools that take new spans: none while paused. pauses.h says where that word lies. */
extern PYROCTX_API _Atomic toolset *_Atomic pyroctx_bus_switch;
#define pyroctx_bus_listening (*PEEK(pyroctx_bus_switch))
/* The same, paused or not. */
extern PYROCTX_API _Atomic toolset pyroctx_bus_attached;
/* The kinds that some attached tool hears. */
extern PYROCTX_API _Atomic uint32_t pyroctx_bus_kinds_heard;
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
 * Returns false if a thread is stuck in a callback, and could not be waited for. */
PYROCTX_API bool pyroctx_bus_detach(tool *const *tools, int count);
/* Frees a tool that is not attached: at once, or when such a thread has left. */
PYROCTX_API void pyroctx_bus_unload(tool *tool);
PYROCTX_API void pyroctx_bus_fault(fault what, toolset tools);

/* Adds a sentence to the file of each running tool that has had none for this `cause`, a bit. */
void tools_note(unsigned cause, const char *text);

/* The steps of a detach, for detach.c. After the first, the tools take no new events. The second
 * returns the tables that no thread will pick up any more, for the third. */
void tools_stop_listening(toolset gone);
table *tools_remove(toolset gone);
void tables_retire(table *unused, bool nobody_inside);
void tool_silence(tool *tool);
void tool_free(tool *tool);

#endif
