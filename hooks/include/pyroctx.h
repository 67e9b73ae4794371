/* The C interface of pyroctx. Use it to mark a program, to send events from a library, or to write
 * a native tool.
 *
 * Link against libpyroctx.so, which needs no Python. That library is the "bus": it delivers events
 * to the tools. If you need only marks, pyroctx_marks.h has them with nothing to link.
 *
 * Any thread may call any function here unless its comment says otherwise. No function may be
 * called from a signal handler. The bus owns every label, event, tool and record. Later versions
 * only add functions, kinds, flags and trailing fields. */
#ifndef PYROCTX_H
#define PYROCTX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The bus loads tools that were built for this version of the header, or for an earlier one. */
#define PYROCTX_ABI 3
#define PYROCTX_API __attribute__((visibility("default")))

/* ---- Marking a program. These work like the Python functions of the same purpose ---- */

#ifndef PYROCTX_MARKS_H                         /* that header defines the same ten functions */
PYROCTX_API int pyroctx_push(const char *name); /* returns the 0-based level */
PYROCTX_API int pyroctx_pop(void);              /* returns the level closed, or -1 */
PYROCTX_API uint64_t pyroctx_start(const char *name);
PYROCTX_API void pyroctx_stop(uint64_t range_id);
PYROCTX_API void pyroctx_mark(const char *name);
PYROCTX_API void pyroctx_count(const char *name, double amount);
PYROCTX_API void pyroctx_declare_metadata(const char *key, const char *value);
PYROCTX_API void pyroctx_pause(void);
PYROCTX_API void pyroctx_resume(void);
PYROCTX_API bool pyroctx_enabled(void);
#endif

/* These start and finish the tools named in PYROCTX_TOOLS_LIBS, in a program with no Python in it.
 * Calling either one twice is harmless, and both do nothing in a process that has imported pyroctx.
 * An invalid choice of tools ends the program with status 2. exit() also finishes the tools. */
PYROCTX_API void pyroctx_initialize(void);
PYROCTX_API void pyroctx_finalize(void);

/* ---- Events ---- */

/* Every kind of event: its constant, its name in files and reports, and whether it is a span. A
 * span has a duration, and reaches a tool's `begin` and `end` callbacks. Any other event is an
 * instant, and reaches `mark`.
 *
 * Files store a kind as its index in this table, so a new kind goes last and needs a new
 * PYROCTX_ABI. A tool never receives a kind that is newer than its header. hooks/kinds.py reads
 * these lines too. */
#define PYROCTX_EACH_KIND(X)                     \
    X(PYROCTX_REGION, "region", true)            \
    X(PYROCTX_RANGE, "range", true)              \
    X(PYROCTX_FOR, "for", true)                  \
    X(PYROCTX_REDUCE, "reduce", true)            \
    X(PYROCTX_SCAN, "scan", true)                \
    X(PYROCTX_FENCE, "fence", true)              \
    X(PYROCTX_DEEP_COPY, "deep_copy", true)      \
    X(PYROCTX_GPU, "gpu", false)                 \
    X(PYROCTX_MARK, "mark", false)               \
    X(PYROCTX_ALLOCATE, "allocate", false)       \
    X(PYROCTX_DEALLOCATE, "deallocate", false)   \
    X(PYROCTX_METADATA, "metadata", false)       \
    X(PYROCTX_PAUSE, "pause", false)             \
    X(PYROCTX_RESUME, "resume", false)           \
    X(PYROCTX_DEVICE_TIME, "device_time", false) \
    X(PYROCTX_LOST, "lost", false)               \
    X(PYROCTX_COUNT, "count", false)             \
    X(PYROCTX_WINDOW, "window", false)           \
    X(PYROCTX_COVERED, "covered", false)         \
    X(PYROCTX_DEVICE_BUSY, "device_busy", false) \
    X(PYROCTX_CAUGHT_UP, "caught_up", false)     \
    X(PYROCTX_PATH_CHANGED, "path_changed", false)

/* What the fields mean for some kinds:
 * - PYROCTX_DEALLOCATE repeats the name, path and size of its allocation.
 * - PYROCTX_COUNT has a name and a finite `amount`.
 * - PYROCTX_PATH_CHANGED says that the thread has moved to `path` without a begin or an end. This
 *   happens when a generator or a coroutine with an open region is suspended or resumed.
 *
 * The following kinds describe the past, so their source fills in time_ns, path and thread_id:
 * - PYROCTX_GPU is finished device work. time_ns is its start, and `track` is its stream. thread_id
 *   is the thread that launched it, or 0 if the launch was not seen.
 * - PYROCTX_DEVICE_TIME says that the device spent elapsed_ns on one call of `path`, including the
 *   call's children. The call began on the host at time_ns. Its time may arrive in several events.
 *   `space` names the API that measured it, such as "CUDA".
 * - PYROCTX_LOST says that `nbytes` events of the kind `id` could not be sent. time_ns is about the
 *   time of the last lost event, and `space` is the one that the lost events had.
 * - PYROCTX_DEVICE_BUSY replaces a PYROCTX_GPU that was launched during a pause, or that
 *   PYROCTX_SKIP hides from a tool with PYROCTX_ALL_DEVICE_WORK. It has the same fields. A
 *   PYROCTX_LOST for this kind has no count: it says that the source could not observe the device
 *   for elapsed_ns, starting at time_ns.
 * - PYROCTX_CAUGHT_UP says that all work that started before time_ns has been sent. Work arrives in
 *   any order, so a gap in it is known to be idle time only after this event.
 *
 * A sampling source measures only during windows of time. After each window it sends, in order:
 * - PYROCTX_WINDOW, which covers the work launched in the elapsed_ns after time_ns. `id` numbers
 *   the windows from 1, and `amount` is the share of time that the user asked to measure. `space`
 *   is null, or explains why the source stays attached to the driver between windows. An event with
 *   an elapsed_ns of 0 is not a window. It announces that the source samples, since a tool may
 *   never receive a real window.
 * - PYROCTX_COVERED, for each call of `path` that the window covered completely. On the host, the
 *   call began at time_ns and took elapsed_ns.
 * - PYROCTX_GPU, for each piece of work in the window. Its `parent` is the innermost path around
 *   the launch whose call was not covered completely. The work belongs to the covered calls nested
 *   inside `parent`. */
#define PYROCTX_CONSTANT_(kind, name, is_span) kind,
typedef enum { PYROCTX_EACH_KIND(PYROCTX_CONSTANT_) PYROCTX_KINDS } pyroctx_kind;

#define PYROCTX_BIT(kind) (1u << (kind))
#define PYROCTX_SPAN_BIT_(kind, name, is_span) | ((is_span) ? PYROCTX_BIT(kind) : 0u)
#define PYROCTX_SPANS (0u PYROCTX_EACH_KIND(PYROCTX_SPAN_BIT_))

/* The flags of an event. Those marked "end" are set only at a span's end. A span without
 * PYROCTX_OVERLAPS ends on the thread where it began, and such spans end in reverse order. */
enum {
    PYROCTX_OVERLAPS = 1,       /* the span may end in any order, on any thread */
    PYROCTX_UNCLOSED = 2,       /* end: the bus closed it, because the program did not */
    PYROCTX_ELSEWHERE = 4,      /* end: on another thread than the begin, as when tools finish */
    PYROCTX_CONTINUES = 8,      /* end: the rest of the span begins next, maybe on another path */
    PYROCTX_FROM_PYTHON = 16,   /* the calling thread may run Python */
    PYROCTX_UNINTERRUPTED = 32, /* end: it may overlap, but never yielded, awaited or moved */
};

enum { PYROCTX_ROOT, PYROCTX_OVERFLOW }; /* path ids; PYROCTX_OVERFLOW is also a label id */

/* A name, as NUL-terminated UTF-8 text. A label stays valid while any tool is loaded. It stays
 * valid for the life of the process if it came from pyroctx_intern, or if a tool of ABI 1 was
 * loaded while it existed. The exception is a label whose id is PYROCTX_OVERFLOW: the bus has not
 * stored it, and it is valid for one call only. */
typedef struct pyroctx_label {
    uint32_t id;
    uint32_t size;
    const char *text;
} pyroctx_label;

typedef struct pyroctx_thread pyroctx_thread;

/* A span's end event has the same fields as its begin event, except for time_ns, elapsed_ns, flags
 * and thread. */
typedef struct pyroctx_event {
    uint16_t kind;
    uint16_t flags;
    uint32_t path;   /* a span's own path; for an instant, the enclosing region's */
    uint32_t parent; /* the path that encloses a span or a deallocation */
    uint32_t thread_id;
    uint64_t time_ns; /* CLOCK_MONOTONIC */
    /* At an end, the span's duration, less any time that its generator spent suspended at a yield.
     * At a begin it is 0, except after PYROCTX_CONTINUES: then it is the total of the span's
     * earlier parts, if they had the same path. */
    uint64_t elapsed_ns;
    uint64_t id; /* kernel id, range id or address */
    union {
        uint64_t nbytes;
        double amount; /* of a count */
    };
    uint32_t track;  /* the number of the task or greenlet; 0 outside one */
    uint32_t device; /* the device number plus one; 0 for none */
    const pyroctx_label *name;
    /* A memory space, a copy's target space, a device name, or the value of metadata. */
    const pyroctx_label *space;
    const pyroctx_label *src_name;
    const pyroctx_label *src_space;
    pyroctx_thread *thread; /* the calling thread */
    /* These are set for a tool with PYROCTX_NEEDS_IDS. span_id is unique within the process.
     * parent_id is the id of the nearest enclosing span whose begin this tool received, or 0. */
    uint64_t span_id, parent_id;
} pyroctx_event;

PYROCTX_API uint64_t pyroctx_now(void);
PYROCTX_API pyroctx_thread *pyroctx_self(void);

/* pyroctx_intern returns the label for a text. Pass that label to pyroctx_release once the call
 * that needed it has returned. */
PYROCTX_API const pyroctx_label *pyroctx_intern(const char *text, size_t size);
PYROCTX_API void pyroctx_release(const pyroctx_label *label);
PYROCTX_API const pyroctx_label *pyroctx_label_of(uint32_t id);

/* A path is a small number that stands for a chain of names from the root. A chain has the same
 * number on every thread. */
PYROCTX_API uint32_t pyroctx_current_path(void);
PYROCTX_API uint32_t pyroctx_child_path(uint32_t parent, const pyroctx_label *name, int kind);
PYROCTX_API uint32_t pyroctx_parent_path(uint32_t path);

/* ---- Sending events from a library. Zero the event, then fill in the fields that apply ---- */

/* pyroctx_begin opens a span, and pyroctx_end closes the innermost span of the same `owner`.
 * `owner` is any non-null address that belongs to the caller. These spans do not change the levels
 * that pyroctx_push returns. The bus assigns the kernel ids. */
PYROCTX_API void pyroctx_begin(const pyroctx_event *span, const void *owner);
PYROCTX_API void pyroctx_end(const void *owner);
/* Nests a worker thread's events under `path` until pyroctx_end(owner). Get `path` by calling
 * pyroctx_current_path on the thread that hands out the work. This call sends no event. */
PYROCTX_API void pyroctx_begin_in(uint32_t path, const void *owner);
/* Sends a mark, or any instant that has no function of its own in this header. */
PYROCTX_API void pyroctx_emit(const pyroctx_event *instant);
/* pyroctx_event grows from version to version, so the macros below pass the size that the caller
 * was built with. The functions of the same names read no field after `thread`. */
PYROCTX_API void pyroctx_begin_sized(size_t size, const pyroctx_event *span, const void *owner);
PYROCTX_API void pyroctx_emit_sized(size_t size, const pyroctx_event *instant);
#define pyroctx_begin(...) pyroctx_begin_sized(sizeof(pyroctx_event), __VA_ARGS__)
#define pyroctx_emit(...) pyroctx_emit_sized(sizeof(pyroctx_event), __VA_ARGS__)
PYROCTX_API void pyroctx_allocate(const pyroctx_label *name, const pyroctx_label *space,
                                  uint64_t address, uint64_t nbytes);
/* The free of an unknown address reaches no tool. If `expected` is true, the bus counts it as a
 * fault of the program. */
PYROCTX_API void pyroctx_deallocate(const pyroctx_label *space, uint64_t address, bool expected);
/* Like pyroctx_allocate and pyroctx_deallocate, but the event is charged to `path`. Use these on a
 * worker thread, with a `path` as for pyroctx_begin_in. */
PYROCTX_API void pyroctx_allocate_in(uint32_t path, const pyroctx_label *name,
                                     const pyroctx_label *space, uint64_t address, uint64_t nbytes);
PYROCTX_API void pyroctx_deallocate_in(uint32_t path, const pyroctx_label *space, uint64_t address);
/* Reports that an allocation under `path` failed. Tools receive a metadata event with the key "out
 * of memory", the space as its value, and `path` and `nbytes`. The bus does not write it to any
 * file. */
PYROCTX_API void pyroctx_out_of_memory(uint32_t path, const pyroctx_label *space, uint64_t nbytes);

/* The fastest way to begin and end a span whose name is a C string. The name is stored in the label
 * table only if a tool needs it. If `name` is null, no tool receives the span.
 * `detail` is null, or holds the fields that only some kinds have, such as `device`.
 * `fence` is null, or a function that waits for the library's work in progress. The bus calls it
 * just before the begin and the end of a span that a tool with PYROCTX_NEEDS_FENCES receives. It
 * may send events. */
PYROCTX_API void pyroctx_begin_named_sized(size_t size, int kind, const char *name,
                                           const pyroctx_event *detail, const void *owner,
                                           void (*fence)(void));
#define pyroctx_begin_named(...) pyroctx_begin_named_sized(sizeof(pyroctx_event), __VA_ARGS__)
PYROCTX_API void pyroctx_end_named(const void *owner, void (*fence)(void));

/* What the running tools need for a kind of event, whether or not they are paused. Each level
 * includes the levels before it. Check this before work that only a tool would use, such as
 * interning a label. */
typedef enum {
    PYROCTX_WANTS_NOTHING,
    PYROCTX_WANTS_EVENTS,     /* a tool receives this kind */
    PYROCTX_WANTS_FENCES,     /* a tool that receives this kind needs fences */
    PYROCTX_WANTS_ALL_FENCES, /* such a tool has no filter or sampler, so it gets every event */
} pyroctx_interest;
PYROCTX_API pyroctx_interest pyroctx_interest_in(int kind);

/* ---- Native tools ---- */

enum {
    PYROCTX_NEEDS_FENCES = 1,     /* sources wait for each kernel, so its time is true */
    PYROCTX_UNTIMED_BLOCKS = 2,   /* faster: time_ns of an allocation, free or count may be 0 */
    PYROCTX_UNTIMED_SPANS = 4,    /* faster: the times of a begin or an end may be anything */
    PYROCTX_NEEDS_IDS = 8,        /* the bus fills in span_id and parent_id */
    PYROCTX_ALL_DEVICE_WORK = 16, /* of the filters, only PYROCTX_SKIP applies to PYROCTX_GPU */
    PYROCTX_EVERY_PAUSE = 32,     /* also receive a redundant pause or resume, with `id` 1 */
};

/* A tool's callbacks. They run on the program's threads, several at once, and must not run Python.
 * Events that a callback causes are not delivered. Any callback may be null. */
typedef struct pyroctx_tool pyroctx_tool;
struct pyroctx_tool {
    uint32_t abi;   /* set it to PYROCTX_ABI */
    uint32_t kinds; /* PYROCTX_BIT of each kind to receive */
    uint32_t flags;
    void *context;
    /* The bus passes the result of `begin` to the span's `end`, as `data`. */
    uint64_t (*begin)(pyroctx_tool *tool, const pyroctx_event *event);
    void (*end)(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data);
    void (*mark)(pyroctx_tool *tool, const pyroctx_event *event);
    /* Called before the last events. Unlike other callbacks, it may send events, such as buffered
     * ones. */
    void (*flush)(pyroctx_tool *tool);
    /* Called in a forked child, before any event. Records and pyroctx_local blocks from the parent
     * are no longer valid. */
    void (*forked)(pyroctx_tool *tool);
    /* Called after the last event, while the tool's file is still open. */
    void (*close)(pyroctx_tool *tool);
};

/* A tool's library defines this function. It fills in the zeroed struct, and returns null on
 * success or else an error message. */
PYROCTX_API const char *pyroctx_tool_open(pyroctx_tool *tool);

PYROCTX_API const char *pyroctx_setting(const pyroctx_tool *tool, const char *key); /* or null */
PYROCTX_API void pyroctx_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns the tool's block of memory for a thread, zeroed when new, or null when out of memory.
 * After the thread exits, a later thread may get the same block with its contents. */
PYROCTX_API void *pyroctx_local(pyroctx_tool *tool, pyroctx_thread *thread, size_t size);

/* ---- Recording into the run folder. docs/formats.md describes the file ---- */

/* Gives the tool a file. Call it in pyroctx_tool_open, with strings that stay valid while the tool
 * is loaded. `columns` names the 64-bit fields of a row, each with its merge rule and options, such
 * as "hits:sum busy:sum:ns:inclusive". docs/formats.md lists the rules and options. */
PYROCTX_API void pyroctx_record(pyroctx_tool *tool, const char *format, uint32_t version,
                                const char *columns);
/* Returns the thread's own row for a path, zeroed when new, or null when out of memory. */
PYROCTX_API void *pyroctx_row(pyroctx_tool *tool, pyroctx_thread *thread, uint32_t path);
/* Counts a value in the thread's histogram for a path. `column` is the 0-based index in `columns`
 * of a column with the rule "histogram". Do not write to that field of the row. */
PYROCTX_API void pyroctx_observe(pyroctx_tool *tool, pyroctx_thread *thread, uint32_t path,
                                 uint32_t column, uint64_t value);
/* Adds `amount` to the thread's sum for this name and path. Reports show the sum as the column
 * count.NAME. */
PYROCTX_API void pyroctx_add_count(pyroctx_tool *tool, pyroctx_thread *thread, uint32_t path,
                                   const pyroctx_label *name, double amount);

enum { PYROCTX_OWN_RECORD = 64 }; /* record types from here up are the tool's own */

/* Appends a zeroed record to the file, and returns it, or null when out of memory. The record is
 * 8-byte aligned and stays mapped. */
PYROCTX_API void *pyroctx_append(pyroctx_tool *tool, uint32_t type, size_t size);
/* Takes a filled record out of resident memory. Its address and its contents stay valid. */
PYROCTX_API void pyroctx_evict(pyroctx_tool *tool, void *record, size_t size);
/* These write the definition of a path or a label to the file, so that readers can resolve its id.
 * A repeated call is cheap. pyroctx_row defines its path itself. */
PYROCTX_API void pyroctx_define_path(pyroctx_tool *tool, uint32_t path);
PYROCTX_API void pyroctx_define_label(pyroctx_tool *tool, uint32_t id);
/* Adds a sentence that reports print below the table. */
PYROCTX_API void pyroctx_note(pyroctx_tool *tool, const char *text);

#ifdef __cplusplus
}
#endif
#endif
