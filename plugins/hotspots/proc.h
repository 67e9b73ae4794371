/* Reads about this process's threads from /proc. No file stays open, and any thread may call. */
#ifndef HOTSPOTS_PROC_H
#define HOTSPOTS_PROC_H

#include "common.h"

typedef enum { PROC_UNKNOWN, PROC_RUNNING, PROC_WAITING } proc_state;

void proc_each_line(const char *path, void (*visit)(void *context, const char *line),
                    void *context);
/* False, with errno set, if the threads cannot be listed. */
bool proc_each_thread(void (*visit)(void *context, uint32_t thread_id), void *context);
/* Much faster than listing the threads. */
size_t proc_thread_count(void);
bool proc_is_our_thread(uint32_t thread_id);
/* A runnable thread that waits only for a core counts as running. For a waiting thread, `call` is
 * set to the system call's name, or to "" if that is not known. */
proc_state proc_state_of(uint32_t thread_id, const char **call);

#endif
