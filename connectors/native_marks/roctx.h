/* Receives the calls of libroctx64, on any thread. A process may have several copies of it, such as
 * PyTorch's and ROCm's. Each has one slot for a tracer's callback, and its own levels and range
 * ids. roctx_slot.c owns the roctx_copy of each. */
#ifndef PYROCTX_ROCTX_H
#define PYROCTX_ROCTX_H

#include "marks.h"

enum { ROCTX_DOMAIN = 6 };
enum { ROCTX_MARK, ROCTX_PUSH, ROCTX_POP, ROCTX_START, ROCTX_STOP };
enum { MAX_COPIES = 4 };

typedef struct {
    const char *message;
    uint64_t id;
} roctx_call;

typedef int roctx_callback(uint32_t domain, uint32_t operation, roctx_call *call);

typedef struct {
    int number; /* below MAX_COPIES */
    int (*push)(const char *message);
    int (*pop)(void);
    roctx_callback *_Atomic tracer; /* the callback that would be in the slot without us */
} roctx_copy;

/* ---- roctx_calls.c ---- */

int roctx_called(roctx_copy *copy, uint32_t domain, uint32_t operation, roctx_call *call);
void roctx_note_tracer(void);

#endif
