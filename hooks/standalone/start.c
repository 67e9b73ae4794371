/* pyroctx_initialize and pyroctx_finalize. helper.py lists the messages. */
#include "standalone.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files.h"

enum { BAD_CHOICE = 2, TOOL_RAISED = 1 }; /* exit statuses */

/* The lock is recursive, because a tool or the import of pyroctx may call back into this file. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static bool starting, running, hooked;
static tool *tools[MAX_TOOLS];
static int count, tool_count; /* in `tools`, the native sources come after the tools */
static int helper = -1;
static pid_t starter;
static ino_t helper_inode;
static char **variables; /* the variables that we set, for child processes and the Kokkos source */

/* Recognizes the simple ways to ask for no tools, which saves starting Python. The helper checks
 * all other values. */
bool tools_wanted(void) {
    const char *text = getenv("PYROCTX_TOOLS_LIBS");
    return text && *text && strcmp(text, "0") && strcasecmp(text, "none") &&
           strcasecmp(text, "off");
}

/* Receives a message of NUL-terminated strings. Returns them as a null-terminated list, in one
 * allocation. */
static char **receive_list(void) {
    uint64_t size;
    char *message = helper_receive(helper, &size);
    char **list = message ? calloc(1, (size + 1) * sizeof *list + size) : NULL;
    if (!list) /* the helper has said why */
        exit(BAD_CHOICE);
    char *first = memcpy(list + size + 1, message, size), **next = list;
    for (char *text = first; text < first + size; text += strlen(text) + 1)
        *next++ = text;
    free(message);
    return list;
}

static void meet_helper(int queue) {
    char interpreter[PATH_MAX];
    helper = helper_start(queue, interpreter, sizeof interpreter);
    const char *cause = helper < 0 ? strerror(errno) : "it could not run pyroctx";
    uint64_t size;
    char *greeting = helper < 0 ? NULL : helper_receive(helper, &size);
    struct stat about;
    if (!greeting || fstat(helper, &about)) {
        pyroctx_warn("cannot start the tools with '%s': %s. Set PYROCTX_PYTHON to the Python that "
                     "pyroctx is installed in.",
                     interpreter, cause);
        exit(BAD_CHOICE);
    }
    helper_inode = about.st_ino;
    free(greeting);
}

/* Loads tools or sources until the helper sends an empty list. */
static void load_all(int queue) {
    char **list, error[1024];
    for (; *(list = receive_list()); free(list)) {
        const char *name = list[0], *library = list[1];
        tool *made = NULL;
        if (!*library && !proxies_connect(queue))
            snprintf(error, sizeof error, "cannot map memory for its events: %s", strerror(errno));
        else
            made = pyroctx_bus_load(library, *library ? NULL : proxy_open,
                                    (const char *const *)list + 2, error, sizeof error);
        if (!made) {
            pyroctx_warn("tool '%s': %s", name, error);
            exit(BAD_CHOICE);
        }
        tools[count++] = made;
    }
    free(list);
}

static void start(void) {
    int queue = memfd_create("pyroctx", MFD_CLOEXEC);
    meet_helper(queue);
    variables = receive_list();
    for (char **pair = variables; *pair; pair += 2)
        setenv(pair[0], pair[1], true);
    uint64_t size;
    char *order = helper_receive(helper, &size);
    if (!order)
        exit(BAD_CHOICE);
    load_all(queue);
    tool_count = count;
    load_all(queue);
    close(queue);
    pyroctx_bus_attach(tools, tool_count, (const uint8_t *)order);
    if (count > tool_count)
        pyroctx_bus_attach(tools + tool_count, count - tool_count, NULL);
    helper_send(helper, "", 0);
    free(order);
}

/* A program may close all descriptors, and then reuse the helper's number for a file of its own. */
static bool helper_is_ours(void) {
    struct stat about;
    return helper >= 0 && !fstat(helper, &about) && S_ISSOCK(about.st_mode) &&
           about.st_ino == helper_inode;
}

static void leave_helper(void) {
    if (helper_is_ours())
        close(helper);
    helper = -1;
}

static void send_file(const tool *owner) {
    bool on_disk;
    const char *path = pyroctx_bus_file_path(owner, &on_disk);
    size_t size = path && !on_disk ? pyroctx_bus_file_image(owner, NULL, 0) : 0;
    char *image = size ? malloc(size) : NULL;
    helper_send(helper, path, path ? strlen(path) : 0);
    helper_send(helper, image, image ? pyroctx_bus_file_image(owner, image, size) : 0);
    free(image);
}

/* Waits until the helper has printed the table and ended. Returns true if a tool raised in strict
 * mode. */
static bool report(void) {
    helper_send(helper, "", 0);
    for (int i = 0; i < tool_count; i++) {
        helper_send(helper, (const void *)tools[i]->faults, sizeof tools[i]->faults);
        send_file(tools[i]);
    }
    uint64_t raised = 0, size;
    char *verdict = helper_receive(helper, &raised);
    if (!verdict)
        pyroctx_warn("the helper process ended early, so Python tools missed events. "
                     "`pyroctx report` prints the table.");
    free(helper_receive(helper, &size));
    free(verdict);
    return verdict && raised;
}

void pyroctx_finalize(void) {
    pthread_mutex_lock(&lock);
    bool raised = false;
    if (running) {
        running = false;
        /* Detach the sources first, so that the tools receive their last events. */
        bool nobody_inside =
            count == tool_count || pyroctx_bus_detach(tools + tool_count, count - tool_count);
        nobody_inside &= pyroctx_bus_detach(tools, tool_count);
        raised = helper_is_ours() && report();
        /* The helper has already printed its table if the program's first process has ended. */
        if (starter != getpid() && kill(starter, 0) && errno == ESRCH)
            pyroctx_warn("this process has outlived the table. `pyroctx report` prints it whole.");
        leave_helper();
        for (int i = 0; i < count; i++)
            pyroctx_bus_unload(tools[i]);
        if (nobody_inside)
            proxies_disconnect();
        count = 0;
        memset(tools, 0, sizeof tools);
        /* Unset the variables, so that starting again is a new run with its own table. */
        for (char **pair = variables; *pair; pair += 2)
            unsetenv(pair[0]);
        free(variables);
    }
    pthread_mutex_unlock(&lock);
    if (raised) {
        fflush(NULL);
        _exit(TOOL_RAISED); /* we may be inside exit() already */
    }
}

/* The child closes its copy of the socket, since the helper detects the program's end by the socket
 * closing. */
static void in_child(void) {
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    leave_helper();
}

void pyroctx_initialize(void) {
    POKE(was_initialized, true);
    if (pyroctx_bus_hosted || !tools_wanted() || helper_replaced_by_import())
        return;
    pthread_mutex_lock(&lock);
    if (!running && !starting) {
        starting = true;
        start();
        starting = false;
        running = true;
        starter = getpid();
        /* Register this after the tools have loaded, so that it runs before their C++
         * destructors. */
        atexit(pyroctx_finalize);
        if (!hooked)
            hooked = pthread_atfork(NULL, NULL, in_child) == 0;
    }
    pthread_mutex_unlock(&lock);
}
