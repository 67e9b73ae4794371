/* The functions of a marker library. Nested spans become push and pop, and spans that may overlap
 * become start and stop. Each tool owns its table, and any thread may call. */
#ifndef PYROCTX_MARKERS_H
#define PYROCTX_MARKERS_H

#include "pyroctx.h"

typedef struct {
    int (*push)(const char *);
    int (*pop)(void);
    uint64_t (*start)(const char *);
    void (*stop)(uint64_t);
    void (*mark)(const char *);
    int (*pause)(uint64_t thread); /* these two may be null; thread 0 stands for all */
    int (*resume)(uint64_t thread);
} library;

/* These three are callbacks of a tool whose context is a `library`. */
uint64_t markers_begin(pyroctx_tool *tool, const pyroctx_event *event);
void markers_end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t range);
void markers_mark(pyroctx_tool *tool, const pyroctx_event *event);

/* Wraps those callbacks, for a library that has `pause` and `resume`. */
void pausing_take_over(pyroctx_tool *tool);

#endif
