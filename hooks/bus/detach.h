/* The rest of what detach.c has: tools.h declares pyroctx_bus_detach and pyroctx_bus_unload. */
#ifndef PYROCTX_DETACH_H
#define PYROCTX_DETACH_H

/* Frees the unloaded tools that a stuck thread held, if it has left them. Waits for nothing. */
void detach_catch_up(void);
void detach_forked(void);

#endif
