/* Running tools in a program with no Python in it. A helper process, helper.py, chooses the tools,
 * runs the Python ones and prints the table. Native tools run in the program. One thread at a time
 * starts and finishes the tools, under the lock in start.c. */
#ifndef PYROCTX_STANDALONE_H
#define PYROCTX_STANDALONE_H

#include "tools.h"

/* ---- start.c ---- */

bool tools_wanted(void);

/* ---- unasked.c ---- */

extern _Atomic bool was_initialized; /* pyroctx_initialize has been called */
/* If this thread belongs to a Python that has pyroctx installed, imports pyroctx, which starts the
 * tools with no helper. Returns whether that worked. */
bool helper_replaced_by_import(void);

/* ---- spawn.c ---- */

/* Starts the helper, and passes it the descriptor `queue`. Returns a socket to the helper, or -1
 * with errno set. */
int helper_start(int queue, char *interpreter, size_t size);
/* A message is its size (u64) followed by its bytes. These functions raise no SIGPIPE, and fail if
 * the helper is gone. A received message is NUL-terminated, and the caller must free it. */
bool helper_send(int socket, const void *message, uint64_t size);
char *helper_receive(int socket, uint64_t *size);

/* ---- proxy.c: sending the events of Python tools to the helper ---- */

/* Maps the queue that the helper has set up in `file`. Returns false and sets errno on failure. */
bool proxies_connect(int file);
void proxies_disconnect(void);
/* The pyroctx_tool_open of a Python tool's proxy. helper.py provides its settings. */
const char *proxy_open(pyroctx_tool *tool);

#endif
