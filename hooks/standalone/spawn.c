/* Finding Python, starting the helper process without the program noticing, and exchanging messages
 * with the helper. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "standalone.h"

/* Where the helper finds its descriptors, as helper.py expects. */
enum { HELPER_SOCKET = 3, HELPER_QUEUE, FIRST_FREE };
enum { SPAWN_STACK = 128 << 10 };

static void find_library(char path[PATH_MAX]) {
    Dl_info found;
    if (!dladdr((void *)find_library, &found) || !realpath(found.dli_fname, path))
        strcpy(path, "/");
}

static void find_interpreter(const char *library, char *into, size_t size) {
    const char *given = getenv("PYROCTX_PYTHON");
    if (given && *given) {
        snprintf(into, size, "%s", given);
        return;
    }
    /* PREFIX/lib/python3.X/site-packages/pyroctx/hooks/libpyroctx.so */
    const char *version = NULL;
    for (const char *rest = library; (rest = strstr(rest, "/python3.")); rest++)
        version = rest;
    int length = version ? (int)strcspn(version + 1, "/") : 0;
    const char *lib = version ? memrchr(library, '/', (size_t)(version - library)) : NULL;
    /* A free-threaded venv has lib/python3.13t, but only bin/python3.13. */
    for (int cut = 0; lib && cut <= (version[length] == 't'); cut++) {
        snprintf(into, size, "%.*s/bin/%.*s", (int)(lib - library), library, length - cut,
                 version + 1);
        if (access(into, X_OK) == 0)
            return;
    }
    /* In another layout, such as an editable install, the command that printed this library's path
     * has left a link to its Python. */
    char link[PATH_MAX + 16];
    snprintf(link, sizeof link, "%.*s/.python", (int)(strrchr(library, '/') - library), library);
    memset(into, 0, size);
    if ((given = getenv("_PYROCTX_PYTHON"))) /* set by a parent process that has tools on */
        snprintf(into, size, "%s", given);
    else if (readlink(link, into, size - 1) <= 0 || access(into, X_OK))
        snprintf(into, size, "%.*s", version ? length : 7, version ? version + 1 : "python3");
}

typedef struct {
    char **arguments, **variables;
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
} launch;

static int spawn_and_leave(void *what) {
    launch *it = what;
    pid_t pid;
    return posix_spawnp(&pid, it->arguments[0], &it->files, &it->attributes, it->arguments,
                        it->variables);
}

/* Spawns the helper through an intermediate process that has no exit signal. So the program gets no
 * SIGCHLD, and has no child to wait for. Neither step is a fork, which MPI and GPU runtimes handle
 * badly. */
static int spawn_orphan(launch *it) {
    char *stack = malloc(SPAWN_STACK);
    if (!stack)
        return ENOMEM;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = 0;
    pid_t pid = clone(spawn_and_leave, stack + SPAWN_STACK, CLONE_VM | CLONE_VFORK, it);
    int error = pid < 0 || waitpid(pid, &status, __WALL) < 0 ? errno : WEXITSTATUS(status);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    free(stack);
    return error;
}

/* Returns the environment without _PYROCTX_LIBRARY. With that variable, a preloaded library with
 * marks would make each helper start another helper. */
static char **helper_variables(void) {
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **kept = calloc(count + 1, sizeof *kept), **next = kept;
    for (size_t i = 0; kept && i < count; i++)
        if (strncmp(environ[i], "_PYROCTX_LIBRARY=", strlen("_PYROCTX_LIBRARY=")))
            *next++ = environ[i];
    return kept;
}

static int spawn(char **arguments, int socket, int queue) {
    launch it = {.arguments = arguments, .variables = helper_variables()};
    if (!it.variables)
        return ENOMEM;
    posix_spawn_file_actions_init(&it.files);
    posix_spawn_file_actions_adddup2(&it.files, socket, HELPER_SOCKET);
    posix_spawn_file_actions_adddup2(&it.files, queue, HELPER_QUEUE);
    posix_spawn_file_actions_addopen(&it.files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (fcntl(STDERR_FILENO, F_GETFD) != 0)
        posix_spawn_file_actions_addopen(&it.files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&it.files, STDERR_FILENO, STDOUT_FILENO);
    /* The helper starts with all signals blocked, and in a new session so that Ctrl-C does not
     * reach it. */
    posix_spawnattr_init(&it.attributes);
    posix_spawnattr_setflags(&it.attributes, POSIX_SPAWN_SETSID);
    int error = spawn_orphan(&it);
    posix_spawnattr_destroy(&it.attributes);
    posix_spawn_file_actions_destroy(&it.files);
    free(it.variables);
    return error;
}

/* Copies a descriptor to a number that is above the standard streams, which may be closed, and
 * above the helper's fixed descriptors. */
static int high_copy(int descriptor) {
    return fcntl(descriptor, F_DUPFD_CLOEXEC, FIRST_FREE);
}

int helper_start(int queue, char *interpreter, size_t size) {
    char library[PATH_MAX], pid[16];
    find_library(library);
    find_interpreter(library, interpreter, size);
    snprintf(pid, sizeof pid, "%d", getpid());
    int pair[2];
    if (queue < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
        return -1;
    int ours = high_copy(pair[0]), theirs = high_copy(pair[1]), shared = high_copy(queue);
    char *arguments[] = {interpreter, "-P", "-m", "pyroctx.hooks.standalone.helper",
                         library,     pid,  NULL};
    int error = ours < 0 || theirs < 0 || shared < 0 ? errno : spawn(arguments, theirs, shared);
    int spent[] = {pair[0], pair[1], theirs, shared, error ? ours : -1};
    for (size_t i = 0; i < sizeof spent / sizeof *spent; i++)
        close(spent[i]);
    errno = error;
    return error ? -1 : ours;
}

static bool transfer(int socket, char *bytes, size_t size, bool sends) {
    while (size) {
        ssize_t done =
            sends ? send(socket, bytes, size, MSG_NOSIGNAL) : recv(socket, bytes, size, 0);
        if (done < 0 && errno == EINTR)
            continue;
        if (done <= 0)
            return false;
        bytes += done;
        size -= (size_t)done;
    }
    return true;
}

bool helper_send(int socket, const void *message, uint64_t size) {
    return transfer(socket, (char *)&size, sizeof size, true) &&
           transfer(socket, (char *)message, size, true);
}

char *helper_receive(int socket, uint64_t *size) {
    char *message =
        transfer(socket, (char *)size, sizeof *size, false) ? calloc(*size + 1, 1) : NULL;
    if (message && transfer(socket, message, *size, false))
        return message;
    free(message);
    return NULL;
}
