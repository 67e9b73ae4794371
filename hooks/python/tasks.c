#include "tasks.h"

#include "addresses.h"
#include "inheritance.h"
#include "schedulers.h"
#include "steps.h"

/* Stacks are reused and never freed, so a stale pointer is safe. */
typedef struct task_stack {
    stack stack;
    _Atomic uint32_t track; /* 0 while it has no task */
    PyObject *weak;         /* to the task; its callback frees the stack for reuse */
    address_entry by_task, by_weak, by_coroutine;
    struct task_stack *next_free;
} task_stack;

/* Events from C cannot ask Python which task is running. So each thread keeps a cache from a
 * context, or a greenlet's frame memory, to the stack that ran there. */
enum { MEMO_SLOTS = 4096, MEMO_WAYS = 8 };
typedef struct {
    uint64_t key;
    task_stack *owner;
    uint32_t track;
} memo;

static address_table tasks, weak_references, coroutines;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static task_stack *unused;
static uint32_t last_track;
static PyObject *on_freed;

#ifndef Py_GIL_DISABLED
pyroctx_thread *last_python_thread;
#endif

static bool is_current(const memo *entry) {
    return entry->owner && PEEK(entry->owner->track) == entry->track;
}

/* A greenlet is keyed by its frame memory, since it often gets a context late. A task is keyed by
 * its context, since it shares the frame memory of its event loop. */
static uint64_t memo_key(const PyThreadState *state, bool of_greenlet) {
    return (uintptr_t)(of_greenlet ? running_frame_memory(state) : running_context(state));
}

static memo *find_memo(memo *memos, uint64_t key) {
    memo *ways = memos + mix(key) % (MEMO_SLOTS - MEMO_WAYS), *spare = ways;
    for (memo *entry = ways; entry < ways + MEMO_WAYS; entry++) {
        if (entry->key == key)
            return entry;
        if (!is_current(entry))
            spare = entry;
    }
    return spare;
}

/* Needs no GIL, since it reads only what the calling thread writes. */
static stack *find_stack(pyroctx_thread *thread) {
    PyThreadState *state = Py_IsInitialized() ? PyGILState_GetThisThreadState() : NULL;
    if (!state)
        return &thread->own;
    if (context_version(state) == thread->context_version)
        return thread->stack;
    for (int of_greenlet = 0; of_greenlet < 2; of_greenlet++) {
        uint64_t key = memo_key(state, of_greenlet);
        const memo *entry = find_memo(thread->tasks, key);
        if (key && entry->key == key && is_current(entry))
            return &entry->owner->stack;
    }
    return &thread->own;
}

static void remember(pyroctx_thread *thread, const PyThreadState *state, task_stack *owner,
                     bool is_greenlet) {
    if (!thread->tasks && (thread->tasks = calloc(MEMO_SLOTS, sizeof(memo))))
        thread->find_stack = find_stack;
    uint64_t key = memo_key(state, is_greenlet);
    if (thread->tasks)
        *find_memo(thread->tasks, key) = (memo){key, owner, owner->track};
}

static void give_back(task_stack *done) {
    address_remove(&tasks, &done->by_task);
    address_remove(&weak_references, &done->by_weak);
    address_remove(&coroutines, &done->by_coroutine);
    done->track = 0;
    pyroctx_bus_abandon(pyroctx_self(), &done->stack);
    Py_CLEAR(done->weak);
    pthread_mutex_lock(&lock);
    done->next_free = unused;
    unused = done;
    pthread_mutex_unlock(&lock);
}

static PyObject *task_freed(PyObject *nothing, PyObject *weak) {
    (void)nothing;
    address_entry *entry = address_lookup(&weak_references, weak);
    if (entry)
        give_back(RECORD_OF(entry, task_stack, by_weak));
    Py_RETURN_NONE;
}

static bool refers_to(PyObject *weak, PyObject *task) {
#if PY_VERSION_HEX < 0x030D0000
    return PyWeakref_GET_OBJECT(weak) == task;
#else
    PyObject *referent;
    PyWeakref_GetRef(weak, &referent);
    Py_XDECREF(referent);
    return referent == task;
#endif
}

static task_stack *known_stack(PyObject *task) {
    address_entry *entry = address_lookup(&tasks, task);
    task_stack *found = RECORD_OF(entry, task_stack, by_task);
    /* The entry may be for a freed task at the same address, whose weak reference callback has not
     * run. */
    return found && refers_to(found->weak, task) ? found : NULL;
}

static task_stack *take_unused(void) {
    pthread_mutex_lock(&lock);
    task_stack *made = unused ? unused : calloc(1, sizeof *made);
    if (made) {
        unused = made->next_free;
        made->track = last_track = last_track % UINT32_MAX + 1;
        stack_reset(&made->stack, last_track);
    }
    pthread_mutex_unlock(&lock);
    return made;
}

/* Returns null if the task already has a stack, or memory has run out. */
static task_stack *new_stack(PyObject *task, bool is_greenlet) {
    PyObject *coroutine = is_greenlet ? NULL : scheduler_coroutine_of(task);
    PyObject *weak = PyWeakref_NewRef(task, on_freed);
    PyErr_Clear();
    /* Those calls may have collected garbage, and a finalizer's mark may have given the task a
     * stack. */
    task_stack *made = weak && !known_stack(task) ? take_unused() : NULL;
    if (made) {
        made->weak = Py_NewRef(weak);
        address_add(&tasks, &made->by_task, task);
        address_add(&weak_references, &made->by_weak, weak);
        if (coroutine)
            address_add(&coroutines, &made->by_coroutine, coroutine);
    }
    Py_XDECREF(weak);
    Py_XDECREF(coroutine);
    return made;
}

stack *tasks_switch(pyroctx_thread *thread, PyThreadState *state) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    /* Ask inside the gate, so that an instrumenter does not record these calls as the program's
     * work. */
    bool is_greenlet;
    thread_enter(thread);
    PyObject *task = scheduler_running(state, &is_greenlet);
    thread_leave(thread);
    task_stack *owner = task ? known_stack(task) : NULL;
    if (task && !owner) {
        if ((owner = new_stack(task, is_greenlet)))
            inherit_from_context(thread, &owner->stack, NULL);
        else
            owner = known_stack(task);
    }
    if (owner)
        remember(thread, state, owner, is_greenlet);
    else
        inherit_on_own_stack(thread);
    if (is_greenlet)
        scheduler_trace_greenlets();
    Py_XDECREF(task);
    PyErr_Restore(type, value, traceback);
    thread->context_version = context_version(state);
    return thread->stack = owner ? &owner->stack : &thread->own;
}

static void end_task(task_stack *done) {
    if (!done || done->stack.top == done->stack.frames)
        return;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    pyroctx_bus_abandon(pyroctx_self(), &done->stack);
    PyErr_Restore(type, value, traceback);
}

void tasks_coroutine_stopped(PyObject *coroutine) {
    address_entry *entry = PEEK(coroutines.count) ? address_lookup(&coroutines, coroutine) : NULL;
    if (UNLIKELY(entry) && generator_is_finished(coroutine))
        end_task(RECORD_OF(entry, task_stack, by_coroutine));
}

void tasks_greenlet_switched(PyObject *origin, bool origin_is_dead, PyObject *target) {
    pyroctx_thread *thread = pyroctx_self();
    task_stack *from = known_stack(origin), *to;
    if (origin_is_dead) {
        end_task(from);
        /* Invalidate the memo, since the next greenlet may reuse this one's frame memory. */
        if (from)
            from->track = 0;
        return;
    }
    if (!inheriting() || known_stack(target) || !(to = new_stack(target, true)))
        return;
    /* Nothing reports the creation of a plain greenlet, so it inherits from the code that starts
     * it. */
    PyObject *context = from ? NULL : scheduler_context_of(origin);
    if (from)
        inherit_from_stack(thread, &to->stack, &from->stack);
    else if (context)
        inherit_from_context(thread, &to->stack, context);
    Py_XDECREF(context);
}

static PyObject *hand_down(PyObject *module, PyObject *greenlet) {
    (void)module;
    PyThreadState *state = PyThreadState_Get();
    pyroctx_thread *thread = python_thread(state);
    stack *from = running_stack(thread, state);
    task_stack *to = new_stack(greenlet, true);
    if (to)
        inherit_from_stack(thread, &to->stack, from);
    Py_RETURN_NONE;
}

static PyObject *trace_greenlets(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    scheduler_trace_greenlets();
    Py_RETURN_NONE;
}

static PyObject *follow_tasks(PyObject *module, PyObject *inherits) {
    (void)module;
    bool on = PEEK(pyroctx_bus_attached);
    steps_follow(on);
    if (!on || inherits != Py_None)
        POKE(inheritance_on, on && inherits == Py_True);
    PyThreadState *state = PyThreadState_Get();
    pyroctx_thread *thread = python_thread(state);
    thread->context_version = 0; /* so that a greenlet that starts tools is traced */
    inheritance_note(thread, running_stack(thread, state));
    return PyBool_FromLong(inheriting());
}

static void reset_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    unused = NULL;
}

int tasks_setup(PyObject *module) {
    static PyMethodDef freed = {"task_freed", task_freed, METH_O, NULL};
    static PyMethodDef functions[] = {
        {"follow_tasks", follow_tasks, METH_O, NULL},
        {"hand_down", hand_down, METH_O, NULL},
        {"trace_greenlets", trace_greenlets, METH_NOARGS, NULL},
        {0},
    };
#ifndef Py_GIL_DISABLED
    last_python_thread = pyroctx_self();
#endif
    pthread_atfork(NULL, NULL, reset_in_child);
    return !(on_freed = PyCFunction_New(&freed, NULL)) || cpython_setup() || schedulers_setup() ||
           steps_setup() || inheritance_setup(module) || PyModule_AddFunctions(module, functions);
}
