#include "proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Avoids stdio. The program's exit or fflush would act on our stream from another thread, where its
 * descriptor number means another file. */
void proc_each_line(const char *path, void (*visit)(void *context, const char *line),
                    void *context) {
    char text[2 * PATH_MAX];
    size_t kept = 0;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    for (ssize_t got; (got = read(file, text + kept, sizeof text - kept)) > 0;) {
        char *line = text, *end = text + kept + got;
        for (char *stop; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1) {
            *stop = '\0';
            visit(context, line);
        }
        memmove(text, line, kept = (size_t)(end - line));
    }
    close(file);
}

bool proc_each_thread(void (*visit)(void *context, uint32_t thread_id), void *context) {
    DIR *folder = opendir("/proc/self/task");
    if (!folder)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (*entry->d_name != '.')
            visit(context, (uint32_t)atol(entry->d_name));
    closedir(folder);
    return true;
}

size_t proc_thread_count(void) {
    struct stat folder;
    return stat("/proc/self/task", &folder) ? 0 : folder.st_nlink - 2;
}

enum { TEXT_SIZE = 256 };

static bool read_about(uint32_t thread_id, const char *name, char text[TEXT_SIZE]) {
    snprintf(text, TEXT_SIZE, "/proc/self/task/%u/%s", thread_id, name);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t size = read(file, text, TEXT_SIZE - 1);
    close(file);
    text[size < 0 ? 0 : size] = '\0';
    return size > 0;
}

bool proc_is_our_thread(uint32_t thread_id) {
    char name[TEXT_SIZE];
    return read_about(thread_id, "comm", name) && !strncmp(name, "pyroctx-", 8);
}

/* Names the system calls in which programs wait. Calls that do the same job share a name. */
static const char *name_of_call(long number) {
    static const struct {
        long number;
        const char *name;
    } CALLS[] = {
        {-1, "a page fault or a stop"},
        {SYS_futex, "futex"},
        {SYS_clock_nanosleep, "sleep"},
        {SYS_nanosleep, "sleep"},
        {SYS_read, "read"},
        {SYS_readv, "read"},
        {SYS_pread64, "read"},
        {SYS_preadv, "read"},
        {SYS_write, "write"},
        {SYS_writev, "write"},
        {SYS_pwrite64, "write"},
        {SYS_pwritev, "write"},
        {SYS_recvfrom, "recv"},
        {SYS_recvmsg, "recv"},
        {SYS_sendto, "send"},
        {SYS_sendmsg, "send"},
        {SYS_sendfile, "sendfile"},
        {SYS_accept, "accept"},
        {SYS_accept4, "accept"},
        {SYS_connect, "connect"},
        {SYS_ppoll, "poll"},
        {SYS_pselect6, "select"},
        {SYS_epoll_pwait, "epoll"},
        {SYS_wait4, "waitpid"},
        {SYS_waitid, "waitpid"},
        {SYS_fsync, "fsync"},
        {SYS_fdatasync, "fsync"},
        {SYS_msync, "msync"},
        {SYS_openat, "open"},
        {SYS_close, "close"},
        {SYS_newfstatat, "stat"},
        {SYS_getdents64, "readdir"},
        {SYS_flock, "flock"},
        {SYS_fcntl, "fcntl"},
        {SYS_ioctl, "ioctl"},
        {SYS_mmap, "mmap"},
        {SYS_munmap, "munmap"},
        {SYS_rt_sigtimedwait, "sigwait"},
        {SYS_rt_sigsuspend, "pause"},
#ifdef SYS_poll /* newer architectures have only the calls above */
        {SYS_poll, "poll"},
        {SYS_select, "select"},
        {SYS_epoll_wait, "epoll"},
        {SYS_pause, "pause"},
        {SYS_stat, "stat"},
        {SYS_open, "open"},
#endif
    };
    for (size_t i = 0; i < COUNT(CALLS); i++)
        if (CALLS[i].number == number)
            return CALLS[i].name;
    return "";
}

proc_state proc_state_of(uint32_t thread_id, const char **call) {
    char text[TEXT_SIZE];
    *call = "";
    if (read_about(thread_id, "syscall", text)) {
        if (*text == 'r')
            return PROC_RUNNING;
        *call = name_of_call(atol(text));
        return PROC_WAITING;
    }
    /* A process that has changed its user cannot read `syscall`, so use `stat`. */
    const char *name_end = read_about(thread_id, "stat", text) ? strrchr(text, ')') : NULL;
    if (!name_end)
        return PROC_UNKNOWN;
    return strncmp(name_end, ") R", 3) ? PROC_WAITING : PROC_RUNNING;
}
