/* A stack for each asyncio task. Stacks are reused and never freed, so a stale pointer is safe. */
#include "extension.h"

typedef struct task_stack {
    stack stack;
    struct task_stack *next_free;
    _Atomic uint32_t track; /* 0 while it has no task */
} task_stack;

/* Events from C cannot ask asyncio, so each thread remembers which context ran which stack. */
enum { MEMO_SLOTS = 4096, MEMO_WAYS = 8 };
typedef struct {
    const PyObject *context;
    task_stack *owner;
    uint32_t track;
} memo;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static task_stack *unused;
static uint32_t last_track;

static bool is_current(const memo *entry) {
    return entry->owner && PEEK(entry->owner->track) == entry->track;
}

static memo *find_memo(memo *memos, const PyObject *context) {
    memo *ways = memos + mix((uintptr_t)context) % (MEMO_SLOTS - MEMO_WAYS), *spare = ways;
    for (memo *entry = ways; entry < ways + MEMO_WAYS; entry++) {
        if (entry->context == context)
            return entry;
        if (!is_current(entry))
            spare = entry;
    }
    return spare;
}

/* Runs with or without the GIL: it reads only what this very thread writes. */
static stack *find_stack(pyroctx_thread *thread) {
    PyThreadState *state = Py_IsInitialized() ? PyGILState_GetThisThreadState() : NULL;
    if (!state)
        return &thread->own;
    if (context_version(state) == thread->context_version)
        return thread->stack;
    memo *entry = find_memo(thread->tasks, state->context);
    return entry->context == state->context && is_current(entry) ? &entry->owner->stack
                                                                 : &thread->own;
}

static void release_stack(PyObject *capsule) {
    task_stack *done = PyCapsule_GetPointer(capsule, NULL);
    done->track = 0;
    pyroctx_bus_abandon(pyroctx_self(), &done->stack);
    pthread_mutex_lock(&lock);
    done->next_free = unused;
    unused = done;
    pthread_mutex_unlock(&lock);
}

PyObject *tasks_new_stack(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    pthread_mutex_lock(&lock);
    task_stack *made = unused ? unused : calloc(1, sizeof *made);
    if (made) {
        unused = made->next_free;
        made->track = last_track = last_track % UINT32_MAX + 1;
        stack_reset(&made->stack, last_track);
    }
    pthread_mutex_unlock(&lock);
    return made ? PyCapsule_New(made, NULL, release_stack) : PyErr_NoMemory();
}

/* The capsule of the running task's stack, or None. */
static PyObject *ask_asyncio(const PyThreadState *state) {
    if (!state->context || !Py_IsInitialized() ||
        !PyDict_GetItemString(PyImport_GetModuleDict(), "asyncio"))
        Py_RETURN_NONE;
    return call_helper("pyroctx.hooks.tasks", "running_stack", NULL, NULL);
}

stack *tasks_switch(pyroctx_thread *thread, PyThreadState *state) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    /* Our own Python code is not the program's: no instrumenter's event for it is delivered. */
    thread_enter(thread);
    PyObject *capsule = ask_asyncio(state);
    if (!capsule)
        error_hold(thread);
    thread_leave(thread);
    PyErr_Restore(type, value, traceback);
    if (!capsule)
        return thread->find_stack ? find_stack(thread) : &thread->own;

    task_stack *owner = capsule == Py_None ? NULL : PyCapsule_GetPointer(capsule, NULL);
    Py_DECREF(capsule);
    if (owner && !thread->tasks && (thread->tasks = calloc(MEMO_SLOTS, sizeof(memo))))
        thread->find_stack = find_stack;
    if (owner && thread->tasks)
        *find_memo(thread->tasks, state->context) = (memo){state->context, owner, owner->track};
    thread->context_version = context_version(state);
    return thread->stack = owner ? &owner->stack : &thread->own;
}

static void unlock_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    unused = NULL;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, unlock_in_child);
}
