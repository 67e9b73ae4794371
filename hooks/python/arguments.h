/* The arguments of event hooks: which field of an event each name in specs.py stands for. Any
 * thread that may run Python may call these functions. */
#ifndef PYROCTX_ARGUMENTS_H
#define PYROCTX_ARGUMENTS_H

#include "hook_rows.h"

typedef enum {
    FIELD_NAME,
    FIELD_KIND,
    FIELD_DEVICE,
    FIELD_ID,
    FIELD_SPACE,
    FIELD_SRC_NAME,
    FIELD_SRC_SPACE,
    FIELD_NBYTES,
    FIELD_AMOUNT,
    FIELD_TIME,
    FIELD_THREAD,
    FIELD_ELAPSED,
    FIELD_TRACK,
    FIELD_PATH,
    FIELD_ROW,
    FIELD_SPAN_ID,
    FIELD_PARENT_ID,
    FIELDS
} field;

/* Returns -1 with an exception set if there is no such argument. */
int argument_field(PyObject *name);
/* Returns a new reference. `queued` is true if the event came through a queue, so it was sent
 * earlier or by another thread. */
PyObject *argument_value(field which, const pyroctx_event *event, sheet *sheet, bool queued);

#endif
