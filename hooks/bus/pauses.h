/* pause() and resume(), which reach the process that calls them and all its descendants.
 *
 * Marks test one word: the tools that are listening. It lies in a table that a family of processes
 * shares, so a parent writes its workers' words itself. When resume() returns they all hear it, and
 * they need no thread, no signal and no further test in a mark.
 *
 * Call these with the lock of tools.c held. Processes take no lock against each other, since any
 * of them may be killed. */
#ifndef PYROCTX_PAUSES_H
#define PYROCTX_PAUSES_H

#include "tools.h"

/* Names the table and this process to the programs that it starts. */
#define PAUSES_VARIABLE "_PYROCTX_PAUSES"

/* Joins the family that the variable names if `follows`, or else founds one. Only the first call in
 * a process counts. */
void pauses_start(bool follows);
void pauses_set_attached(toolset tools);
void pauses_set(bool pause);

void pauses_before_fork(void);
void pauses_forked(void);

#endif
