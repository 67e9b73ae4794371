/* File descriptors that we keep open without the program's knowledge.
 *
 * The program may close one at any time, and reuse its number for another file. So each is checked
 * before it is closed. Only a few are kept, so that the program never runs out because of us. A
 * thread's meter owns its descriptors, and one thread at a time may use them.
 *
 * This folder makes its system calls through syscall(): the C library's wrappers are cancellation
 * points, and an I/O profiler would count them as the program's. */
#ifndef RESOURCES_DESCRIPTORS_H
#define RESOURCES_DESCRIPTORS_H

#include <stdbool.h>
#include <stdint.h>

typedef enum { PROC_FILE, PERF_EVENT } descriptor_kind;

typedef struct {
    int number; /* 0 if there is none */
    descriptor_kind kind;
    uint64_t identity;
    unsigned checked; /* how many descriptors had been kept when this one was last checked */
} descriptor;

/* Keeps a copy of `opened`, which the caller still has to close. False if there is no room. */
bool descriptor_keep(descriptor *into, descriptor_kind kind, int opened);
/* Whether the descriptor is still ours. If not, it is forgotten. Costs one or two system calls. */
bool descriptor_check(descriptor *kept);
void descriptor_close(descriptor *kept);

enum { MOST_NUMBERS = 5 };

typedef struct {
    const char *path;
    int count;
    const char *before[MOST_NUMBERS]; /* the text before each of the file's first numbers */
} proc_layout;

/* A small file of /proc. It is kept open once it has been read often. */
typedef struct {
    descriptor kept;
    unsigned opens;
    uint64_t size; /* of the last read */
    int error;     /* the errno of the last read, or 0 */
} proc_file;

/* Fills in `numbers`. Adds the bytes that it read to `own_bytes`.
 */
bool proc_read(proc_file *file, const proc_layout *layout, uint64_t *numbers, uint64_t *own_bytes);

#endif
