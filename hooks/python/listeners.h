/* Python tools, as the bus calls them. The caller may run Python. */
#ifndef PYROCTX_LISTENERS_H
#define PYROCTX_LISTENERS_H

#include "extension.h"

/* `calls` is a tuple of (kind, is an end, function, the names of its arguments). */
bool listener_create(tool *owner, PyObject *calls, PyObject *on_error);
/* These two accept a native tool, and leave it alone. */
void listener_switch_off(tool *owner);
void listener_free(tool *owner);
/* Delivers the events that wait in the queue. */
void listeners_catch_up(pyroctx_thread *thread);

/* In a C program's helper, whose events come through the queue in `file`. The first returns false
 * and sets errno on failure. The second delivers some to `tools`, and says whether there were any.
 */
bool listeners_follow_program(int file);
bool listeners_deliver_from_program(tool *const *tools);

#endif
