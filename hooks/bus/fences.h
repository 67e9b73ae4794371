/* Whether a source whose kernels run on after their launch must wait for them.
 * Only the thread that is running a stack may ask about it. */
#ifndef PYROCTX_FENCES_H
#define PYROCTX_FENCES_H

#include "tools.h"

/* Whether a tool that needs true times will hear such a span, if it is the next to begin. */
PYROCTX_API bool pyroctx_bus_will_time(pyroctx_thread *thread, const stack *stack,
                                       const pyroctx_label *name, int kind);
/* Whether one heard the innermost span begin. */
PYROCTX_API bool pyroctx_bus_is_timing(pyroctx_thread *thread, const stack *stack);
/* Whether one has no filter and no sampler. */
PYROCTX_API bool pyroctx_bus_times_everything(void);

#endif
