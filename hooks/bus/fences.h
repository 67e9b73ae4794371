/* Whether a source whose kernels run on after their launch must wait for them.
 * Only the thread that is running a stack may ask about it. */
#ifndef PYROCTX_FENCES_H
#define PYROCTX_FENCES_H

#include "tools.h"

/* Whether a tool that needs true times will hear such a span, if it is the next to begin. */
bool fence_before_begin(pyroctx_thread *thread, const stack *stack, const pyroctx_label *name,
                        int kind);
/* Whether such a tool heard the innermost span begin. */
bool fence_before_end(pyroctx_thread *thread, const stack *stack);

#endif
