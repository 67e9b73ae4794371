/* Cutting open spans. A cut ends a span with PYROCTX_CONTINUES, and begins the rest as a new span.
 * It is used to move a span under another parent, and to keep the tools' own stacks in order.
 *
 * Only the thread that is running a stack may cut it. Call both functions inside the gate. Between
 * the two calls, change only what lies below the frames that were cut. */
#ifndef PYROCTX_CUTS_H
#define PYROCTX_CUTS_H

#include "floating.h"

/* Ends the spans of `first` and of the frames above it. Returns a list of the floating ones. */
floater *cuts_end(pyroctx_thread *thread, stack *stack, const frame *first, unsigned flags);
/* Recomputes the paths of those frames, and begins the rest of their spans. `taken` is the result
 * of cuts_end. If `holder` is not 0, that generator's spans continue as floating spans. */
void cuts_continue(pyroctx_thread *thread, stack *stack, frame *first, floater *taken,
                   uint32_t holder, unsigned flags);

#endif
