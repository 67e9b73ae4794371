/* What the parts of the extension pyroctx.hooks._bus share. Unless a comment says otherwise, any
 * thread that may run Python may call these functions. That means a thread that holds the GIL or,
 * in a free-threaded build, has an attached thread state. Nothing here relies on the GIL to keep
 * threads apart. */
#ifndef PYROCTX_EXTENSION_H
#define PYROCTX_EXTENSION_H

#include "cpython.h"

#include "nesting.h"

#define AS_METHOD(function) (PyCFunction)(void (*)(void))(function)

/* ---- names.c: converting between str and labels ---- */

typedef struct {
    PyObject *_Atomic text;
    const pyroctx_label *label;
} known_name;

enum { NAME_SLOTS = 1 << 18 };
extern known_name known_names[NAME_SLOTS];

bool name_refuse(PyObject *text);
const pyroctx_label *name_intern(int kind, PyObject *text);
PyObject *name_text(const pyroctx_label *label);
extern PyObject *kind_names[PYROCTX_KINDS];
int names_setup(void);

/* Returns the first slot to check for a str. It holds this very object if the object was the first
 * with its value, and its hash had no collision. */
static inline known_name *name_slot(PyObject *text) {
    return &known_names[(size_t)((PyASCIIObject *)text)->hash % NAME_SLOTS];
}

/* These three set an exception on failure. Pass a returned label to label_drop afterwards. */
static inline bool name_check(PyObject *text) {
    return LIKELY(PyUnicode_Check(text)) || name_refuse(text);
}

/* `kind` is the event's kind. It is needed because a name that no tool receives is not stored. */
static inline const pyroctx_label *name_for(int kind, PyObject *text) {
    known_name *known = name_slot(text);
    return LIKELY(ACQUIRE(known->text) == text) ? known->label : name_intern(kind, text);
}

static inline const pyroctx_label *name_label(PyObject *text) {
    return name_for(PYROCTX_REGION, text);
}

/* ---- tasks.c: which stack is running ---- */

stack *tasks_switch(pyroctx_thread *thread, PyThreadState *state);

/* likely_python_thread returns the state of the thread that marked last. With a GIL, that is nearly
 * always the calling thread, and is much faster to find than thread-local data. Compare its
 * context_version to be sure, as python_thread does. */
#ifdef Py_GIL_DISABLED
#define likely_python_thread() pyroctx_self()
#define python_thread(state) ((void)(state), pyroctx_self())
#else
extern pyroctx_thread *last_python_thread;
#define likely_python_thread() last_python_thread

static inline pyroctx_thread *python_thread(const PyThreadState *state) {
    pyroctx_thread *last = last_python_thread;
    return LIKELY(last->context_version == context_version(state))
               ? last
               : (last_python_thread = pyroctx_self());
}
#endif

static inline stack *running_stack(pyroctx_thread *thread, PyThreadState *state) {
    if (UNLIKELY(PEEK(thread->busy)))
        return &thread->inside_tool;
    return LIKELY(context_version(state) == thread->context_version) ? thread->stack
                                                                     : tasks_switch(thread, state);
}

/* ---- listeners.c ---- */

/* An exception that must reach the program is held in `thread->error` until the bus has delivered
 * the event. */
void error_hold(pyroctx_thread *thread);
PyObject *error_raise(pyroctx_thread *thread);

static inline bool error_waits(const pyroctx_thread *thread) {
    return UNLIKELY(thread->error) && !PEEK(thread->busy);
}

/* If an exception is held, raises it and returns false. */
static inline bool no_error(pyroctx_thread *thread) {
    return !error_waits(thread) || error_raise(thread);
}

static inline PyObject *none_or_error(pyroctx_thread *thread) {
    return error_waits(thread) ? error_raise(thread) : Py_NewRef(Py_None);
}

/* ---- scopes.c: the context managers, such as `region` ---- */

int scopes_setup(PyObject *module);

/* ---- probes.c: instrumenting functions that have no mark ---- */

int probes_setup(PyObject *module);

/* ---- marks.c: `region` and `kernel` as decorators ---- */

/* `mark` is a scope, or None for a bare `@region`. */
PyObject *decorate(PyObject *target, PyObject *mark);

/* ---- control.c: loading, attaching and detaching tools ---- */

extern PyMethodDef control_functions[], heartbeat_functions[];

/* ---- counts.c ---- */

extern PyMethodDef count_functions[];

/* ---- module.c ---- */

/* Converts a vectorcall's arguments to a new tuple, and a new dict or null. */
bool pack_arguments(PyObject *const *given, Py_ssize_t count, PyObject *names, PyObject **arguments,
                    PyObject **keywords);
/* Parses a non-negative integer. On failure it sets an exception that names `what`. */
bool parse_count(PyObject *number, const char *what, uint64_t *into);

#endif
