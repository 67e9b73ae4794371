/* Deciding whether a source with asynchronous kernels must wait for them (a fence). Only the thread
 * that is running a stack may pass it to these functions. */
#ifndef PYROCTX_FENCES_H
#define PYROCTX_FENCES_H

#include "tools.h"

/* Whether a tool with PYROCTX_NEEDS_FENCES would receive this span, if it were the next to
 * begin. */
bool fence_before_begin(pyroctx_thread *thread, const stack *stack, const pyroctx_label *name,
                        int kind);
/* Whether such a tool received the begin of the innermost span. */
bool fence_before_end(pyroctx_thread *thread, const stack *stack);

#endif
