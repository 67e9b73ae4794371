/* Whose region a launch belongs to: its own thread's, unless that is a library's worker outside
 * every region, such as PyTorch's backward thread. A worker borrows the path of the thread that it
 * works for, which is the last one to have launched on the same stream. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backend_parts.h"

#define PEEK(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define POKE(place, value) atomic_store_explicit(&(place), value, memory_order_relaxed)

enum { QUEUE_BITS = 10, NAME_SIZE = 16 };

/* Never freed, since others point to it; a later thread takes it over. */
typedef struct caller {
    _Alignas(64) _Atomic uint32_t path;
    _Atomic uint32_t moves; /* it stands still while the thread waits */
    uint32_t id;
    enum { UNKNOWN, PROGRAMS, WORKER } sort;
    struct caller *lender, *next_free;
} caller;

typedef struct {
    caller *_Atomic last;   /* to launch here */
    caller *_Atomic lender; /* whom a worker last took, and its `moves` then */
    _Atomic uint32_t lender_moves;
} queue;

static __thread caller *self;
static queue queues[1 << QUEUE_BITS];
static caller *_Atomic last_to_move;
static caller *unused;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t exit_key;
static char first_name[NAME_SIZE];
static void *(*python_thread)(void); /* null in a program with no Python; needs no GIL */

static void move(caller *thread, uint32_t path) {
    POKE(thread->path, path);
    POKE(thread->moves, PEEK(thread->moves) + 1);
}

static void thread_exit(void *state) {
    caller *gone = state;
    move(gone, PYROCTX_ROOT);
    self = NULL;
    pthread_mutex_lock(&lock);
    gone->next_free = unused;
    unused = gone;
    pthread_mutex_unlock(&lock);
}

static caller *join(void) {
    pthread_mutex_lock(&lock);
    caller *made = unused;
    if (made)
        unused = made->next_free;
    pthread_mutex_unlock(&lock);
    if (!made && (made = aligned_alloc(_Alignof(caller), sizeof *made)))
        memset(made, 0, sizeof *made);
    if (made) {
        made->id = (uint32_t)syscall(SYS_gettid);
        made->sort = UNKNOWN;
        made->lender = NULL;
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

void threads_prepare(void) {
    pthread_key_create(&exit_key, thread_exit);
    main_thread_name(first_name);
    python_thread = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
}

/* The program's own threads inherit the main thread's name, and in Python they run Python.
 * PyTorch names its workers, and JAX's are unknown to Python. */
static bool is_worker(caller *thread) {
    if (thread->sort == UNKNOWN) {
        char own[NAME_SIZE] = "", main[NAME_SIZE];
        prctl(PR_GET_NAME, own);
        main_thread_name(main);
        bool foreign =
            (strcmp(own, main) && strcmp(own, first_name)) || (python_thread && !python_thread());
        thread->sort = foreign && thread->id != (uint32_t)getpid() ? WORKER : PROGRAMS;
    }
    return thread->sort == WORKER;
}

void threads_moved(uint32_t path) {
    caller *thread = self ? self : join();
    if (!thread)
        return;
    move(thread, path);
    if (path != PYROCTX_ROOT && PEEK(last_to_move) != thread && !is_worker(thread))
        last_to_move = thread;
}

static caller *find_lender(queue *on) {
    /* One that is still waiting is kept, though another thread launches on the stream. */
    caller *lender = on->lender;
    if (lender && PEEK(lender->moves) == PEEK(on->lender_moves) && PEEK(lender->path))
        return lender;
    if (!(lender = on->last))
        return last_to_move;
    POKE(on->lender_moves, PEEK(lender->moves));
    return on->lender = lender;
}

uint32_t threads_launch_path(uintptr_t key, uint32_t *thread_id) {
    uint32_t path = pyroctx_current_path();
    caller *thread = self ? self : join();
    if (!thread)
        return path;
    *thread_id = thread->id;
    queue *on = key ? &queues[key * 0x9e3779b97f4a7c15u >> (64 - QUEUE_BITS)] : NULL;
    if (!is_worker(thread)) {
        move(thread, path);
        caller *last = on ? on->last : thread;
        /* A thread outside every region does not displace one that is in a region. */
        if (last != thread && (path || !last || !PEEK(last->path)))
            on->last = thread;
        return path;
    }
    if (path != PYROCTX_ROOT)
        return path;
    if (on)
        thread->lender = find_lender(on);
    caller *lender = thread->lender && PEEK(thread->lender->path) ? thread->lender : NULL;
    if (!on && !lender)
        lender = last_to_move;
    return lender ? PEEK(lender->path) : PYROCTX_ROOT;
}

void threads_forked(void) {
    pthread_mutex_init(&lock, NULL);
    memset(queues, 0, sizeof queues);
    last_to_move = unused = self = NULL;
    pthread_setspecific(exit_key, NULL);
}
