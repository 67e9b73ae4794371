/* Listeners: the bus's callbacks for a Python tool, which call the tool's hooks. A tool owns its
 * listener, and each queued event keeps it alive. Any thread that may run Python may call these
 * functions. */
#ifndef PYROCTX_LISTENERS_H
#define PYROCTX_LISTENERS_H

#include "extension.h"

/* `calls` is a tuple of (kind, is an end, function, the names of its arguments). */
bool listener_create(tool *owner, PyObject *calls, PyObject *on_error);
/* These two do nothing if given a native tool. */
void listener_switch_off(tool *owner);
void listener_free(tool *owner);
/* Delivers the events that wait in the queue. */
void listeners_catch_up(pyroctx_thread *thread);

/* These are for a C program's helper process, whose events come through the queue in `file`.
 * listeners_follow_program maps the queue, and returns false and sets errno on failure.
 * listeners_deliver_from_program delivers one batch to `tools`, and returns whether there were any
 * events. */
bool listeners_follow_program(int file);
bool listeners_deliver_from_program(tool *const *tools);

#endif
