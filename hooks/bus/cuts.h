/* Moving open spans under another parent, or keeping tools' own stacks in order, by cutting them:
 * each ends with PYROCTX_CONTINUES, and its rest begins as a new span. Call these inside the gate,
 * both of them, and between them change only what lies below the frames that were cut. */
#ifndef PYROCTX_CUTS_H
#define PYROCTX_CUTS_H

#include "floating.h"

/* Ends the spans of `first` and of the frames above it. Returns those that were floating. */
floater *cuts_end(pyroctx_thread *thread, stack *stack, const frame *first, unsigned flags);
/* Gives those frames the paths of where they now stand, and begins the rest of their spans.
 * Those of the generator `holder`, if it is not 0, go on as floating spans. */
void cuts_continue(pyroctx_thread *thread, stack *stack, frame *first, floater *taken,
                   uint32_t holder, unsigned flags);

#endif
