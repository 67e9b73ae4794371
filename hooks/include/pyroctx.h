/* The C interface of pyroctx: mark a program, feed events in, or write a native tool.
 *
 * Link against libpyroctx.so, which needs no Python. For marks alone, pyroctx_marks.h needs no
 * library.
 *
 * Any thread may call any function here unless its comment says otherwise; none may be called from
 * a signal handler. The bus owns every label, event, tool and record. Later versions only add
 * functions, kinds, flags and trailing fields. */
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

/* ---- Marking a program: as the Python functions of the same purpose ---- */

#ifndef PYROCTX_MARKS_H /* that header has the same ten, with nothing to link */
PYROCTX_API int pyroctx_push(const char *name); /* the 0-based level */
PYROCTX_API int pyroctx_pop(void);              /* the level closed, or -1 */
PYROCTX_API uint64_t pyroctx_start(const char *name);
PYROCTX_API void pyroctx_stop(uint64_t range_id);
PYROCTX_API void pyroctx_mark(const char *name);
PYROCTX_API void pyroctx_count(const char *name, double amount);
PYROCTX_API void pyroctx_declare_metadata(const char *key, const char *value);
PYROCTX_API void pyroctx_pause(void);
PYROCTX_API void pyroctx_resume(void);
PYROCTX_API bool pyroctx_enabled(void);
#endif

/* Start the tools named in PYROCTX_TOOLS_LIBS in a program with no Python in it, and finish them.
 * Both may be called twice, and do nothing in a process that has imported pyroctx. A wrong choice
 * of tools ends the program with status 2. exit() finishes the tools too. */
PYROCTX_API void pyroctx_initialize(void);
PYROCTX_API void pyroctx_finalize(void);

/* ---- Events ---- */

/* Every kind of event: its constant, its name in files and reports, and whether it is a span.
 * A tool receives a span by its `begin` and `end`, and an instant by its `mark`. Files store a
 * kind's place in this table, so a new kind goes last, in a new PYROCTX_ABI: a tool receives no
 * kind that is later than its header. hooks/kinds.py reads these lines too. */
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

/* PYROCTX_DEALLOCATE repeats its allocation's name, path and size.
 * PYROCTX_COUNT has a name and an `amount`, which is finite.
 * PYROCTX_PATH_CHANGED says that the thread is now in `path` with no begin or end, since a
 * generator or a coroutine with a region of its own was suspended or resumed.
 *
 * The rest tell of the past, so their source fills in time_ns, path and thread_id:
 * PYROCTX_GPU is finished device work: time_ns is its start, and track its stream. thread_id is
 * that of its launch, or 0 if the launch was not seen.
 * PYROCTX_DEVICE_TIME says that the device spent elapsed_ns on one call of `path`, its children
 * included, which began on the host at time_ns. A call's time may come in several parts.
 * `space` names the API that measured it, such as "CUDA".
 * PYROCTX_LOST says that `nbytes` events of the kind `id` could not be sent, the last of them with
 * about this time_ns. `space` is as in those events.
 * PYROCTX_DEVICE_BUSY comes in place of a PYROCTX_GPU that was launched during a pause, or that
 * PYROCTX_SKIP keeps from a tool with PYROCTX_ALL_DEVICE_WORK. It has the same fields. A
 * PYROCTX_LOST for this kind has no number: it says that no work was seen from time_ns on, for
 * elapsed_ns. PYROCTX_CAUGHT_UP says that all the work that started before time_ns has been sent.
 * Work comes in no order, so only then is a gap in it known to be one.
 *
 * A source that measures only now and then sends three things after each window, in this order:
 * PYROCTX_WINDOW says that the work launched from time_ns on, for elapsed_ns, was measured. `id`
 * counts the windows from 1, and `amount` is the share of the time that was asked for. `space` is
 * null, or says why the source stays attached to the driver between windows. One with no length
 * is no window: it tells a tool that may get none that the source samples.
 * PYROCTX_COVERED, for each call of `path` that the window covered whole. On the host it began at
 * time_ns, and took elapsed_ns.
 * PYROCTX_GPU, for each piece of the window's work. Its `parent` is the innermost path around the
 * launch whose call was not covered whole, so the work belongs to the covered calls below that. */
#define PYROCTX_CONSTANT_(kind, name, is_span) kind,
typedef enum { PYROCTX_EACH_KIND(PYROCTX_CONSTANT_) PYROCTX_KINDS } pyroctx_kind;

#define PYROCTX_BIT(kind) (1u << (kind))
#define PYROCTX_SPAN_BIT_(kind, name, is_span) | ((is_span) ? PYROCTX_BIT(kind) : 0u)
#define PYROCTX_SPANS (0u PYROCTX_EACH_KIND(PYROCTX_SPAN_BIT_))

/* Without PYROCTX_OVERLAPS, the spans of a thread end on that thread, last begun first. */
enum {
    PYROCTX_OVERLAPS = 1,       /* may end in any order, on any thread */
    PYROCTX_UNCLOSED = 2,       /* end: the bus closed it, because the program did not */
    PYROCTX_ELSEWHERE = 4,      /* end: not on the thread of its begin, as when tools finish */
    PYROCTX_CONTINUES = 8,      /* end: only a part; the rest begins next, maybe on another path */
    PYROCTX_FROM_PYTHON = 16,   /* the calling thread may run Python */
    PYROCTX_UNINTERRUPTED = 32, /* end: it overlaps, but never yielded, awaited or moved */
};

enum { PYROCTX_ROOT, PYROCTX_OVERFLOW }; /* path ids; the second is also a label id */

/* UTF-8 text, NUL-terminated. It lives as long as any tool is loaded, and for good if it came from
 * pyroctx_intern or a tool of ABI 1 was loaded meanwhile. If its id is PYROCTX_OVERFLOW, it is in
 * no table, and lasts for one call. */
typedef struct pyroctx_label {
    uint32_t id;
    uint32_t size;
    const char *text;
} pyroctx_label;

typedef struct pyroctx_thread pyroctx_thread;

/* An end repeats its begin, but for time_ns, elapsed_ns, flags and thread. */
typedef struct pyroctx_event {
    uint16_t kind;
    uint16_t flags;
    uint32_t path;   /* a span's own path; for an instant, that of the region around it */
    uint32_t parent; /* the path around a span, or around a deallocate */
    uint32_t thread_id;
    uint64_t time_ns; /* CLOCK_MONOTONIC */
    /* Without the time for which its generator rested at a yield. At a begin it is 0, or after
     * PYROCTX_CONTINUES the time of the span's earlier parts, if those had the same path. */
    uint64_t elapsed_ns;
    uint64_t id; /* kernel id, range id or address */
    union {
        uint64_t nbytes;
        double amount; /* of a count */
    };
    uint32_t track;  /* numbers the task or greenlet; 0 outside one */
    uint32_t device; /* the device number plus one; 0 for none */
    const pyroctx_label *name;
    const pyroctx_label *space; /* memory space, a copy's target space, device name or a value */
    const pyroctx_label *src_name;
    const pyroctx_label *src_space;
    pyroctx_thread *thread; /* the calling thread */
    /* For a tool with PYROCTX_NEEDS_IDS. No two spans of a process have the same span_id. parent_id
     * is that of the nearest span around this event that the tool saw begin. 0 means none. */
    uint64_t span_id, parent_id;
} pyroctx_event;

PYROCTX_API uint64_t pyroctx_now(void);
PYROCTX_API pyroctx_thread *pyroctx_self(void);

/* Release what pyroctx_intern returns once the call that it was made for is over. */
PYROCTX_API const pyroctx_label *pyroctx_intern(const char *text, size_t size);
PYROCTX_API void pyroctx_release(const pyroctx_label *label);
PYROCTX_API const pyroctx_label *pyroctx_label_of(uint32_t id);

/* A path is a small number for a chain of names from the root, the same on every thread. */
PYROCTX_API uint32_t pyroctx_current_path(void);
PYROCTX_API uint32_t pyroctx_child_path(uint32_t parent, const pyroctx_label *name, int kind);
PYROCTX_API uint32_t pyroctx_parent_path(uint32_t path);

/* ---- Feeding events from a library. Zero the event, and fill in what applies ---- */

/* pyroctx_end closes the innermost span of `owner`, any non-null address that is the caller's own.
 * These spans change no level that pyroctx_push returns. The bus numbers the kernels. */
PYROCTX_API void pyroctx_begin(const pyroctx_event *span, const void *owner);
PYROCTX_API void pyroctx_end(const void *owner);
/* For a library's worker thread: until pyroctx_end(owner), it stands in `path`, the region of the
 * thread that it works for, as pyroctx_current_path gave it there. No tool receives an event for
 * this. */
PYROCTX_API void pyroctx_begin_in(uint32_t path, const void *owner);
/* Any instant that has no function of its own here, or a mark. */
PYROCTX_API void pyroctx_emit(const pyroctx_event *instant);
/* The event grows from version to version, so calls of pyroctx_begin and pyroctx_emit pass on the
 * size that the caller was built with. The plain functions read no further than `thread`. */
PYROCTX_API void pyroctx_begin_sized(size_t size, const pyroctx_event *span, const void *owner);
PYROCTX_API void pyroctx_emit_sized(size_t size, const pyroctx_event *instant);
#define pyroctx_begin(...) pyroctx_begin_sized(sizeof(pyroctx_event), __VA_ARGS__)
#define pyroctx_emit(...) pyroctx_emit_sized(sizeof(pyroctx_event), __VA_ARGS__)
PYROCTX_API void pyroctx_allocate(const pyroctx_label *name, const pyroctx_label *space,
                                  uint64_t address, uint64_t nbytes);
/* No tool receives the free of an unknown address. It is counted as a fault if `expected`. */
PYROCTX_API void pyroctx_deallocate(const pyroctx_label *space, uint64_t address, bool expected);
/* The same two for a library's worker thread, whose blocks count for `path`: the region of the
 * thread that it works for, as pyroctx_current_path gave it there. */
PYROCTX_API void pyroctx_allocate_in(uint32_t path, const pyroctx_label *name,
                                     const pyroctx_label *space, uint64_t address, uint64_t nbytes);
PYROCTX_API void pyroctx_deallocate_in(uint32_t path, const pyroctx_label *space, uint64_t address);
/* An allocation under `path` failed. Tools receive the metadata "out of memory", with the space as
 * its value, and with `path` and `nbytes`. No file keeps it. */
PYROCTX_API void pyroctx_out_of_memory(uint32_t path, const pyroctx_label *space, uint64_t nbytes);

/* The quickest pyroctx_begin and pyroctx_end, for a name that is a C string. A name that no tool
 * receives takes no room in the label table. A null name makes a span that no tool receives.
 * `detail` is null, or has the fields that only some kinds have, such as `device`.
 * `fence` is null, or waits for the library's work in progress. It is called just before the begin
 * and the end of a span that a tool with PYROCTX_NEEDS_FENCES receives, and may send events. */
PYROCTX_API void pyroctx_begin_named_sized(size_t size, int kind, const char *name,
                                           const pyroctx_event *detail, const void *owner,
                                           void (*fence)(void));
#define pyroctx_begin_named(...) pyroctx_begin_named_sized(sizeof(pyroctx_event), __VA_ARGS__)
PYROCTX_API void pyroctx_end_named(const void *owner, void (*fence)(void));

/* What the running tools want of a kind of event, paused or not. Each level includes those before
 * it. Ask before work that only a tool would profit from, such as interning a label. */
typedef enum {
    PYROCTX_WANTS_NOTHING,
    PYROCTX_WANTS_EVENTS,     /* a tool receives this kind */
    PYROCTX_WANTS_FENCES,     /* a tool that receives it needs fences */
    PYROCTX_WANTS_ALL_FENCES, /* and no filter or sampler keeps any such event from that tool */
} pyroctx_interest;
PYROCTX_API pyroctx_interest pyroctx_interest_in(int kind);

/* ---- Native tools ---- */

enum {
    PYROCTX_NEEDS_FENCES = 1,     /* ask sources to wait for each kernel, for its true time */
    PYROCTX_UNTIMED_BLOCKS = 2,   /* time_ns of a block or a count may be 0, which is faster */
    PYROCTX_UNTIMED_SPANS = 4,    /* the times of a begin or end may be anything, which is faster */
    PYROCTX_NEEDS_IDS = 8,        /* fill in span_id and parent_id */
    PYROCTX_ALL_DEVICE_WORK = 16, /* no filter but SKIP keeps a PYROCTX_GPU from the tool */
    PYROCTX_EVERY_PAUSE = 32, /* also receive a pause or resume that changes nothing: its id is 1 */
};

/* A tool's callbacks. They run on the program's threads, several at once, and must not run Python.
 * Events that they cause are not delivered. Any callback may be null. */
typedef struct pyroctx_tool pyroctx_tool;
struct pyroctx_tool {
    uint32_t abi;   /* set it to PYROCTX_ABI */
    uint32_t kinds; /* PYROCTX_BIT of each kind to receive */
    uint32_t flags;
    void *context;
    /* What begin returns comes back to end as `data`. */
    uint64_t (*begin)(pyroctx_tool *tool, const pyroctx_event *event);
    void (*end)(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data);
    void (*mark)(pyroctx_tool *tool, const pyroctx_event *event);
    /* Before the last events. Unlike the others, it may send events, such as buffered ones. */
    void (*flush)(pyroctx_tool *tool);
    /* In a forked child, before any event: the parent's records and local blocks are gone. */
    void (*forked)(pyroctx_tool *tool);
    /* After the last event. The tool's file is still open. */
    void (*close)(pyroctx_tool *tool);
};

/* A tool's library defines this. It fills in the zeroed struct, and returns null or what failed. */
PYROCTX_API const char *pyroctx_tool_open(pyroctx_tool *tool);

PYROCTX_API const char *pyroctx_setting(const pyroctx_tool *tool, const char *key); /* or null */
PYROCTX_API void pyroctx_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The tool's zeroed block for a thread; null when out of memory. A later thread may inherit it. */
PYROCTX_API void *pyroctx_local(pyroctx_tool *tool, pyroctx_thread *thread, size_t size);

/* ---- Recording into the run folder. docs/formats.md describes the file ---- */

/* Call in pyroctx_tool_open, with strings that last. `columns` names the 64-bit fields of a row,
 * each with its merge rule and options, such as "hits:sum busy:sum:ns:inclusive". docs/formats.md
 * lists them. */
PYROCTX_API void pyroctx_record(pyroctx_tool *tool, const char *format, uint32_t version,
                                const char *columns);
/* The thread's own row for a path, zeroed when new; null when out of memory. */
PYROCTX_API void *pyroctx_row(pyroctx_tool *tool, pyroctx_thread *thread, uint32_t path);
/* Count a value in the thread's histogram for a path. `column` is the place in `columns`, from 0,
 * of one with the rule "histogram". Leave that field of the row alone. */
PYROCTX_API void pyroctx_observe(pyroctx_tool *tool, pyroctx_thread *thread, uint32_t path,
                                 uint32_t column, uint64_t value);
/* Add to the thread's sum of this name for a path. Reports show it as the column count.NAME. */
PYROCTX_API void pyroctx_add_count(pyroctx_tool *tool, pyroctx_thread *thread, uint32_t path,
                                   const pyroctx_label *name, double amount);

enum { PYROCTX_OWN_RECORD = 64 }; /* record types from here up are the tool's own */

/* A zeroed record, 8-byte aligned, that stays mapped; null when out of memory. */
PYROCTX_API void *pyroctx_append(pyroctx_tool *tool, uint32_t type, size_t size);
/* Take a filled record out of resident memory. It keeps its address and its contents. */
PYROCTX_API void pyroctx_evict(pyroctx_tool *tool, void *record, size_t size);
/* Make an id readable from the file. Cheap when repeated; pyroctx_row does it for its path. */
PYROCTX_API void pyroctx_define_path(pyroctx_tool *tool, uint32_t path);
PYROCTX_API void pyroctx_define_label(pyroctx_tool *tool, uint32_t id);
/* A sentence that reports print below the table. */
PYROCTX_API void pyroctx_note(pyroctx_tool *tool, const char *text);

#ifdef __cplusplus
}
#endif
#endif
