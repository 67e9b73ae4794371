/* Finds the region that a launch belongs to. That is the launching thread's own region, unless the
 * thread is a library's worker outside every region, such as PyTorch's backward thread. A worker
 * takes the path of its client: the last thread of the program to launch on the same stream. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "parts.h"

#define PEEK(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define POKE(place, value) atomic_store_explicit(&(place), value, memory_order_relaxed)

enum { STREAM_BITS = 10, NAME_SIZE = 16 };

/* A launching thread. Never freed, since other threads point to it; a later thread reuses it. */
typedef struct caller {
    _Alignas(64) _Atomic uint32_t path;
    _Atomic uint32_t steps; /* counts regions and launches, so it is constant during a wait */
    uint32_t id;
    enum { UNKNOWN, PROGRAM_THREAD, WORKER } role;
    struct caller *client, *next_free;
} caller;

typedef struct {
    caller *_Atomic last;   /* the last thread of the program to launch here */
    caller *_Atomic client; /* the client that a worker last chose, and its `steps` then */
    _Atomic uint32_t client_steps;
} stream;

static __thread caller *self;
static stream streams[1 << STREAM_BITS];
static caller *_Atomic last_in_region;
static caller *unused;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t exit_key;
static char first_name[NAME_SIZE];
static void *(*python_thread)(void); /* null in a program with no Python; needs no GIL */

static void set_path(caller *thread, uint32_t path) {
    POKE(thread->path, path);
    POKE(thread->steps, PEEK(thread->steps) + 1);
}

static void thread_exit(void *state) {
    caller *gone = state;
    set_path(gone, PYROCTX_ROOT);
    self = NULL;
    pthread_mutex_lock(&lock);
    gone->next_free = unused;
    unused = gone;
    pthread_mutex_unlock(&lock);
}

static caller *register_thread(void) {
    pthread_mutex_lock(&lock);
    caller *made = unused;
    if (made)
        unused = made->next_free;
    pthread_mutex_unlock(&lock);
    if (!made && (made = aligned_alloc(_Alignof(caller), sizeof *made)))
        memset(made, 0, sizeof *made);
    if (made) {
        made->id = (uint32_t)syscall(SYS_gettid);
        made->role = UNKNOWN;
        made->client = NULL;
        pthread_setspecific(exit_key, made);
    }
    return self = made;
}

static void main_thread_name(char name[NAME_SIZE]) {
    int file = open("/proc/self/comm", O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, name, NAME_SIZE);
    name[size > 0 ? size - 1 : 0] = '\0';
    if (file >= 0)
        close(file);
}

void attribution_prepare(void) {
    pthread_key_create(&exit_key, thread_exit);
    main_thread_name(first_name);
    python_thread = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
}

static bool started_by_a_library(void) {
    char own[NAME_SIZE] = "", main[NAME_SIZE];
    prctl(PR_GET_NAME, own);
    /* The name alone proves nothing, since Python 3.14 names each of its threads. JAX's workers
     * have no Python thread state. PyTorch's backward threads have one, so they are found by
     * name. */
    if (python_thread)
        return !python_thread() || !strncmp(own, "pt_autograd", strlen("pt_autograd"));
    /* With no Python, the program's own threads inherit the main thread's name. */
    main_thread_name(main);
    return strcmp(own, main) && strcmp(own, first_name);
}

static bool is_worker(caller *thread) {
    if (thread->role == UNKNOWN) {
        bool is_main = thread->id == (uint32_t)getpid();
        thread->role = !is_main && started_by_a_library() ? WORKER : PROGRAM_THREAD;
    }
    return thread->role == WORKER;
}

void attribution_enter(uint32_t path) {
    caller *thread = self ? self : register_thread();
    if (!thread)
        return;
    set_path(thread, path);
    if (path != PYROCTX_ROOT && PEEK(last_in_region) != thread && !is_worker(thread))
        last_in_region = thread;
}

static caller *find_client(stream *on) {
    /* Keep a client that is still waiting, even if another thread has launched on the stream. */
    caller *client = on->client;
    if (client && PEEK(client->steps) == PEEK(on->client_steps) && PEEK(client->path))
        return client;
    if (!(client = on->last))
        return last_in_region;
    POKE(on->client_steps, PEEK(client->steps));
    return on->client = client;
}

uint32_t attribution_of_launch(uintptr_t key, uint32_t *thread_id, uint32_t *owner_id) {
    uint32_t path = pyroctx_current_path();
    caller *thread = self ? self : register_thread();
    if (!thread)
        return path;
    *thread_id = *owner_id = thread->id;
    stream *on = key ? &streams[key * 0x9e3779b97f4a7c15u >> (64 - STREAM_BITS)] : NULL;
    if (!is_worker(thread)) {
        set_path(thread, path);
        caller *last = on ? on->last : thread;
        /* A thread outside every region does not displace one that is in a region. */
        if (last != thread && (path || !last || !PEEK(last->path)))
            on->last = thread;
        return path;
    }
    if (path != PYROCTX_ROOT)
        return path;
    if (on)
        thread->client = find_client(on);
    caller *client = thread->client && PEEK(thread->client->path) ? thread->client : NULL;
    if (!on && !client)
        client = last_in_region;
    if (!client)
        return PYROCTX_ROOT;
    *owner_id = client->id;
    return PEEK(client->path);
}

void attribution_forked(void) {
    pthread_mutex_init(&lock, NULL);
    memset(streams, 0, sizeof streams);
    last_in_region = unused = self = NULL;
    pthread_setspecific(exit_key, NULL);
}
