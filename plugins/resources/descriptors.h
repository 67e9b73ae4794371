/* Descriptors that stay open inside a program that does not know of them.
 *
 * The program may close one at any time, and get its number for a file of its own. So each is
 * checked before it is closed, and they are few, so that the program never runs out because of us.
 * One thread at a time may use a descriptor.
 *
 * This folder makes its system calls through syscall(): the C library's wrappers would be points
 * where a thread can be cancelled, and an I/O profiler would take them for the program's. */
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
/* Whether it is still ours, for one or two system calls. If not, it is forgotten. */
bool descriptor_check(descriptor *kept);
void descriptor_close(descriptor *kept);

enum { MOST_NUMBERS = 5 };

typedef struct {
    const char *path;
    int count;
    const char *before[MOST_NUMBERS]; /* the text before each number that it starts with */
} proc_layout;

/* A small file of /proc. It is kept open once it has been read often. */
typedef struct {
    descriptor kept;
    unsigned opens;
    uint64_t size; /* of the last read */
    int error;     /* why it could not be read, the last time */
} proc_file;

/* Fills in `numbers`. Adds the bytes that it read to `own_bytes`.
 */
bool proc_read(proc_file *file, const proc_layout *layout, uint64_t *numbers, uint64_t *own_bytes);

#endif
