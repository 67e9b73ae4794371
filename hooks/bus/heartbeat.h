/* The heartbeat: a thread that regularly writes the time into each file's header. If the process is
 * killed, that time shows how long its open calls had run at least. The thread takes no lock,
 * allocates nothing, opens no descriptor and blocks all signals. It runs only while a file needs
 * it, so a forked child has none until its first event. Any thread may call these functions. */
#ifndef PYROCTX_HEARTBEAT_H
#define PYROCTX_HEARTBEAT_H

#include "bus.h"

extern pthread_mutex_t heartbeat_lock;

void heartbeat_add(_Atomic uint64_t *word);
/* The word is no longer written once this returns. */
void heartbeat_remove(_Atomic uint64_t *word);
void heartbeat_forked(void);

/* The thread is stopped between these two calls, for operations that need a single-threaded
 * process. */
PYROCTX_API void pyroctx_bus_hold_heartbeat(void);
PYROCTX_API void pyroctx_bus_release_heartbeat(void);

#endif
