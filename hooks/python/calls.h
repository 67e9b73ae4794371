/* The calls of a decorated function, which has no wrapper: its own frame reports what it does.
 *
 * `owner` is the address of the running frame, and `code_flags` the co_flags of its code. A call
 * changes no level, since a decorated function runs no code of ours with tools off. Each function
 * returns false with an exception set; the call is then not open.
 *
 * Several marks may be stacked on one frame. Call begin for each, outermost first. One suspend,
 * resume or end covers them all. A suspend, resume or end with no begin does nothing. */
#ifndef PYROCTX_CALLS_H
#define PYROCTX_CALLS_H

#include "scopes.h"

bool call_begin(scope *mark, const void *owner, int code_flags);
/* At a yield, or with `awaits`, at an await. Time spent waiting in an await counts. */
bool call_suspend(const void *owner, bool awaits);
bool call_resume(const void *owner);
bool call_end(const void *owner);
/* Ends a first part, whose time counts. The call itself is counted with a later call_begin. */
bool call_hand_over(const void *owner);

/* The region of an instrumented call, or of one step of an instrumented generator, whose frame is
 * `owner`. With no name, no tool hears it. End returns whether it was open, and sets no exception:
 * check error_waits afterwards. */
bool implicit_begin(const void *owner, PyObject *name);
bool implicit_end(const void *owner);

#endif
