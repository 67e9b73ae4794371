#include "descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* Above the numbers that a program gets first, but below 64: growing the kernel's table past 64
     * stalls a threaded process for milliseconds. */
    FIRST_NUMBER = 32,
    OPENS_BEFORE_KEEPING = 32,
    MOST_TEXT = 112,
    /* No program opens a read-only file for appending, so these flags identify our /proc files. */
    PROC_FLAGS = O_RDONLY | O_APPEND,
};

/* Limits on kept descriptors: an absolute one, and a fraction of RLIMIT_NOFILE. The total stays
 * well below 1,024, so that the program's own descriptors still fit select(). */
static const struct {
    rlim_t most, one_in;
} ROOM[] = {[PROC_FILE] = {32, 32}, [PERF_EVENT] = {512, 8}};

static atomic_uint in_use[2], ever_kept;

/* 0 for a descriptor that cannot be ours. */
static uint64_t identity_of(int number, descriptor_kind kind) {
    uint64_t id = 0;
    if (kind == PERF_EVENT)
        return ioctl(number, PERF_EVENT_IOC_ID, &id) ? 0 : id;
    struct stat status;
    if ((fcntl(number, F_GETFL) & (O_ACCMODE | O_APPEND)) != PROC_FLAGS || fstat(number, &status))
        return 0;
    return (uint64_t)status.st_dev << 32 ^ status.st_ino;
}

bool descriptor_keep(descriptor *into, descriptor_kind kind, int opened) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    uint64_t identity = identity_of(opened, kind);
    rlim_t count = ++in_use[kind];
    if (identity && count <= ROOM[kind].most && count <= limit.rlim_cur / ROOM[kind].one_in) {
        unsigned checked = ++ever_kept;
        int number = fcntl(opened, F_DUPFD_CLOEXEC, FIRST_NUMBER);
        if (number > 0) {
            *into = (descriptor){number, kind, identity, checked};
            return true;
        }
    }
    in_use[kind]--;
    return false;
}

static void forget(descriptor *kept) {
    in_use[kept->kind]--;
    kept->number = 0;
}

bool descriptor_check(descriptor *kept) {
    kept->checked = ever_kept;
    if (kept->number && identity_of(kept->number, kept->kind) != kept->identity)
        forget(kept);
    return kept->number;
}

void descriptor_close(descriptor *kept) {
    if (descriptor_check(kept)) {
        syscall(SYS_close, kept->number);
        forget(kept);
    }
}

static bool parse(const char *text, const proc_layout *layout, uint64_t *numbers) {
#pragma GCC unroll 5
    for (int i = 0; i < layout->count; i++) {
        size_t size = strlen(layout->before[i]);
        if (memcmp(text, layout->before[i], size))
            return false;
        const char *start = text += size;
        uint64_t number = 0;
        while (*text >= '0' && *text <= '9')
            number = 10 * number + (uint64_t)(*text++ - '0');
        if (text == start)
            return false;
        numbers[i] = number;
    }
    return true;
}

/* pread is harmless even if the program has reused the descriptor number: it moves no file
 * position, and pipes, sockets and terminals refuse it. */
static bool read_numbers(proc_file *file, int number, const proc_layout *layout, uint64_t *numbers,
                         uint64_t *own_bytes) {
    char text[MOST_TEXT + 16]; /* the slack lets memcmp read past the end of the text */
    long size = syscall(SYS_pread64, number, text, (size_t)MOST_TEXT, 0L);
    if (size < 0)
        return false;
    *own_bytes += file->size = (uint64_t)size;
    text[size] = '\0';
    if (parse(text, layout, numbers))
        return true;
    errno = ENODATA;
    return false;
}

bool proc_read(proc_file *file, const proc_layout *layout, uint64_t *numbers, uint64_t *own_bytes) {
    descriptor *kept = &file->kept;
    if (kept->number) {
        /* If the program closed the descriptor, we may have reused its number for another thread's
         * file, which parses just as well. So check it if any was kept since. */
        if (read_numbers(file, kept->number, layout, numbers, own_bytes) &&
            (kept->checked == ever_kept || descriptor_check(kept)))
            return true;
        descriptor_close(kept);
    }
    if (file->error == ENOENT || file->error == EACCES || file->error == EPERM)
        return false;
    int opened = (int)syscall(SYS_openat, AT_FDCWD, layout->path, PROC_FLAGS | O_CLOEXEC);
    bool done = opened >= 0 && read_numbers(file, opened, layout, numbers, own_bytes);
    file->error = done ? 0 : errno;
    if (done && ++file->opens % OPENS_BEFORE_KEEPING == 0)
        descriptor_keep(kept, PROC_FILE, opened);
    if (opened >= 0)
        syscall(SYS_close, opened);
    return done;
}
