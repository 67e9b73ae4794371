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
bool call_resume(scope *mark, const void *owner, int code_flags);
bool call_end(const void *owner);

#endif
