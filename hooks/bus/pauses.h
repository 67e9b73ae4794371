/* pause() and resume(), which apply to the calling process and all its descendants.
 *
 * A mark tests one word: the set of listening tools. That word is in a table in shared memory, with
 * an entry for each process of a family, so a parent can write its workers' words itself. They have
 * all resumed by the time resume() returns. They need no thread, no signal and no extra test in a
 * mark.
 *
 * Call these functions with the lock of tools.c held. There is no lock between processes, since any
 * process may be killed. */
#ifndef PYROCTX_PAUSES_H
#define PYROCTX_PAUSES_H

#include "tools.h"

/* Tells the programs that this process starts where the table is, and who their parent is. */
#define PAUSES_VARIABLE "_PYROCTX_PAUSES"

/* If `follows`, joins the family that the variable names. Otherwise, or if that fails, starts a new
 * family. Only the first call in a process has an effect. */
void pauses_start(bool follows);
void pauses_set_attached(toolset tools);
void pauses_set(bool pause);

void pauses_before_fork(void);
void pauses_forked(void);

#endif
