/* Tools in a program with no Python in it. A helper process, src/pyroctx/sidecar.py, chooses them,
 * runs the Python ones and prints the table. Native tools run here. One thread at a time starts and
 * finishes them, under standalone.c's lock. */
#ifndef PYROCTX_STANDALONE_H
#define PYROCTX_STANDALONE_H

#include "tools.h"

/* pyroctx_initialize, which also says whether this very call started the tools. */
PYROCTX_API bool pyroctx_bus_initialize(void);

/* ---- standalone_helper.c ---- */

/* If this thread runs Python and that has pyroctx, importing it starts the tools with no helper. */
bool helper_replaced_by_import(void);
/* Returns the socket to it, or -1 with errno set. The helper gets `ring` too. */
int helper_start(int ring, char *interpreter, size_t size);
/* A message is its size (u64) and its bytes. These raise no SIGPIPE, and fail if the helper is
 * gone. What is received is NUL-terminated, and the caller's to free. */
bool helper_send(int socket, const void *message, uint64_t size);
char *helper_receive(int socket, uint64_t *size);

/* ---- standalone_ring.c: the events of Python tools, on their way to the helper ---- */

/* The helper gives the file its size, if it has such tools. */
bool ring_map(int file);
void ring_unmap(void);
/* Stands in for a Python tool. Reads the settings "index", "begins", "ends" and "fences". */
const char *ring_open_proxy(pyroctx_tool *row);

/* In the helper, with the GIL held. The first returns false and sets errno on failure. The second
 * gives waiting events to `tools`, and returns how many. */
PYROCTX_API bool pyroctx_bus_ring_create(int file);
PYROCTX_API size_t pyroctx_bus_ring_deliver(tool *const *tools);

#endif
