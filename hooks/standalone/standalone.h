/* Tools in a program with no Python in it. A helper process, helper.py, chooses them,
 * runs the Python ones and prints the table. Native tools run here. One thread at a time starts and
 * finishes them, under start.c's lock. */
#ifndef PYROCTX_STANDALONE_H
#define PYROCTX_STANDALONE_H

#include "tools.h"

/* ---- start.c ---- */

bool tools_wanted(void);

/* ---- unasked.c ---- */

extern _Atomic bool was_initialized; /* somebody has called pyroctx_initialize */
/* If this thread runs Python and that has pyroctx, importing it starts the tools with no helper. */
bool helper_replaced_by_import(void);

/* ---- spawn.c ---- */

/* Returns the socket to it, or -1 with errno set. The helper gets `queue` too. */
int helper_start(int queue, char *interpreter, size_t size);
/* A message is its size (u64) and its bytes. These raise no SIGPIPE, and fail if the helper is
 * gone. What is received is NUL-terminated, and the caller's to free. */
bool helper_send(int socket, const void *message, uint64_t size);
char *helper_receive(int socket, uint64_t *size);

/* ---- proxy.c: the events of Python tools, on their way to the helper ---- */

/* Maps the queue in `file`, which the helper has set up. Returns false and sets errno on failure.
 */
bool proxies_connect(int file);
void proxies_disconnect(void);
/* Stands in for a Python tool. helper.py gives it its settings. */
const char *proxy_open(pyroctx_tool *tool);

#endif
