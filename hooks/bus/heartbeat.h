/* Signs of life: a thread that writes the time into the header of each file, so that a killed
 * process leaves a bound on how long its open calls had run. It takes no lock, allocates nothing,
 * opens no descriptor and takes no signal. It runs only while there is such a file, so a forked
 * child has none until its first event. Any thread may call these. */
#ifndef PYROCTX_HEARTBEAT_H
#define PYROCTX_HEARTBEAT_H

#include "bus.h"

extern pthread_mutex_t heartbeat_lock;

void heartbeat_add(_Atomic uint64_t *word);
/* The word is no longer written once this returns. */
void heartbeat_remove(_Atomic uint64_t *word);
void heartbeat_forked(void);

/* Between these two the thread does not exist, for calls that need a process with one thread. */
PYROCTX_API void pyroctx_bus_hold_heartbeat(void);
PYROCTX_API void pyroctx_bus_release_heartbeat(void);

#endif
