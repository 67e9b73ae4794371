/* The `path` and `row` arguments of a Python tool's hooks. Any thread that may run Python may call,
 * except where a comment says otherwise. */
#ifndef PYROCTX_HOOK_ROWS_H
#define PYROCTX_HOOK_ROWS_H

#include "extension.h"

/* A tool's columns, and the objects made so far for its paths. A row keeps it alive. */
typedef struct sheet sheet;

/* These set an exception on failure. */
int hook_rows_setup(PyObject *module);
sheet *sheet_create(tool *owner);
PyObject *sheet_path(sheet *self, uint32_t path);
/* `thread_id` is 0 if the event is delivered on the thread that sent it. */
PyObject *sheet_row(sheet *self, uint32_t path, uint32_t thread_id);

/* The bus is about to forget the threads' own rows. Needs no Python. */
void sheet_close(sheet *self);
/* The tool is about to be unloaded, and rows then refuse to add. */
void sheet_detach(sheet *self);
/* Once no hook of the tool runs any more. */
void sheet_release(sheet *self);

#endif
