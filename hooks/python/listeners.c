/* A Python tool as a row of the bus. An event from Python reaches it at once. Any other waits in a
 * bounded queue, because its thread must not take the GIL, until some thread runs Python. */
#include "extension.h"

enum { QUEUE_LIMIT = 1 << 16, MAX_ARGUMENTS = 12 };

/* In the order of FIELDS in compiler.py. */
typedef enum {
    NAME,
    KIND,
    DEVICE,
    ID,
    SPACE,
    SRC_NAME,
    SRC_SPACE,
    NBYTES,
    TIME,
    THREAD,
    ELAPSED,
    TRACK
} field;

typedef struct {
    PyObject *function;
    uint8_t count, fields[MAX_ARGUMENTS];
} hook;

typedef struct {
    hook hooks[PYROCTX_KINDS][2]; /* the begin or mark, and the end */
    PyObject *on_error;
    int slot;
    _Atomic bool off;
    _Atomic size_t references; /* the row's, and one for each queued event */
} listener;

typedef struct {
    listener *listener;
    bool ends;
    pyroctx_event event;
} queued;

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static queued *queue;
static size_t queue_count, queue_capacity;
static _Atomic size_t backlog; /* also counts the events that are being delivered */
static _Atomic bool draining, drain_scheduled;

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

static PyObject *field_value(const pyroctx_event *event, field which) {
    switch (which) {
    case NAME:
        return name_text(event->name);
    case KIND:
        return Py_NewRef(kind_names[event->kind]);
    case DEVICE:
        if (event->device)
            return PyLong_FromUnsignedLong(event->device - 1);
        return event->space ? name_text(event->space) : Py_NewRef(Py_None);
    case ID:
        return PyLong_FromUnsignedLongLong(event->id);
    case SPACE:
        return name_text(event->space);
    case SRC_NAME:
        return name_text(event->src_name);
    case SRC_SPACE:
        return name_text(event->src_space);
    case NBYTES:
        return PyLong_FromUnsignedLongLong(event->nbytes);
    case TIME:
        return PyLong_FromUnsignedLongLong(event->time_ns);
    case THREAD:
        return PyLong_FromUnsignedLong(event->thread_id);
    case ELAPSED:
        return PyLong_FromUnsignedLongLong(event->elapsed_ns);
    default:
        return PyLong_FromUnsignedLong(event->track);
    }
}

/* `on_error` reports the exception and returns true, or returns false for the program to get it. */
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
                        pyroctx_thread *thread) {
    const hook *hook = &self->hooks[event->kind][ends];
    PyObject *arguments[MAX_ARGUMENTS + 1], *result = NULL;
    size_t count = 0;
    while (count < hook->count && (arguments[count + 1] = field_value(event, hook->fields[count])))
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
    free(self);
}

/* Inside the gate. One thread at a time delivers, which keeps the order. What comes meanwhile is
 * for a later call, so that a busy source cannot keep this thread here. */
static void drain(pyroctx_thread *thread) {
    if (backlog && !atomic_exchange(&draining, true)) {
        pthread_mutex_lock(&queue_lock);
        queued *batch = queue;
        size_t count = queue_count;
        queue = NULL;
        queue_count = queue_capacity = 0;
        pthread_mutex_unlock(&queue_lock);
        for (queued *each = batch; each < batch + count; each++) {
            if (!PEEK(each->listener->off))
                call(each->listener, each->ends, &each->event, thread);
            event_drop(&each->event);
            listener_drop(each->listener);
        }
        free(batch);
        if (draining) /* unless a hook forked, and this is the child */
            backlog -= count;
        draining = false;
    }
}

static int drain_pending(void *nothing);

static void schedule_drain(void) {
    if (backlog && !atomic_exchange(&drain_scheduled, true) &&
        Py_AddPendingCall(drain_pending, NULL))
        drain_scheduled = false;
}

static int drain_pending(void *nothing) {
    (void)nothing;
    drain_scheduled = false;
    pyroctx_thread *thread = pyroctx_self();
    if (PEEK(thread->busy) || draining)
        return 0; /* the next event, or the end of the tools, delivers them */
    thread_enter(thread);
    drain(thread);
    thread_leave(thread);
    return error_waits(thread) ? (error_raise(thread), -1) : 0;
}

/* With or without the GIL. An end always gets a place, so the stream stays balanced. */
static bool enqueue(listener *self, bool ends, const pyroctx_event *event) {
    size_t limit = ends                                ? SIZE_MAX
                   : event->kind == PYROCTX_DEALLOCATE ? 2 * QUEUE_LIMIT
                                                       : QUEUE_LIMIT;
    pthread_mutex_lock(&queue_lock);
    if (queue_count == queue_capacity && queue_count < limit) {
        queued *larger = realloc(queue, (2 * queue_capacity + 8) * sizeof *queue);
        if (larger) {
            queue = larger;
            queue_capacity = 2 * queue_capacity + 8;
        }
    }
    bool fits = queue_count < limit && queue_count < queue_capacity;
    if (fits) {
        queue[queue_count++] = (queued){self, ends, *event};
        event_keep(event);
        self->references++;
        backlog++;
    }
    pthread_mutex_unlock(&queue_lock);
    if (!fits)
        pyroctx_bus_fault(FAULT_DROPPED, 1u << self->slot);
    return fits;
}

/* Whether the tool has had the event, or will. */
static inline bool hear(listener *self, bool ends, const pyroctx_event *event) {
    if (!self->hooks[event->kind][ends].function || UNLIKELY(PEEK(self->off)))
        return true;
    bool runs_python = event->flags & PYROCTX_FROM_PYTHON;
    if (UNLIKELY(runs_python && PEEK(backlog)))
        drain(event->thread);
    if (LIKELY(runs_python && !PEEK(backlog))) {
        if (LIKELY(!PEEK(self->off)))
            call(self, ends, event, event->thread);
        return true;
    }
    bool kept = enqueue(self, ends, event);
    schedule_drain();
    return kept;
}

static uint64_t on_begin(pyroctx_tool *row, const pyroctx_event *event) {
    listener *self = row->context;
    /* A tool that hears only ends loses whole spans too, or its queue would have no bound. */
    if (UNLIKELY(PEEK(backlog) >= QUEUE_LIMIT) && !(event->flags & PYROCTX_FROM_PYTHON)) {
        pyroctx_bus_fault(FAULT_DROPPED, 1u << self->slot);
        return false;
    }
    return hear(self, false, event);
}

static void on_end(pyroctx_tool *row, const pyroctx_event *event, uint64_t began) {
    if (began)
        hear(row->context, true, event);
}

static void on_mark(pyroctx_tool *row, const pyroctx_event *event) {
    hear(row->context, false, event);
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
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(calls); i++) {
        unsigned char kind;
        int ends;
        PyObject *function;
        const char *fields;
        Py_ssize_t count;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(calls, i), "bpOy#", &kind, &ends, &function, &fields,
                              &count))
            return false;
        if (kind >= PYROCTX_KINDS || count > MAX_ARGUMENTS)
            return PyErr_Format(PyExc_ValueError, "no such hook");
        hook *hook = &self->hooks[kind][ends];
        Py_XSETREF(hook->function, Py_NewRef(function));
        memcpy(hook->fields, fields, hook->count = (uint8_t)count);
        owner->public.kinds |= PYROCTX_BIT(kind);
    }
    return true;
}

void listener_switch_off(tool *owner) {
    if (owner->public.mark == on_mark)
        ((listener *)owner->public.context)->off = true;
}

void listener_free(tool *owner) {
    listener_switch_off(owner);
    if (owner->public.mark == on_mark)
        listener_drop(owner->public.context);
}

void listeners_catch_up(pyroctx_thread *thread) {
    /* Another thread may be delivering, and may be stuck in a hook: wait a second at most. */
    for (int round = 0; backlog && !PEEK(thread->busy) && round < 1000; round++) {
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

/* The queue holds the parent's events, and its memory may be half way through a change. */
static void forget_queue(void) {
    pthread_mutex_init(&queue_lock, NULL);
    queue = NULL;
    backlog = queue_count = queue_capacity = 0;
    draining = drain_scheduled = false;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_queue);
}
