/* Generators that have regions open. Those regions leave the stack at each yield, and come back on
 * top of whoever resumes the generator. A generator is known by the address of its frame, `owner`.
 *
 * Three things report a yield or a resume: steps.c, the frame of a decorated generator (calls.c),
 * and an instrumenter's probe. A report may come twice, and a missed resume is made up for at the
 * generator's next mark. All of it happens only while tools are on. */
#ifndef PYROCTX_GENERATORS_H
#define PYROCTX_GENERATORS_H

#include "addresses.h"

extern address_table generator_table;

static inline bool generators_exist(void) {
    return UNLIKELY(PEEK(generator_table.count));
}

/* Before a mark: brings the stack into line with what is running, from `running` outwards. Only a
 * mark that `opens` a region moves a generator to another path. */
void generators_catch_up(pyroctx_thread *thread, stack *stack, const runner *running, bool opens);
/* Gives the top frame to the innermost generator that could yield while it is open, if any. */
void generators_hold_top(stack *stack, const runner *running);
/* Gives it to `owner`, which reports its own steps. Call generator_begins before opening it. */
void generator_begins(pyroctx_thread *thread, stack *stack, const void *owner);
void generator_holds_top(stack *stack, const void *owner);

/* Each does nothing for a generator with no regions, and keeps any exception that is set.
 * A probe's own region must be around the others, so once `by_probe`, only it resumes them. */
void generator_suspend(const void *owner, bool awaits, bool by_probe);
void generator_resume(const void *owner, bool by_probe);
/* It has returned, raised, or been freed. `flags` go with the ends of its decorated call. */
void generator_finish(const void *owner, unsigned flags);

#endif
