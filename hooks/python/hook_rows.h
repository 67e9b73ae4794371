/* The `path` and `row` arguments of a Python tool's hooks. Any thread that may run Python may call
 * these functions, unless a comment says otherwise. */
#ifndef PYROCTX_HOOK_ROWS_H
#define PYROCTX_HOOK_ROWS_H

#include "extension.h"

/* A sheet holds a tool's columns, and caches the Python objects for its paths. The tool's listener
 * and each row object own a reference to it. */
typedef struct sheet sheet;

/* These set an exception on failure. */
int hook_rows_setup(PyObject *module);
sheet *sheet_create(tool *owner);
PyObject *sheet_path(sheet *self, uint32_t path);
/* `thread_id` is 0 if the event is delivered on the thread that sent it. */
PyObject *sheet_row(sheet *self, uint32_t path, uint32_t thread_id);

/* Call it before the bus frees the threads' own rows. It needs no Python. */
void sheet_close(sheet *self);
/* Call it before the tool is unloaded. After that, row.add raises an exception. */
void sheet_detach(sheet *self);
/* Call it once no hook of the tool is running. */
void sheet_release(sheet *self);

#endif
