/* A pool of GPU event pairs. Events are slow to create, so they are reused, also by later sessions,
 * and never destroyed. A caller owns a pair until it gives it back. Any thread may call. */
#ifndef PYROCTX_EVENT_POOL_H
#define PYROCTX_EVENT_POOL_H

#include "../driver/driver.h"

/* `next` and `previous` link it into the list of whoever holds it. */
typedef struct pair {
    void *context, *begin, *end;
    int device;
    uint32_t path, thread_id;
    uint64_t began_ns; /* the span's begin, on the host */
    struct pair *next, *previous;
} pair;

/* For the calling thread's context. Null if too many are in use, or if the driver refuses. */
pair *pool_take(const driver *calls, void *context, int device);
void pool_give_back(pair *done);

#endif
