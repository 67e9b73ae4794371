/* Between the gpu tool and its back ends: libactivity.so (CUPTI) and libpairs.so (event pairs).
 *
 * The tool owns the recorder. A back end may call it from any thread, one at a time, from `start`
 * until `stop` returns. */
#ifndef PYROCTX_BACKEND_H
#define PYROCTX_BACKEND_H

#include "pyroctx.h"

typedef enum {
    GAP_LOST,    /* work of which no whole record came */
    GAP_UNTIED,  /* work whose launch was not seen, so that it has no region */
    GAP_UNTIMED, /* calls of a region that got no event pair */
    GAPS
} gap;

typedef struct recorder recorder;
struct recorder {
    pyroctx_tool *tool;
    void (*work)(recorder *to, const pyroctx_event *work);
    void (*pair)(recorder *to, uint32_t path, uint64_t elapsed_ns);
    void (*gap)(recorder *to, gap what, uint64_t count);
    void *state; /* the back end's */
};

typedef struct {
    /* Null, or why it cannot run. */
    const char *(*start)(recorder *to);
    /* As a tool's begin and end. */
    uint64_t (*begin)(recorder *to, const pyroctx_event *span);
    void (*end)(recorder *to, const pyroctx_event *span, uint64_t data);
    void (*forked)(recorder *to); /* may be null */
    /* Waits for work that is under way, at most PATIENCE_NS, and hands it over. */
    void (*flush)(recorder *to);
    /* After the last end. */
    void (*stop)(recorder *to);
} backend;

#define PATIENCE_NS 10000000000u

/* Each back end's library defines it. */
PYROCTX_API extern const backend pyroctx_gpu_backend;

#endif
