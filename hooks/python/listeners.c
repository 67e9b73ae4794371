/* An event from Python reaches a Python tool at once. Any other event waits in a bounded queue
 * until some thread runs Python, because the sending thread must not take the GIL. */
#include "listeners.h"

#include "arguments.h"
#include "files.h"
#include "queue.h"

enum { HELPER_BATCH = 4096 }; /* small, so the helper frees room and sees the program end soon */

typedef struct {
    PyObject *function;
    uint8_t count, fields[FIELDS];
} hook;

typedef struct {
    hook hooks[PYROCTX_KINDS][2]; /* the begin or instant, and the end */
    PyObject *on_error;
    sheet *sheet;
    int slot;
    _Atomic bool off;
    _Atomic size_t references; /* one for the tool, and one for each queued event */
} listener;

static queue_counts counts;
static queue waiting = {.counts = &counts, .lock = PTHREAD_MUTEX_INITIALIZER};
static queue from_program;
static _Atomic bool draining, drain_scheduled;

static inline bool backlog(void) {
    return queue_has_events(&counts);
}

static PyObject *take_exception(void) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback)
        PyException_SetTraceback(value, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return value;
}

static void hold(pyroctx_thread *thread, PyObject *error) {
    if (thread->error)
        Py_DECREF(error);
    else
        thread->error = error;
}

void error_hold(pyroctx_thread *thread) {
    hold(thread, take_exception());
}

PyObject *error_raise(pyroctx_thread *thread) {
    PyObject *error = thread->error;
    thread->error = NULL;
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_DECREF(error);
    return NULL;
}

/* Handles a hook's exception. `on_error` either reports it and returns true, or returns false to
 * have it raised in the program. */
static void fail(listener *self, pyroctx_thread *thread) {
    PyObject *error = take_exception();
    PyObject *verdict = PyObject_CallOneArg(self->on_error, error);
    if (verdict == Py_False) {
        hold(thread, error);
    } else {
        self->off = true;
        Py_DECREF(error);
        if (!verdict && !PyErr_ExceptionMatches(PyExc_Exception))
            error_hold(thread);
        PyErr_Clear();
    }
    Py_XDECREF(verdict);
}

static inline void call(listener *self, bool ends, const pyroctx_event *event,
                        pyroctx_thread *thread, bool queued) {
    const hook *hook = &self->hooks[event->kind][ends];
    if (UNLIKELY(!hook->function || PEEK(self->off)))
        return;
    PyObject *arguments[FIELDS + 1], *result = NULL;
    size_t count = 0;
    while (count < hook->count &&
           (arguments[count + 1] = argument_value(hook->fields[count], event, self->sheet, queued)))
        count++;
    if (LIKELY(count == hook->count))
        result = PyObject_Vectorcall(hook->function, arguments + 1,
                                     count | PY_VECTORCALL_ARGUMENTS_OFFSET, NULL);
    for (; count; count--)
        Py_DECREF(arguments[count]);
    if (LIKELY(result))
        Py_DECREF(result);
    else
        fail(self, thread);
}

static void listener_drop(listener *self) {
    if (atomic_fetch_sub(&self->references, 1) > 1)
        return;
    for (int kind = 0; kind < PYROCTX_KINDS; kind++) {
        Py_XDECREF(self->hooks[kind][0].function);
        Py_XDECREF(self->hooks[kind][1].function);
    }
    Py_XDECREF(self->on_error);
    if (self->sheet)
        sheet_release(self->sheet);
    free(self);
}

static bool deliver_queued(uint64_t target, bool ends, pyroctx_event *event, void *thread) {
    listener *self = (listener *)(uintptr_t)target;
    call(self, ends, event, thread, true);
    listener_drop(self);
    return true;
}

/* Call it inside the gate. One thread at a time delivers, which keeps the order. Events that arrive
 * meanwhile wait for a later call, so that a busy source cannot keep this thread here. */
static void drain(pyroctx_thread *thread) {
    if (backlog() && !atomic_exchange(&draining, true)) {
        pyroctx_bus_queue_read(&waiting, SIZE_MAX, deliver_queued, thread);
        draining = false;
    }
}

static int drain_pending(void *nothing);

static void schedule_drain(void) {
    if (backlog() && !atomic_exchange(&drain_scheduled, true) &&
        Py_AddPendingCall(drain_pending, NULL))
        drain_scheduled = false;
}

static int drain_pending(void *nothing) {
    (void)nothing;
    drain_scheduled = false;
    pyroctx_thread *thread = pyroctx_self();
    if (PEEK(thread->busy) || draining)
        return 0; /* the next event delivers the queue, or else the detach does */
    thread_enter(thread);
    drain(thread);
    thread_leave(thread);
    return error_waits(thread) ? (error_raise(thread), -1) : 0;
}

/* Whether this thread can call the hook now without overtaking an earlier event. */
static inline bool can_call(const pyroctx_event *event) {
    if (UNLIKELY(!(event->flags & PYROCTX_FROM_PYTHON)))
        return false;
    if (UNLIKELY(backlog()))
        drain(event->thread);
    return !backlog();
}

/* Needs no GIL. Returns 0 if the event was dropped, and otherwise a ticket for its end. */
__attribute__((noinline)) static uint64_t enqueue(listener *self, bool ends,
                                                  const pyroctx_event *event, uint64_t ticket) {
    const hook *hooks = self->hooks[event->kind];
    parcel what = {event, (uintptr_t)self, hooks[ends].function, hooks[1].function, false};
    self->references += what.now;
    ticket = ends ? pyroctx_bus_queue_send_end(&waiting, what, ticket)
                  : pyroctx_bus_queue_send(&waiting, what);
    if (!ticket) {
        self->references -= what.now;
        pyroctx_bus_fault(FAULT_DROPPED, 1u << self->slot);
    }
    schedule_drain();
    return ticket;
}

static uint64_t on_begin(pyroctx_tool *public, const pyroctx_event *event) {
    listener *self = public->context;
    if (UNLIKELY(PEEK(self->off)))
        return 0;
    bool has_hook = self->hooks[event->kind][0].function;
    /* A begin from C reserves room for its end even if the tool has only an end hook. Otherwise a
     * full queue could drop the end of a span that has begun. */
    if (UNLIKELY(has_hook ? !can_call(event) : !(event->flags & PYROCTX_FROM_PYTHON)))
        return enqueue(self, false, event, 0);
    call(self, false, event, event->thread, false);
    return QUEUE_NO_TICKET;
}

static void on_end(pyroctx_tool *public, const pyroctx_event *event, uint64_t ticket) {
    listener *self = public->context;
    if (!ticket || !self->hooks[event->kind][1].function)
        return;
    if (UNLIKELY(!PEEK(self->off) && !can_call(event))) {
        enqueue(self, true, event, ticket);
        return;
    }
    if (UNLIKELY(ticket != QUEUE_NO_TICKET))
        pyroctx_bus_queue_cancel_end(&waiting, ticket);
    call(self, true, event, event->thread, false);
}

static void on_mark(pyroctx_tool *public, const pyroctx_event *event) {
    on_begin(public, event);
}

static void on_close(pyroctx_tool *public) {
    sheet_close(((listener *)public->context)->sheet);
}

static bool add_hook(tool *owner, PyObject *call) {
    unsigned char kind;
    int ends;
    PyObject *function, *names;
    if (!PyArg_ParseTuple(call, "bpOO!", &kind, &ends, &function, &PyTuple_Type, &names))
        return false;
    if (kind >= PYROCTX_KINDS || PyTuple_GET_SIZE(names) > FIELDS)
        return PyErr_Format(PyExc_ValueError, "no such hook");
    hook *hook = &((listener *)owner->public.context)->hooks[kind][ends];
    for (hook->count = 0; hook->count < PyTuple_GET_SIZE(names); hook->count++) {
        int which = argument_field(PyTuple_GET_ITEM(names, hook->count));
        if (which < 0)
            return false;
        hook->fields[hook->count] = (uint8_t)which;
    }
    Py_XSETREF(hook->function, Py_NewRef(function));
    owner->public.kinds |= PYROCTX_BIT(kind);
    return true;
}

bool listener_create(tool *owner, PyObject *calls, PyObject *on_error) {
    listener *self = owner->public.context = calloc(1, sizeof *self);
    if (!self)
        return PyErr_NoMemory();
    self->references = 1;
    self->slot = owner->slot;
    self->on_error = Py_NewRef(on_error);
    owner->public.begin = on_begin;
    owner->public.end = on_end;
    owner->public.mark = on_mark;
    owner->public.close = on_close;
    bool made = (self->sheet = sheet_create(owner));
    for (Py_ssize_t i = 0; made && i < PyTuple_GET_SIZE(calls); i++)
        made = add_hook(owner, PyTuple_GET_ITEM(calls, i));
    return made;
}

static listener *listener_of(tool *owner) {
    return owner->public.mark == on_mark ? owner->public.context : NULL;
}

void listener_switch_off(tool *owner) {
    if (listener_of(owner))
        listener_of(owner)->off = true;
}

void listener_free(tool *owner) {
    listener *self = listener_of(owner);
    if (!self)
        return;
    self->off = true;
    if (self->sheet)
        sheet_detach(self->sheet);
    listener_drop(self);
}

void listeners_catch_up(pyroctx_thread *thread) {
    /* Another thread may be delivering, and may be stuck in a hook: wait a second at most. */
    for (int round = 0; backlog() && !PEEK(thread->busy) && round < 1000; round++) {
        thread_enter(thread);
        bool turn = !draining;
        drain(thread);
        thread_leave(thread);
        if (turn)
            return;
        PyThreadState *state = PyEval_SaveThread();
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        PyEval_RestoreThread(state);
    }
}

bool listeners_follow_program(int file) {
    return pyroctx_bus_queue_share(&from_program, file, true);
}

static bool deliver_from_program(uint64_t target, bool ends, pyroctx_event *event, void *tools) {
    tool *owner = ((tool **)tools)[target];
    pyroctx_thread *thread = pyroctx_self();
    /* Metadata with a size is a failed allocation, which no file keeps. */
    if (event->kind == PYROCTX_METADATA && !event->nbytes)
        pyroctx_bus_file_declare(owner, event->name, event->space);
    call(listener_of(owner), ends, event, thread, true);
    return !thread->error;
}

bool listeners_deliver_from_program(tool *const *tools) {
    pyroctx_thread *thread = pyroctx_self();
    thread_enter(thread);
    size_t count =
        pyroctx_bus_queue_read(&from_program, HELPER_BATCH, deliver_from_program, (void *)tools);
    thread_leave(thread);
    return count;
}

/* In a forked child, drops the parent's events. The old ring stays mapped, since a hook may be
 * reading it. */
static void forget_queue(void) {
    waiting = (queue){.counts = &counts, .lock = PTHREAD_MUTEX_INITIALIZER};
    counts.written = counts.restart = counts.read = 0;
    draining = drain_scheduled = false;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_queue);
}
