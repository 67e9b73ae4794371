/* Generators that have regions open. Those regions leave the stack at each yield, and return on top
 * of the stack that resumes the generator. A generator is identified by `owner`, the address of its
 * frame. A table owns a record for each generator, which one thread at a time may claim. Any thread
 * that may run Python may call these functions.
 *
 * Three things report a yield or a resume: steps.c, the frame of a decorated generator (calls.c),
 * and an instrumenter's probe. A report may come twice. A missed resume is handled at the
 * generator's next mark. All this happens only while tools are on. */
#ifndef PYROCTX_GENERATORS_H
#define PYROCTX_GENERATORS_H

#include "addresses.h"

extern address_table generator_table;

static inline bool generators_exist(void) {
    return UNLIKELY(PEEK(generator_table.count));
}

/* Call this before a mark. It updates the stack to match the generators that are running, from
 * `running` outwards. A generator moves to another path only if the mark `opens` a region. */
void generators_catch_up(pyroctx_thread *thread, stack *stack, const runner *running, bool opens);
/* Makes the innermost generator that could yield the holder of the top frame, if there is such a
 * generator. */
void generators_hold_top(stack *stack, const runner *running);
/* These are for a generator that reports its own steps. Call generator_begins before opening its
 * frame. Afterwards, generator_holds_top makes `owner` the holder of that frame. */
void generator_begins(pyroctx_thread *thread, stack *stack, const void *owner);
void generator_holds_top(stack *stack, const void *owner);

/* These three do nothing for a generator with no regions, and preserve any exception that is set. A
 * probe's own region must enclose the generator's other regions. So after a suspend with
 * `by_probe`, only a resume with `by_probe` has an effect. */
void generator_suspend(const void *owner, bool awaits, bool by_probe);
void generator_resume(const void *owner, bool by_probe);
/* Call it when the generator has returned, raised or been freed. `flags` are for the end events of
 * its decorated call. */
void generator_finish(const void *owner, unsigned flags);

#endif
