/* Calls HIP on the program's threads without changing their last error, which the program reads
 * with hipGetLastError. A failing call sets that error, and before HIP 7 a successful call clears
 * it. It cannot be restored. CUDA's driver has no last error, so for CUDA these just make the call.
 * Any thread may call. The state is process-wide. */
#ifndef PYROCTX_ERRORS_H
#define PYROCTX_ERRORS_H

#include "../driver/driver.h"

/* Like `driver_context`. If the query would clear an error, returns this thread's last answer, or,
 * if there is none, null with `device` set to ERRORS_UNKNOWN_DEVICE. */
enum { ERRORS_UNKNOWN_DEVICE = -2 };
void *errors_context(const driver *calls, int *device);

/* Runs `task`, and returns its result. `context` is the calling thread's. If that thread has an
 * unread error, the task runs on a thread of ours while the caller waits. */
typedef bool errors_task(const driver *calls, void *argument);
bool errors_guard(const driver *calls, void *context, errors_task *task, void *argument);

#endif
