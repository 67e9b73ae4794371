#include "frames.h"

static PyObject *on_callback_error;

PyObject *call_untraced(PyObject *function, PyObject *const *arguments, size_t count) {
    PyThreadState *state = PyThreadState_Get();
    PyThreadState_EnterTracing(state);
    PyObject *result = PyObject_Vectorcall(function, arguments, count, NULL);
    PyThreadState_LeaveTracing(state);
    return result;
}

PyObject *hand_error_to(PyObject *handler, PyObject *first) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback)
        PyException_SetTraceback(error, traceback);
    PyObject *arguments[] = {first, error};
    PyObject *result = call_untraced(handler, arguments + !first, first ? 2 : 1);
    Py_DECREF(type);
    Py_DECREF(error);
    Py_XDECREF(traceback);
    return result;
}

/* Calls an instrumenter's callback. Returns a new reference to its result, or to None after an
 * error that the program need not see. */
static PyObject *call_back(probe *self, PyObject *callback, int wanted, call call) {
    PyObject *arguments[MAX_ARGUMENTS];
    int count = call.arguments ? 0 : frame_arguments(arguments, wanted);
    for (; count < wanted; count++)
        arguments[count] =
            Py_NewRef(call.arguments && count < call.arguments->count ? call.arguments->each[count]
                                                                      : Py_None);
    pyroctx_thread *thread = pyroctx_self();
    thread->in_callback = true;
    PyObject *result = call_untraced(callback, arguments, (size_t)count);
    if (result && result != Py_None && !name_check(result))
        Py_CLEAR(result);
    if (!result && PyErr_ExceptionMatches(PyExc_RecursionError)) {
        PyErr_Clear(); /* the program is at the recursion limit, and will hit it itself */
        result = Py_NewRef(Py_None);
    } else if (!result && on_callback_error && PyErr_ExceptionMatches(PyExc_Exception)) {
        result = hand_error_to(on_callback_error, (PyObject *)self);
    }
    thread->in_callback = false;
    while (count)
        Py_DECREF(arguments[--count]);
    return result;
}

/* ---- Instrumented functions. Each stretch between two yields is a call of its own ---- */

static inline bool watch_enter(probe *self, call call) {
    const settings *set = ACQUIRE(self->settings);
    if (!set || python_thread(running_state())->in_callback)
        return true;
    if (LIKELY(!set->before && !self->marks))
        return implicit_begin(call.owner, set->label);
    PyObject *name =
        set->before ? call_back(self, set->before, set->arguments, call) : Py_NewRef(Py_None);
    /* A marked function is one row, under the name of its mark. */
    PyObject *label = self->marks ? NULL : name == Py_None ? set->label : name;
    bool opened = name && implicit_begin(call.owner, label);
    Py_XDECREF(name);
    return opened;
}

static inline bool watch_leave(probe *self, call call) {
    const settings *set = ACQUIRE(self->settings);
    pyroctx_thread *thread = python_thread(running_state());
    if (thread->in_callback)
        return true;
    if (implicit_end(call.owner) && UNLIKELY(set && set->after)) {
        PyObject *result = call_back(self, set->after, set->arguments, call);
        if (!result)
            return false;
        Py_DECREF(result);
    }
    return no_error(thread);
}

/* Opens the region, unless it stayed open while the frame waited. */
static bool watch_resume(probe *self, call call) {
    const stack *stack = running_stack(pyroctx_self(), PyThreadState_Get());
    for (const frame *open = stack->top; open > stack->frames; open--)
        if (open->owner == call.owner)
            return true;
    /* Frames past the stack's limit are only counted, so we cannot tell whether this one is among
     * them. */
    return (stack->excess && stack->track) || watch_enter(self, call);
}

/* An asyncio task has its own stack, so a coroutine's region can stay open there during an
 * await. */
static bool watch_await(probe *self, call call) {
    return running_stack(pyroctx_self(), PyThreadState_Get())->track || watch_leave(self, call);
}

/* ---- Decorated functions. An instrumenter's callbacks still run around their marks ---- */

static inline bool callbacks_too(probe *self, call call, bool (*action)(probe *, struct call)) {
    const settings *set = ACQUIRE(self->settings);
    if (LIKELY(!set) || !(set->before || set->after))
        return true;
    call.owner = (const char *)call.owner + 1; /* differs from the owner of the marks' frames */
    return action(self, call);
}

static inline scope *mark_at(const probe *self, Py_ssize_t index) {
    return (scope *)PyTuple_GET_ITEM(self->marks, index);
}

bool probe_start(probe *self, call call) {
    if (!self->marks)
        return watch_enter(self, call);
    bool fine = callbacks_too(self, call, watch_enter);
    for (Py_ssize_t i = 0; fine && i < PyTuple_GET_SIZE(self->marks); i++)
        fine = call_begin(mark_at(self, i), call.owner, self->code_flags);
    return fine;
}

bool probe_end(probe *self, call call) {
    return self->marks ? call_end(call.owner) && callbacks_too(self, call, watch_leave)
                       : watch_leave(self, call);
}

/* Returns the stack if the call can go straight to the bus, and otherwise null. Nearly every
 * instrumented call can, since it has only a label and runs in no generator. */
static inline stack *stack_if_simple(const probe *self, const settings *set, PyThreadState *state) {
    if (self->marks || !set || set->before || set->after)
        return NULL;
    stack *stack = plain_stack(state);
    return stack && stack_is_plain(stack) && !likely_python_thread()->in_callback ? stack : NULL;
}

bool probe_start_frame(probe *self, PyThreadState *state) {
    const settings *set = ACQUIRE(self->settings);
    stack *stack = stack_if_simple(self, set, state);
    if (!stack || !PEEK(pyroctx_bus_listening))
        return probe_start(self, (call){.owner = python_frame(state)});
    pyroctx_thread *thread = likely_python_thread();
    const pyroctx_label *name = name_label(set->label);
    if (!name)
        return false;
    pyroctx_bus_open_implicit(thread, stack, name, python_frame(state));
    label_drop(name);
    return no_error(thread);
}

bool probe_end_frame(probe *self, PyThreadState *state) {
    stack *stack = stack_if_simple(self, ACQUIRE(self->settings), state);
    if (!stack)
        return probe_end(self, (call){.owner = python_frame(state)});
    pyroctx_thread *thread = likely_python_thread();
    pyroctx_bus_close(thread, stack, python_frame(state), PYROCTX_FROM_PYTHON);
    return no_error(thread);
}

bool probe_yield(probe *self, call call) {
    return self->marks ? call_suspend(call.owner, self->code_flags & CO_COROUTINE) &&
                             callbacks_too(self, call, watch_leave)
                       : watch_leave(self, call);
}

bool probe_await(probe *self, call call) {
    return self->marks ? call_suspend(call.owner, true) && callbacks_too(self, call, watch_await)
                       : watch_await(self, call);
}

bool probe_resume(probe *self, call call) {
    return self->marks ? callbacks_too(self, call, watch_resume) && call_resume(call.owner)
                       : watch_resume(self, call);
}

bool probe_after_yield(probe *self, call call) {
    return self->marks ? probe_resume(self, call) : watch_enter(self, call);
}

/* ---- The type ---- */

probe *probe_new(PyObject *marks, int code_flags) {
    probe *made = (probe *)PyType_GenericAlloc(&probe_type, 0);
    if (made) {
        made->marks = Py_XNewRef(marks);
        made->code_flags = code_flags;
    }
    return made;
}

static void probe_dealloc(probe *self) {
    Py_XDECREF(self->marks);
    Py_XDECREF(self->plain);
    PyObject_Free(self);
}

static PyObject *kept(PyObject *object) {
    return object == Py_None ? NULL : Py_NewRef(object);
}

static PyObject *probe_set(probe *self, PyObject *given) {
    PyObject *label, *before, *after;
    int arguments;
    if (!PyArg_ParseTuple(given, "OOOi", &label, &before, &after, &arguments) ||
        (label != Py_None && !name_check(label)))
        return NULL;
    if (arguments < 0 || arguments > MAX_ARGUMENTS)
        return PyErr_Format(PyExc_ValueError, "a callback takes at most %d arguments, not %d",
                            MAX_ARGUMENTS, arguments);
    settings *set = NULL;
    if (label != Py_None || before != Py_None || after != Py_None) {
        if (!(set = malloc(sizeof *set)))
            return PyErr_NoMemory();
        *set = (settings){kept(label), kept(before), kept(after), arguments};
    }
    PUBLISH(self->settings, set);
    Py_RETURN_NONE;
}

static PyObject *probe_get(probe *self, PyObject *nothing) {
    (void)nothing;
    const settings *set = ACQUIRE(self->settings);
    settings now = set ? *set : (settings){0};
    return Py_BuildValue("OOOi", now.label ? now.label : Py_None, now.before ? now.before : Py_None,
                         now.after ? now.after : Py_None, now.arguments);
}

/* Among a code object's constants, a probe is written as b"" by pickle and by marshal. */
static PyObject *probe_reduce(PyObject *self, PyObject *nothing) {
    (void)self, (void)nothing;
    return Py_BuildValue("O()", &PyBytes_Type);
}

static int probe_buffer(PyObject *self, Py_buffer *view, int flags) {
    return PyBuffer_FillInfo(view, self, "", 0, 1, flags);
}

PyTypeObject probe_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pyroctx.hooks._bus.Probe",
    .tp_basicsize = sizeof(probe),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)probe_dealloc,
    .tp_as_number = &probe_operators,
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = probe_buffer},
    .tp_methods = (PyMethodDef[]){{"set", AS_METHOD(probe_set), METH_VARARGS, NULL},
                                  {"get", AS_METHOD(probe_get), METH_NOARGS, NULL},
                                  {"__reduce__", probe_reduce, METH_NOARGS, NULL},
                                  {0}},
};

static PyObject *implicit_push(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *owner, *name;
    if (!PyArg_ParseTuple(arguments, "OO", &owner, &name) || !name_check(name))
        return NULL;
    return implicit_begin(owner, name) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *implicit_pop(PyObject *module, PyObject *owner) {
    (void)module;
    pyroctx_thread *thread = pyroctx_self();
    if (!implicit_end(owner) && !PEEK(thread->busy))
        pyroctx_bus_fault(FAULT_EXTRA_END, PEEK(pyroctx_bus_attached));
    return none_or_error(thread);
}

static PyObject *set_callback_error_handler(PyObject *module, PyObject *handler) {
    (void)module;
    Py_XSETREF(on_callback_error, Py_NewRef(handler));
    Py_RETURN_NONE;
}

int probes_setup(PyObject *module) {
    static PyMethodDef functions[] = {
        {"implicit_push", implicit_push, METH_VARARGS, NULL},
        {"implicit_pop", implicit_pop, METH_O, NULL},
        {"set_callback_error_handler", set_callback_error_handler, METH_O, NULL},
        {0},
    };
    return PyModule_AddType(module, &probe_type) || PyModule_AddFunctions(module, functions) ||
           PyModule_AddFunctions(module, frame_functions) ||
           PyModule_AddFunctions(module, callable_functions) || marks_setup(module) ||
           PyModule_AddFunctions(module, phase_functions);
}
