/* Preloaded, this stands for a kernel or a container that lacks something.
 * LACKS is the end of a path that does not exist, or "perf". REPLACED is a file to open instead. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

long syscall(long number, ...) {
    long a[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(list, long);
    va_end(list);
    const char *lacks = getenv("LACKS"), *replaced = getenv("REPLACED");
    if (number == SYS_perf_event_open && !strcmp(lacks, "perf"))
        return errno = EPERM, -1;
    if (number == SYS_openat && !strncmp((char *)a[1], "/proc/", 6) &&
        !strcmp(strrchr((char *)a[1], '/') + 1, lacks)) {
        if (!replaced)
            return errno = ENOENT, -1;
        a[1] = (long)replaced;
    }
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    return real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
