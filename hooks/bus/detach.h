/* The internal functions of detach.c. pyroctx_bus_detach and pyroctx_bus_unload are declared in
 * tools.h. Any thread may call detach_catch_up. */
#ifndef PYROCTX_DETACH_H
#define PYROCTX_DETACH_H

/* Frees the unloaded tools that a stuck thread could reach, if that thread has left its callback.
 * It does not wait for the thread. */
void detach_catch_up(void);
void detach_forked(void);

#endif
