/* Calling HIP on the program's threads without changing their last error, which the program reads
 * with hipGetLastError. A call that fails sets that error, and before HIP 7 one that succeeds
 * erases it. Nothing can put it back. CUDA's driver has none, so there these only make the call. */
#ifndef PYROCTX_ERRORS_H
#define PYROCTX_ERRORS_H

#include "../driver/driver.h"

/* As `driver_context`. Where asking would erase an error, it gives this thread's last answer, or
 * else null with `device` set to ERRORS_UNKNOWN_DEVICE. */
enum { ERRORS_UNKNOWN_DEVICE = -2 };
void *errors_context(const driver *calls, int *device);

/* Returns what `task` returns, which may call the driver in `context`, the thread's own. While the
 * thread has an unread error, the task runs on a thread of ours, and this one waits for it. */
typedef bool errors_task(const driver *calls, void *argument);
bool errors_guard(const driver *calls, void *context, errors_task *task, void *argument);

#endif
