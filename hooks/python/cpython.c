#define Py_BUILD_CORE_MODULE
#include "cpython.h"

#if PY_VERSION_HEX < 0x03100000

#include <opcode.h>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include "internal/pycore_frame.h"
#if PY_VERSION_HEX < 0x030C0000
#include "internal/pycore_interp.h"
#elif PY_VERSION_HEX >= 0x030E0000
#include "internal/pycore_interpframe.h"
#endif
#pragma GCC diagnostic pop

/* A driver is a function that runs a generator up to its yield, does other work, and then runs the
 * rest. Context managers, pytest's fixtures and pluggy's wrappers have such functions. */
static const char *const DRIVERS[] = {
    "__enter__",         "__exit__",   "__aenter__",
    "__aexit__",         "_multicall", "run_old_style_hookwrapper",
    "call_fixture_func",
};
enum { DRIVER_COUNT = sizeof DRIVERS / sizeof *DRIVERS };
static PyObject *drivers[DRIVER_COUNT];

int cpython_setup(void) {
    for (int i = 0; i < DRIVER_COUNT; i++)
        if (!(drivers[i] = PyUnicode_InternFromString(DRIVERS[i])))
            return -1;
    return 0;
}

static PyGenObject *around(const runner *running) {
    return (PyGenObject *)((char *)running - offsetof(PyGenObject, gi_exc_state));
}

/* For a runner of another type, this reads a word in or just before its object. That memory is
 * mapped. */
__attribute__((no_sanitize("address"))) PyObject *runner_object(const runner *running) {
    PyObject *object = (PyObject *)around(running);
    const PyTypeObject *type = object->ob_type;
    return type == &PyGen_Type || type == &PyCoro_Type || type == &PyAsyncGen_Type ? object : NULL;
}

static _PyInterpreterFrame *frame_of(PyGenObject *generator) {
    return (_PyInterpreterFrame *)((char *)generator + offsetof(PyGenObject, gi_iframe));
}

const void *runner_frame(const runner *running) {
    return frame_of(around(running));
}

const void *generator_frame(PyObject *generator) {
    return frame_of((PyGenObject *)generator);
}

static PyCodeObject *code_of(_PyInterpreterFrame *frame) {
#if PY_VERSION_HEX < 0x030D0000
    return frame->f_code;
#else
    return _PyFrame_GetCode(frame);
#endif
}

PyCodeObject *generator_code(PyObject *generator) {
    return code_of(frame_of((PyGenObject *)generator));
}

bool generator_is_suspended(PyObject *generator) {
    int state = ((PyGenObject *)generator)->gi_frame_state;
    return state != FRAME_CREATED && state < FRAME_EXECUTING;
}

bool generator_is_finished(PyObject *generator) {
    return ((PyGenObject *)generator)->gi_frame_state > FRAME_EXECUTING;
}

bool generator_is_closing(PyObject *generator) {
    return PyAsyncGen_CheckExact(generator) && ((PyGenObject *)generator)->gi_closed;
}

/* Skips the frames that the interpreter makes for itself. */
static _PyInterpreterFrame *caller_of(_PyInterpreterFrame *frame) {
    do
        frame = frame->previous;
    while (frame && frame->owner != FRAME_OWNED_BY_THREAD &&
           frame->owner != FRAME_OWNED_BY_GENERATOR);
    return frame;
}

static int running_instruction(_PyInterpreterFrame *frame) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *plain = PyCode_GetCode(code_of(frame)); /* kept by the code object */
    PyErr_Restore(type, value, traceback);
    int opcode = CACHE;
    for (int at = _PyInterpreterFrame_LASTI(frame); plain && at >= 0 && opcode == CACHE; at--)
        opcode = (unsigned char)PyBytes_AS_STRING(plain)[2 * at];
    Py_XDECREF(plain);
    return opcode;
}

static bool is_driver(const PyCodeObject *code) {
    for (int i = 0; i < DRIVER_COUNT; i++)
        if (code->co_name == drivers[i])
            return true;
    return false;
}

bool generator_yields_in_place(PyObject *generator) {
    _PyInterpreterFrame *frame = frame_of((PyGenObject *)generator);
    for (_PyInterpreterFrame *caller;; frame = caller) {
        if (code_yields_awaits(code_of(frame)))
            return true;
        if (!(caller = caller_of(frame)))
            return false;
        if (is_driver(code_of(caller)))
            return running_instruction(caller) != FOR_ITER;
        /* Under `yield from`, the caller yields whenever this generator does, so check the caller
         * next. */
        if (!(code_of(caller)->co_flags & CO_GENERATOR) || running_instruction(caller) != SEND)
            return false;
    }
}

#else

int cpython_setup(void) {
    return 0;
}

PyObject *runner_object(const runner *running) {
    (void)running;
    return NULL;
}

const void *runner_frame(const runner *running) {
    return running;
}

const void *generator_frame(PyObject *generator) {
    return generator;
}

PyCodeObject *generator_code(PyObject *generator) {
    (void)generator;
    return NULL;
}

#define NEVER(function)                  \
    bool function(PyObject *generator) { \
        (void)generator;                 \
        return false;                    \
    }
NEVER(generator_is_suspended)
NEVER(generator_is_finished)
NEVER(generator_is_closing)
NEVER(generator_yields_in_place)

#endif

bool collection_may_have_interrupted(const PyThreadState *state) {
#if PY_VERSION_HEX < 0x030C0000
    return state->interp->gc.collecting;
#else
    (void)state;
    return false;
#endif
}
