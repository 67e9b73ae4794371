/* The CPython internals that the extension reads to tell what is running. cpython.c has the parts
 * that need CPython's private headers. On an unknown version of CPython, no generators are found,
 * and regions nest by thread and task alone. Pass only the calling thread's own state to these
 * functions. */
#ifndef PYROCTX_CPYTHON_H
#define PYROCTX_CPYTHON_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>

/* sys.monitoring is new in 3.12. Before that, we rewrite bytecode and replace C functions
 * instead. */
#define HAS_MONITORING (PY_VERSION_HEX >= 0x030C0000)

enum { CO_SUSPENDS = CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR };

/* PyThreadState_Get without its null check, for code that Python itself has called. */
#if PY_VERSION_HEX < 0x030D0000
#define running_state _PyThreadState_UncheckedGet
#else
#define running_state PyThreadState_GetUnchecked
#endif

/* Returns a new reference to a small int. From 3.12 those are immortal, and need no counting. */
static inline PyObject *small_int_ref(PyObject *number) {
    return PY_VERSION_HEX < 0x030C0000 ? Py_NewRef(number) : number;
}

/* Returns a number that changes at every switch of context, and so of task. greenlet changes it at
 * its own switches too. No two threads have the same version. */
static inline uint64_t context_version(const PyThreadState *state) {
    return state->context_ver + (state->id << 40);
}

static inline bool context_ever_switched(const PyThreadState *state) {
    return state->context_ver > 1;
}

static inline PyObject *running_context(const PyThreadState *state) {
    return state->context;
}

/* Returns an address that identifies the running greenlet, since each greenlet has its own memory
 * for frames. */
static inline const void *running_frame_memory(const PyThreadState *state) {
    const _PyStackChunk *chunk = state->datastack_chunk;
    while (chunk && chunk->previous)
        chunk = chunk->previous;
    return chunk;
}

/* The address of the running frame. Asking for a frame object would allocate one. */
static inline const void *python_frame(const PyThreadState *state) {
#if PY_VERSION_HEX < 0x030D0000
    return state->cframe->current_frame;
#else
    return state->current_frame;
#endif
}

/* A runner stands for a generator or coroutine that is running, or that called the running code.
 * Python keeps them in a chain, innermost first, to track the exceptions that they are handling.
 * Null ends the chain. */
typedef _PyErr_StackItem runner;

static inline bool has_runner(const PyThreadState *state) {
    return state->exc_info != &state->exc_state;
}

static inline const runner *innermost_runner(const PyThreadState *state) {
    return has_runner(state) ? state->exc_info : NULL;
}

static inline const runner *outer_runner(const runner *inner) {
    return inner->previous_item && inner->previous_item->previous_item ? inner->previous_item
                                                                       : NULL;
}

static inline bool runner_is_closing(const runner *running) {
    PyObject *handled = running->exc_value;
    return handled && (PyObject *)Py_TYPE(handled) == PyExc_GeneratorExit;
}

/* Returns the runner's generator, async generator or coroutine, or null for another type, such as
 * Cython's. The generator_* functions below accept any of the three. */
PyObject *runner_object(const runner *running);
/* Returns the address of the runner's frame. It reads no memory, so the runner may already be
 * dead. */
const void *runner_frame(const runner *running);

const void *generator_frame(PyObject *generator);
PyCodeObject *generator_code(PyObject *generator); /* borrowed; only while it runs */
bool generator_is_suspended(PyObject *generator);
bool generator_is_finished(PyObject *generator);
/* Whether an async generator's aclose() has begun. */
bool generator_is_closing(PyObject *generator);
/* Whether a running generator's work goes on during its yield. That is so if the yield stands for
 * the body of a `with`, as under contextlib.contextmanager, or for an await. */
bool generator_yields_in_place(PyObject *generator);

/* Whether this is the code of a generator whose yields implement an await. */
static inline bool code_yields_awaits(const PyCodeObject *code) {
    return (code->co_flags & CO_ITERABLE_COROUTINE) ||
           ((code->co_flags & CO_GENERATOR) &&
            !PyUnicode_CompareWithASCIIString(code->co_name, "__await__"));
}

/* Whether what an async generator has just yielded is an item, and not part of an await. */
static inline bool is_async_item(PyObject *yielded) {
    return strcmp(Py_TYPE(yielded)->tp_name, "async_generator_wrapped_value") == 0;
}

#if PY_VERSION_HEX < 0x030C0000
/* What asend(), athrow() and aclose() return. `arguments` is null for aclose(). */
typedef struct {
    PyObject_HEAD PyObject *generator, *arguments;
} async_step;
#define ASYNC_SEND_TYPE _PyAsyncGenASend_Type
#define ASYNC_THROW_TYPE _PyAsyncGenAThrow_Type
#endif

/* Before 3.12 any allocation may collect garbage, even in the middle of ContextVar.set. */
bool collection_may_have_interrupted(const PyThreadState *state);

int cpython_setup(void);

#endif
