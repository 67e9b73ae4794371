/* The system calls that `resources` makes for a push and a pop, and nothing else. It makes more
 * after a context switch or a tick; those count against it. */
#define _GNU_SOURCE
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

void system_calls(int io, int pairs) {
    struct rusage usage;
    char text[113];
    for (int event = 0; event < 2 * pairs; event++) {
        getrusage(RUSAGE_THREAD, &usage);
        syscall(SYS_pread64, io, text, sizeof text - 1, 0L);
    }
}
