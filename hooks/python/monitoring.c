/* From Python 3.12, this file implements frames.h and the ordinary steps of steps.h. It uses one
 * tool id of sys.monitoring for both. */
#include "frames.h"

#if HAS_MONITORING

#include <opcode.h>

#include "generators.h"
#include "steps.h"

PyNumberMethods probe_operators;

static PyObject *argument_of(PyFrameObject *running, PyCodeObject *code, int index) {
    PyObject *value = PyFrame_GetVar(running, PyTuple_GET_ITEM(code->co_localsplusnames, index));
    if (!value)
        PyErr_Clear(); /* the function has deleted it */
    return value ? value : Py_NewRef(Py_None);
}

static int arguments_of(PyFrameObject *running, PyObject **into, int most) {
    PyCodeObject *code = PyFrame_GetCode(running);
    int count = Py_MIN(most, code->co_argcount);
    for (int i = 0; i < count; i++)
        into[i] = argument_of(running, code, i);
    Py_DECREF(code);
    return count;
}

int frame_arguments(PyObject **into, int most) {
    PyFrameObject *running = most ? PyEval_GetFrame() : NULL;
    return running ? arguments_of(running, into, most) : 0;
}

PyObject *first_argument(PyObject *module, PyObject *given) {
    (void)module;
    PyObject *first;
    bool found = PyFrame_Check(given) && arguments_of((PyFrameObject *)given, &first, 1);
    return found ? first : Py_NewRef(Py_None);
}

/* ---- Callbacks, whose first argument is the code ---- */

/* The probe that the event is to fire, or null. */
static inline probe *firing(PyObject *const *given, Py_ssize_t count) {
    probe *found = count > 1 ? probe_in(given[0]) : NULL;
    return found && found->fires ? found : NULL;
}

static inline call running_call(void) {
    return (call){.owner = python_frame(running_state())};
}

/* Whether the running frame is a generator's, with no decorator that reports its steps. */
static inline bool is_plain_generator(PyObject *const *given, const probe *found) {
    return generators_exist() && !(found && found->marks) && PyCode_Check(given[0]) &&
           ((PyCodeObject *)given[0])->co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR);
}

static bool awaits(PyObject *const *given, Py_ssize_t count) {
    int flags = ((PyCodeObject *)given[0])->co_flags;
    return (flags & CO_COROUTINE) ||
           ((flags & CO_ASYNC_GENERATOR) && !is_async_item(given[count - 1]));
}

/* Returns the probe's mark if it has exactly one and is not instrumented, as for nearly every
 * decorated function. Otherwise it returns null. */
static inline scope *only_mark(const probe *found) {
    bool one = found && found->marks && PyTuple_GET_SIZE(found->marks) == 1;
    return one && !PEEK(found->settings) ? (scope *)PyTuple_GET_ITEM(found->marks, 0) : NULL;
}

static PyObject *on_start(PyObject *module, PyObject *const *given, Py_ssize_t count) {
    (void)module;
    probe *found = firing(given, count);
    scope *mark = only_mark(found);
    if (mark)
        return none_if(call_begin(mark, running_call().owner, found->code_flags));
    return none_if(!found || probe_start_frame(found, running_state()));
}

static PyObject *on_throw(PyObject *module, PyObject *const *given, Py_ssize_t count) {
    (void)module;
    probe *found = firing(given, count);
    return none_if(!found || probe_resume(found, running_call()));
}

static PyObject *on_unwind(PyObject *module, PyObject *const *given, Py_ssize_t count) {
    (void)module;
    probe *found = firing(given, count);
    return none_if(!found || probe_end(found, running_call()));
}

static PyObject *on_resume(PyObject *module, PyObject *const *given, Py_ssize_t count) {
    (void)module;
    probe *found = firing(given, count);
    if (found && !probe_resume(found, running_call()))
        return NULL;
    if (count && is_plain_generator(given, found))
        generator_resume(running_call().owner, false);
    Py_RETURN_NONE;
}

static PyObject *on_yield(PyObject *module, PyObject *const *given, Py_ssize_t count) {
    (void)module;
    probe *found = firing(given, count);
    if (found && !(awaits(given, count) ? probe_await : probe_yield)(found, running_call()))
        return NULL;
    if (count && is_plain_generator(given, found))
        generator_suspend(running_call().owner, awaits(given, count), false);
    Py_RETURN_NONE;
}

static PyObject *on_return(PyObject *module, PyObject *const *given, Py_ssize_t count) {
    (void)module;
    probe *found = firing(given, count);
    if (only_mark(found))
        return none_if(call_end(running_call().owner));
    if (found && !probe_end_frame(found, running_state()))
        return NULL;
    if (count && is_plain_generator(given, found))
        generator_finish(running_call().owner, PYROCTX_FROM_PYTHON);
    Py_RETURN_NONE;
}

/* Each callback is named after its event. Python can enable the last two only for all code at
 * once. */
static PyMethodDef callbacks[] = {
    {"PY_START", AS_METHOD(on_start), METH_FASTCALL, NULL},
    {"PY_RESUME", AS_METHOD(on_resume), METH_FASTCALL, NULL},
    {"PY_YIELD", AS_METHOD(on_yield), METH_FASTCALL, NULL},
    {"PY_RETURN", AS_METHOD(on_return), METH_FASTCALL, NULL},
    {"PY_THROW", AS_METHOD(on_throw), METH_FASTCALL, NULL},
    {"PY_UNWIND", AS_METHOD(on_unwind), METH_FASTCALL, NULL},
};
enum { LOCAL_EVENTS = 4 };

static PyObject *monitoring; /* null until we have an id */
static int tool_id;
static long local_events, global_events;
static bool global_events_on, has_instrumented;

static bool succeeded(PyObject *result) {
    Py_XDECREF(result);
    return result;
}

static PyObject *call_directly(PyObject *function, PyObject *const *given, size_t count,
                               PyObject *keywords) {
    (void)keywords;
    PyObject *(*callback)(PyObject *, PyObject *const *, Py_ssize_t) =
        (void *)((PyCFunctionObject *)function)->m_ml->ml_meth;
    return callback(NULL, given, PyVectorcall_NARGS(count));
}

/* Makes a built-in function that skips the usual checks around each call. */
static PyObject *new_callback(PyMethodDef *definition) {
    PyObject *made = PyCFunction_New(definition, NULL);
    if (made)
        ((PyCFunctionObject *)made)->vectorcall = call_directly;
    return made;
}

/* Avoids the ids that debuggers, coverage tools and profilers take by convention. */
static bool take_tool_id(void) {
    PyObject *module = PySys_GetObject("monitoring");
    const int ids[] = {4, 3, 5};
    for (size_t i = 0; module && !tool_id && i < Py_ARRAY_LENGTH(ids); i++) {
        if (succeeded(PyObject_CallMethod(module, "use_tool_id", "is", ids[i], "pyroctx")))
            tool_id = ids[i];
        else
            PyErr_Clear();
    }
    if (!tool_id)
        return PyErr_Format(PyExc_RuntimeError, "other tools hold sys.monitoring's ids 3, 4 and 5");
    PyObject *events = PyObject_GetAttrString(module, "events");
    bool fine = events;
    for (size_t i = 0; fine && i < Py_ARRAY_LENGTH(callbacks); i++) {
        PyObject *event = PyObject_GetAttrString(events, callbacks[i].ml_name);
        fine = event && succeeded(PyObject_CallMethod(module, "register_callback", "iON", tool_id,
                                                      event, new_callback(callbacks + i)));
        if (fine)
            *(i < LOCAL_EVENTS ? &local_events : &global_events) |= PyLong_AsLong(event);
        Py_XDECREF(event);
    }
    Py_XDECREF(events);
    monitoring = fine ? Py_NewRef(module) : NULL;
    return fine;
}

/* Works around a bug in 3.13 that makes pdb stop a line late. `breakpoint()` first asks for
 * instruction events, and then for call and line events. Only then does Python see two tools on
 * this code, and it creates its table of tools for each instruction empty. If the table already
 * exists, Python keeps it correct, so it is created here. */
static void keep_instruction_events(PyCodeObject *code) {
#if PY_VERSION_HEX >= 0x030D0000 && PY_VERSION_HEX < 0x030E0000
    _PyCoMonitoringData *data = code->_co_monitoring;
    if (data && !data->per_instruction_opcodes && !data->per_instruction_tools)
        data->per_instruction_tools = PyMem_Calloc(Py_SIZE(code), 1); /* freed with the code */
#else
    (void)code;
#endif
}

static bool set_local_events(PyObject *code, bool on) {
    bool fine = succeeded(PyObject_CallMethod(monitoring, "set_local_events", "iOl", tool_id, code,
                                              on ? local_events : 0));
    if (fine && on)
        keep_instruction_events((PyCodeObject *)code);
    return fine;
}

static bool set_global_events(bool on) {
    if (on == global_events_on)
        return true;
    global_events_on = on;
    return succeeded(
        PyObject_CallMethod(monitoring, "set_events", "il", tool_id, on ? global_events : 0));
}

/* ---- Probes ---- */

bool frames_switch(bool tools_on) {
    return tools_on || has_instrumented || set_global_events(false);
}

/* Without the GIL, 3.14 gives each thread its own copy of the bytecode. It makes a new copy from
 * the first one, with the code object locked. */
static void set_argument(PyCodeObject *code, Py_ssize_t instruction, int value) {
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
    Py_BEGIN_CRITICAL_SECTION(code);
    char **copies = code->co_tlbc->entries;
    for (Py_ssize_t i = 0; i < code->co_tlbc->size; i++)
        if (copies[i])
            copies[i][instruction + 1] = (char)value;
    Py_END_CRITICAL_SECTION();
#else
    ((char *)code->co_code_adaptive)[instruction + 1] = (char)value;
#endif
}

/* If a generator is suspended outside every `try`, Python closes it without running its frame, and
 * so sends no event. Some patch releases have fixed that. While the probe fires, this clears the
 * flag that allows the shortcut, in the running bytecode. */
static bool report_every_close(PyCodeObject *code, bool on) {
    PyObject *plain = PyCode_GetCode(code); /* cached, so `co_code` stays as it was */
    for (Py_ssize_t i = 0; plain && i < PyBytes_GET_SIZE(plain); i += 2) {
        const uint8_t *unit = (uint8_t *)PyBytes_AS_STRING(plain) + i;
#if PY_VERSION_HEX < 0x030D0000
        if (unit[0] == YIELD_VALUE && unit[1] == 1) /* how many handlers are around it */
            set_argument(code, i, on ? 2 : 1);
#else
        if (unit[0] == RESUME && (unit[1] & 4)) /* RESUME_OPARG_DEPTH1_MASK */
            set_argument(code, i, on ? unit[1] & ~4 : unit[1]);
#endif
    }
    return succeeded(plain);
}

PyObject *code_switched(PyObject *code, bool fires) {
    probe *found = probe_in(code);
    if (fires && !((monitoring || take_tool_id()) && set_global_events(true)))
        return NULL;
    if (fires == found->fires)
        return Py_NewRef(code);
    if (!set_local_events(code, fires) || (found->marks && (found->code_flags & CO_SUSPENDS) &&
                                           !report_every_close((PyCodeObject *)code, fires)))
        return NULL;
    found->fires = fires;
    return Py_NewRef(code);
}

PyObject *code_that_fires(PyObject *code, PyObject *marks) {
    probe *made = probe_for(code, marks);
    bool attached = made && attach_probe(code, made);
    Py_XDECREF(made);
    has_instrumented = true;
    return attached ? code_switched(code, true) : NULL;
}

PyObject *code_copy(PyObject *code) {
    return PyObject_CallMethod(code, "replace", NULL);
}

/* There is nothing to do: unstarted generators run their function's code, which code_switched
 * changes in place. */
bool switch_unstarted(PyObject *(*switched)(PyObject *code)) {
    (void)switched;
    return true;
}

/* ---- The steps of generators that have opened a region ---- */

static PyObject *watched_code; /* a weak reference for each address */
static _Atomic uint32_t watch_round = 1;

static void watch_code(PyObject *code) {
    PyObject *address = PyLong_FromVoidPtr(code);
    PyObject *known = address ? PyDict_GetItem(watched_code, address) : NULL;
    /* Python returns the existing weak reference if there is one, so comparing them identifies the
     * code. */
    PyObject *weak = address ? PyWeakref_NewRef(code, NULL) : NULL;
    if (weak && weak != known && steps_are_followed() && (monitoring || take_tool_id()) &&
        set_local_events(code, true))
        PyDict_SetItem(watched_code, address, weak);
    Py_XDECREF(address);
    Py_XDECREF(weak);
}

#ifndef Py_BEGIN_CRITICAL_SECTION
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

uint32_t steps_watch(PyObject *generator, uint32_t last) {
    uint32_t round = PEEK(watch_round);
    if (last == round)
        return round;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_BEGIN_CRITICAL_SECTION(watched_code);
    watch_code((PyObject *)generator_code(generator));
    Py_END_CRITICAL_SECTION();
    PyErr_Restore(type, value, traceback); /* which also drops any error of ours */
    return round;
}

void ordinary_steps_follow(bool on) {
    if (on)
        return;
    Py_BEGIN_CRITICAL_SECTION(watched_code);
    PyObject *references = PyDict_Values(watched_code);
    PyDict_Clear(watched_code);
    for (Py_ssize_t i = 0; references && i < PyList_GET_SIZE(references); i++) {
        PyObject *code = PyObject_CallNoArgs(PyList_GET_ITEM(references, i));
        if (code && code != Py_None && !(probe_in(code) && probe_in(code)->fires))
            set_local_events(code, false);
        Py_XDECREF(code);
        PyErr_Clear();
    }
    Py_XDECREF(references);
    PyErr_Clear();
    watch_round++;
    Py_END_CRITICAL_SECTION();
}

int ordinary_steps_setup(void) {
    return (watched_code = PyDict_New()) ? 0 : -1;
}

#endif
