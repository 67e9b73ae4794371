/* The calls of a decorated function. The function has no wrapper: its own frame reports each begin,
 * yield, resume and end. Call these functions on the thread that is running the frame.
 *
 * `owner` is the address of the running frame, and `code_flags` is the co_flags of its code. A call
 * changes no level, since a decorated function runs no code of ours with tools off. On failure each
 * function returns false with an exception set, and the call is then not open.
 *
 * One frame may have several marks. Call call_begin for each, outermost first. One suspend, resume
 * or end covers them all. A suspend, resume or end with no begin does nothing. */
#ifndef PYROCTX_CALLS_H
#define PYROCTX_CALLS_H

#include "scopes.h"

bool call_begin(scope *mark, const void *owner, int code_flags);
/* Call it at a yield, or with `awaits` at an await. Time spent waiting in an await counts toward
 * the call. */
bool call_suspend(const void *owner, bool awaits);
bool call_resume(const void *owner);
bool call_end(const void *owner);
/* Ends the first part of a call that continues later. The part's time counts now, and a later
 * call_begin counts the call itself. */
bool call_hand_over(const void *owner);

/* These open and close the region of an instrumented call, or of one step of an instrumented
 * generator. `owner` is its frame. If `name` is null, no tool receives the region. implicit_end
 * returns whether the region was open. It sets no exception, so check error_waits afterwards. */
bool implicit_begin(const void *owner, PyObject *name);
bool implicit_end(const void *owner);

#endif
