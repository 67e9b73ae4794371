#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <poll.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

uint32_t system_thread_id(void) {
    return (uint32_t)syscall(SYS_gettid);
}

bool system_has_thread(uint32_t id) {
    return syscall(SYS_tgkill, getpid(), id, 0) == 0;
}

/* Once the main thread has ended, /proc/self/exe cannot be read, but /proc/self/task still lists
 * that thread. The folder's link count is the number of threads plus two, so 4 means only the main
 * thread and the caller. No file is opened, since that could take a descriptor number that the
 * program expects to get. */
bool system_is_last_thread(void) {
    char first;
    struct stat threads;
    return readlink("/proc/self/exe", &first, 1) < 0 &&
           (stat("/proc/self/task", &threads) || threads.st_nlink <= 4);
}

void system_wait(_Atomic uint32_t *word, uint32_t value, uint64_t most_ns) {
    struct timespec most = {(time_t)(most_ns / 1000000000), (long)(most_ns % 1000000000)};
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &most);
}

void system_wake(_Atomic uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

bool system_trusts_cycle_counter(void) {
    char name[8] = "";
    int fd = open("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                  O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool read_it = read(fd, name, sizeof name - 1) > 0;
    close(fd);
    return read_it && strcmp(name, "tsc\n") == 0;
}

bool system_has_barrier(void) {
    long commands = syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0);
    return commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

void system_barrier(void) {
    syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
    syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
}

static bool make_folders(const char *path) {
    char folder[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        if (access(folder, F_OK) && mkdir(folder, 0777) && errno != EEXIST)
            return false;
    }
    return true;
}

void *system_map_file(const char *path, bool create, uint64_t offset, size_t size) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur) {
        errno = EFBIG; /* trying would kill the program with SIGXFSZ */
        return NULL;
    }
    if (create && !make_folders(path))
        return NULL;
    int fd = open(path, O_RDWR | O_CLOEXEC | (create ? O_CREAT | O_EXCL : 0), 0666);
    if (fd < 0)
        return NULL;
    int error;
    do
        error = posix_fallocate(fd, (off_t)offset, (off_t)size);
    while (error == EINTR);
    void *start = MAP_FAILED;
    if (!error) {
        start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
        error = errno;
    }
    close(fd);
    errno = error;
    return start == MAP_FAILED ? NULL : start;
}

void *system_map_memory(size_t size) {
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

void system_evict(void *start, size_t size) {
    uintptr_t page = (uintptr_t)start & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
    madvise((void *)page, (uintptr_t)start + size - page, MADV_DONTNEED);
}

void *system_share_memory(size_t size, int *id) {
    if ((*id = shmget(IPC_PRIVATE, size, 0600)) < 0)
        return NULL;
    void *start = shmat(*id, NULL, 0);
    shmctl(*id, IPC_RMID, NULL); /* Linux still lets others attach it */
    return start == (void *)-1 ? NULL : start;
}

void *system_find_memory(int id, size_t size, uint64_t first_word) {
    struct shmid_ds about;
    /* The creator's pid reads as 0 from another pid namespace. */
    if (shmctl(id, IPC_STAT, &about) || about.shm_segsz != size || !about.shm_cpid)
        return NULL;
    uint64_t *start = shmat(id, NULL, 0);
    if (start == (void *)-1)
        return NULL;
    if (*start == first_word)
        return start;
    shmdt(start);
    return NULL;
}

void system_spin(spinlock *lock) {
    while (PEEK(*lock) || atomic_exchange_explicit(lock, true, memory_order_acquire))
        sched_yield();
}

void pyroctx_warn(const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* Writing to a pipe that nobody reads would kill a C program with SIGPIPE. */
    struct pollfd stream = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (poll(&stream, 1, 0) >= 0 && !(stream.revents & (POLLERR | POLLHUP | POLLNVAL)))
        dprintf(STDERR_FILENO, "pyroctx: %s\n", text);
}
