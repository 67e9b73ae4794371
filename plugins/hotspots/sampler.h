/* Runs one tick: looks at every thread, and counts where it is. The tool owns the sampler.
 * Only the sampler's thread may call, but another thread may create and free the sampler while the
 * sampler's thread is not running. */
#ifndef HOTSPOTS_SAMPLER_H
#define HOTSPOTS_SAMPLER_H

#include "places.h"

typedef struct sampler sampler;

/* Null when out of memory. It writes nothing before its first tick. */
sampler *sampler_create(pyroctx_tool *tool, const places *places, uint64_t period_ns, bool native,
                        const char *python_fault);
uint64_t sampler_due(const sampler *self); /* when the next tick is to begin */
void sampler_tick(sampler *self);
/* Call before the sampler's thread ends. A new thread may resume the ticks later. */
void sampler_rest(sampler *self);
void sampler_free(sampler *self, bool forked);

#endif
