/* The columns that a tool declares in pyroctx_record. docs/formats.md describes the text.
 * They do not change once they are parsed, so any thread may read them. */
#ifndef PYROCTX_COLUMNS_H
#define PYROCTX_COLUMNS_H

#include "bus.h"

enum { MAX_COLUMNS = 256 };

typedef enum { RULE_SUM, RULE_MIN, RULE_MAX, RULE_HISTOGRAM, RULE_TREE, RULE_REAL } merge_rule;

typedef struct column {
    const char *name; /* points into the tool's text, so it is not NUL-terminated */
    uint32_t name_size;
    uint16_t word; /* where its value starts in a row, in units of 8 bytes */
    uint16_t rule;
} column;

typedef struct {
    uint32_t count, words;
    column each[MAX_COLUMNS];
} columns;

/* On failure it writes the cause into `error`. */
bool columns_parse(const char *text, columns *into, char *error, size_t error_size);

#endif
