/* Maps an address in machine code to a function of the store. Names are resolved while the process
 * runs, so that the run can be read on a machine without its libraries.
 * The sampler owns this state, and only its thread may call.
 *
 * It reads /proc and never asks the dynamic loader, whose lock the program may hold for long. */
#ifndef HOTSPOTS_SYMBOLS_H
#define HOTSPOTS_SYMBOLS_H

#include "store.h"

typedef struct symbols symbols;

symbols *symbols_create(store *store); /* null when out of memory */
void symbols_free(symbols *self);
/* 0 if the address is in the same file as `hidden`, which may be null. */
uint32_t symbols_function(symbols *self, uintptr_t address, const void *hidden, uint64_t now);

#endif
