/* Implements frames.h for Python 3.11, where the bytecode that hooks/bytecode.py writes fires the
 * probes. */
#include "frames.h"

#if !HAS_MONITORING

#include <opcode.h>

#include "internal/pycore_frame.h"

/* A Python tool's hooks run untraced, as they do under sys.monitoring. */
static inline PyObject *fire(PyObject *self, bool (*action)(probe *, call)) {
    PyThreadState *state = running_state();
    call running = {.owner = python_frame(state)};
    if (LIKELY(!state->cframe->use_tracing))
        return none_if(action((probe *)self, running));
    PyThreadState_EnterTracing(state);
    bool fine = action((probe *)self, running);
    PyThreadState_LeaveTracing(state);
    return none_if(fine);
}

#define UNARY(action)                                    \
    static PyObject *action##_operator(PyObject *self) { \
        return fire(self, action);                       \
    }
#define BINARY(action)                                                           \
    static PyObject *action##_operator(PyObject *self, PyObject *same) {         \
        return self == same ? fire(self, action) : Py_NewRef(Py_NotImplemented); \
    }

/* probe_start and probe_end run for every call, so they have a fast path while nothing is
 * tracing. */
#define UNARY_WITH_FRAME(action)                              \
    static PyObject *action##_operator(PyObject *self) {      \
        PyThreadState *state = running_state();               \
        if (UNLIKELY(state->cframe->use_tracing))             \
            return fire(self, action);                        \
        return none_if(action##_frame((probe *)self, state)); \
    }

UNARY_WITH_FRAME(probe_start)
UNARY_WITH_FRAME(probe_end)
UNARY(probe_resume)
BINARY(probe_await)
BINARY(probe_yield)
BINARY(probe_after_yield)

/* An operator is the fastest way from bytecode into C, and no profiler counts it as a call. */
PyNumberMethods probe_operators = {
    .nb_positive = probe_start_operator,
    .nb_negative = probe_end_operator,
    .nb_invert = probe_resume_operator,
    .nb_and = probe_await_operator,
    .nb_or = probe_yield_operator,
    .nb_xor = probe_after_yield_operator,
};

static PyObject *argument_of(_PyInterpreterFrame *running, int index) {
    PyObject *value = running->localsplus[index];
    if (value && PyCell_Check(value))
        value = PyCell_GET(value);
    return Py_NewRef(value ? value : Py_None);
}

int frame_arguments(PyObject **into, int most) {
    _PyInterpreterFrame *running = running_state()->cframe->current_frame;
    int count = Py_MIN(most, running->f_code->co_argcount);
    for (int i = 0; i < count; i++)
        into[i] = argument_of(running, i);
    return count;
}

PyObject *first_argument(PyObject *module, PyObject *given) {
    (void)module;
    _PyInterpreterFrame *running = PyFrame_Check(given) ? ((PyFrameObject *)given)->f_frame : NULL;
    return running && running->f_code->co_argcount ? argument_of(running, 0) : Py_NewRef(Py_None);
}

static setter python_set_line;

/* Implements a debugger's `jump`. Python plans the jump from `co_code`, in which the half that
 * really runs looks like dead code. So Python is shown the real bytecode for the duration of the
 * jump. */
static int set_line(PyObject *self, PyObject *line, void *closure) {
    _PyInterpreterFrame *running = ((PyFrameObject *)self)->f_frame;
    PyCodeObject *code = running->f_code;
    const probe *found = probe_in((PyObject *)code);
    if (!found || !found->plain)
        return python_set_line(self, line, closure);
    _Py_CODEUNIT *start = _PyCode_CODE(code) + code->_co_firsttraceable + 1;
    bool started = running->prev_instr != start;
    PyObject *shown = code->_co_code;
    code->_co_code = NULL;
    int failed = python_set_line(self, line, closure);
    Py_XSETREF(code->_co_code, shown);
    /* The first line's bytecode starts by firing probe_start. Skip that if the call has already
     * started. */
    if (!failed && started && running->prev_instr == start)
        while (_Py_OPCODE(*running->prev_instr++) != POP_TOP) {
        }
    return failed;
}

static void allow_jumps(void) {
    for (PyGetSetDef *each = PyFrame_Type.tp_getset; !python_set_line && each->name; each++) {
        if (!strcmp(each->name, "f_lineno")) {
            python_set_line = each->set;
            each->set = set_line;
        }
    }
}

static PyObject *rewrite;

bool frames_switch(bool tools_on) {
    if (rewrite || !tools_on)
        return true;
    PyObject *module = PyImport_ImportModule("pyroctx.hooks.bytecode");
    rewrite = module ? PyObject_GetAttrString(module, "rewrite") : NULL;
    Py_XDECREF(module);
    return rewrite;
}

PyObject *code_that_fires(PyObject *code, PyObject *marks) {
    probe *made = frames_switch(true) ? probe_for(code, marks) : NULL;
    PyObject *pair =
        made ? call_untraced(rewrite, (PyObject *[]){code, (PyObject *)made}, 2) : NULL;
    PyObject *rewritten = NULL, *shown;
    if (pair && PyArg_ParseTuple(pair, "O!S", &PyCode_Type, &rewritten, &shown) &&
        attach_probe(rewritten, made)) {
        allow_jumps();
        made->plain = Py_NewRef(code);
        made->fires = true;
        /* Python caches `co_code` separately from the bytecode that it runs, so the two can
         * differ. */
        Py_XSETREF(((PyCodeObject *)rewritten)->_co_code, Py_NewRef(shown));
        Py_INCREF(rewritten);
    } else {
        rewritten = NULL;
    }
    Py_XDECREF(pair);
    Py_XDECREF(made);
    return rewritten;
}

PyObject *code_switched(PyObject *code, bool fires) {
    const probe *found = probe_in(code);
    if (fires == found->fires)
        return Py_NewRef(code);
    return fires ? code_that_fires(code, found->marks) : Py_NewRef(found->plain);
}

PyObject *code_copy(PyObject *code) {
    const probe *found = probe_in(code);
    PyCodeObject *plain = (PyCodeObject *)(found && found->plain ? found->plain : code);
    PyCodeObject *copy = (PyCodeObject *)PyObject_CallMethod((PyObject *)plain, "replace", NULL);
    /* Reserve stack space for firing probes. switch_unstarted needs it, since a generator's frame
     * cannot grow. */
    if (copy && (copy->co_flags & CO_SUSPENDS) && !(found && found->marks))
        copy->co_stacksize += 3;
    return (PyObject *)copy;
}

bool switch_unstarted(PyObject *(*switched)(PyObject *code)) {
    PyObject *gc = PyImport_ImportModule("gc"); /* built in, so no file is opened */
    PyObject *all = gc ? PyObject_CallMethod(gc, "get_objects", NULL) : NULL;
    Py_XDECREF(gc);
    bool fine = all;
    for (Py_ssize_t i = 0; fine && i < PyList_Size(all); i++) {
        PyGenObject *each = (PyGenObject *)PyList_GET_ITEM(all, i);
        if (!(PyGen_CheckExact(each) || PyCoro_CheckExact(each) || PyAsyncGen_CheckExact(each)))
            continue;
        const probe *found = probe_in((PyObject *)each->gi_code);
        if (!found || found->fires || each->gi_frame_state != FRAME_CREATED)
            continue;
        PyCodeObject *code = (PyCodeObject *)switched((PyObject *)each->gi_code);
        if ((fine = code) && each->gi_frame_state == FRAME_CREATED) {
            _PyInterpreterFrame *waiting = (_PyInterpreterFrame *)each->gi_iframe;
            /* The frame is paused at RETURN_GENERATOR, which is followed by POP_TOP and the first
             * RESUME. */
            waiting->prev_instr = _PyCode_CODE(code) + code->_co_firsttraceable - 2;
            Py_SETREF(waiting->f_code, (PyCodeObject *)Py_NewRef(code));
            Py_SETREF(each->gi_code, (PyCodeObject *)Py_NewRef(code));
        }
        Py_XDECREF(code);
    }
    Py_XDECREF(all);
    return fine;
}

/* Replaces the constant in place, since the code may be running: for example, a module that has yet
 * to define its functions. */
PyObject *replace_constant(PyObject *module, PyObject *arguments) {
    (void)module;
    PyCodeObject *code;
    Py_ssize_t index;
    PyObject *value;
    if (!PyArg_ParseTuple(arguments, "O!nO!", &PyCode_Type, &code, &index, &PyCode_Type, &value) ||
        !PyTuple_GetItem(code->co_consts, index))
        return NULL;
    Py_SETREF(((PyTupleObject *)code->co_consts)->ob_item[index], Py_NewRef(value));
    Py_RETURN_NONE;
}

#endif
