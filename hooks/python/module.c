/* The functions that a program calls, and the module itself. */
#include "entries.h"

#include "allocations.h"
#include "hook_rows.h"
#include "instants.h"
#include "tasks.h"

bool pack_arguments(PyObject *const *given, Py_ssize_t count, PyObject *names, PyObject **arguments,
                    PyObject **keywords) {
    *arguments = PyTuple_New(count);
    *keywords = names ? PyDict_New() : NULL;
    bool ready = *arguments && (*keywords || !names);
    for (Py_ssize_t i = 0; ready && i < count; i++)
        PyTuple_SET_ITEM(*arguments, i, Py_NewRef(given[i]));
    for (Py_ssize_t i = 0; ready && names && i < PyTuple_GET_SIZE(names); i++)
        ready = PyDict_SetItem(*keywords, PyTuple_GET_ITEM(names, i), given[count + i]) == 0;
    if (!ready) {
        Py_CLEAR(*arguments);
        Py_CLEAR(*keywords);
    }
    return ready;
}

bool parse_count(PyObject *number, const char *what, uint64_t *into) {
    if (!PyIndex_Check(number))
        return PyErr_Format(PyExc_TypeError, "%s must be an int, not %s", what,
                            Py_TYPE(number)->tp_name);
    PyObject *whole = PyNumber_Index(number);
    if (!whole)
        return false;
    *into = PyLong_AsUnsignedLongLong(whole);
    Py_DECREF(whole);
    if (*into == UINT64_MAX && PyErr_Occurred())
        return PyErr_Format(PyExc_ValueError, "%s must be from 0 to 2**64 - 1, not %R", what,
                            number);
    return true;
}

/* Sets `label`, to null if no tool is listening. Returns false with an exception set on failure. */
static inline bool label_if_heard(int kind, PyObject *name, const pyroctx_label **label) {
    *label = NULL;
    return name_check(name) && (!PEEK(pyroctx_bus_listening) || (*label = name_for(kind, name)));
}

enum { SMALL_LEVELS = 64 };
static PyObject *levels[SMALL_LEVELS];

static inline PyObject *level_object(int level) {
    return LIKELY((unsigned)level < SMALL_LEVELS) ? small_int_ref(levels[level])
                                                  : PyLong_FromLong(level);
}

/* A hook raised an exception that must reach the program. The program will then not pop, so pop
 * here. */
NOINLINE PyObject *undo_push(caller who) {
    entry_pop(who);
    return error_raise(who.thread);
}

NOINLINE PyObject *push_slowly(PyObject *name) {
    opening what = {.flags = PYROCTX_FROM_PYTHON};
    if (!label_if_heard(PYROCTX_REGION, name, &what.name))
        return NULL;
    caller who = caller_in(running_state());
    int level = entry_open(who, &what);
    label_drop(what.name);
    return error_waits(who.thread) ? undo_push(who) : level_object(level);
}

/* The fast path for a cached name on a plain stack. */
NOINLINE PyObject *push_known(stack *stack, const pyroctx_label *name) {
    pyroctx_thread *thread = likely_python_thread();
    int level = pyroctx_bus_push(thread, stack, name);
    return LIKELY(!thread->error) ? level_object(level) : undo_push(caller_in(running_state()));
}

static PyObject *range_push(PyObject *module, PyObject *name) {
    (void)module;
    stack *stack = plain_stack(running_state());
    if (UNLIKELY(!stack) || UNLIKELY(!PyUnicode_CheckExact(name)))
        return push_slowly(name);
    if (!PEEK(pyroctx_bus_listening) && LIKELY(stack->top != stack->last))
        return level_object(stack_push(stack, NULL, 0)->level - 1);
    const known_name *known = name_slot(name);
    bool quick =
        ACQUIRE(known->text) == name && PEEK(pyroctx_bus_listening) && stack_is_plain(stack);
    return LIKELY(quick) ? push_known(stack, known->label) : push_slowly(name);
}

NOINLINE PyObject *pop_slowly(PyThreadState *state) {
    caller who = caller_in(state);
    int level = entry_pop(who);
    return error_waits(who.thread) ? error_raise(who.thread) : level_object(level);
}

NOINLINE PyObject *pop_plainly(stack *stack) {
    pyroctx_thread *thread = likely_python_thread();
    int level = pyroctx_bus_pop(thread, stack, PYROCTX_FROM_PYTHON);
    return LIKELY(!thread->error) ? level_object(level) : error_raise(thread);
}

static PyObject *range_pop(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module, (void)arguments;
    /* This does not use METH_NOARGS, because the interpreter has no fast path for that. */
    if (UNLIKELY(count))
        return PyErr_Format(PyExc_TypeError, "range_pop() takes no arguments (%zd given)", count);
    PyThreadState *state = running_state();
    stack *stack = plain_stack(state);
    if (LIKELY(stack) && LIKELY(stack_pop_if_unnamed(stack, NULL)))
        return level_object(stack->top->level);
    return LIKELY(stack && stack_is_plain(stack)) ? pop_plainly(stack) : pop_slowly(state);
}

static PyObject *range_start(PyObject *module, PyObject *name) {
    (void)module;
    const pyroctx_label *label;
    if (!label_if_heard(PYROCTX_RANGE, name, &label))
        return NULL;
    pyroctx_thread *thread = pyroctx_self();
    running_stack(thread,
                  PyThreadState_Get()); /* notes a switch of tasks, for PYROCTX_UNINTERRUPTED */
    uint64_t id = pyroctx_bus_start(thread, label, PYROCTX_FROM_PYTHON);
    label_drop(label);
    if (!error_waits(thread))
        return PyLong_FromUnsignedLongLong(id);
    pyroctx_bus_stop(thread, id, PYROCTX_FROM_PYTHON);
    return error_raise(thread);
}

static PyObject *range_stop(PyObject *module, PyObject *number) {
    (void)module;
    uint64_t id;
    if (!parse_count(number, "a range id", &id)) {
        if (!PyErr_ExceptionMatches(PyExc_ValueError))
            return NULL;
        PyErr_Clear(); /* an id such as -1 is treated like any other unknown id */
        id = 0;
    }
    pyroctx_thread *thread = pyroctx_self();
    running_stack(thread, PyThreadState_Get());
    pyroctx_bus_stop(thread, id, PYROCTX_FROM_PYTHON);
    return none_or_error(thread);
}

/* Looks up the labels of an instant, and sends it. `name` and `space` may be null. */
static PyObject *send(pyroctx_event *event, PyObject *name, PyObject *space) {
    PyObject *result = NULL;
    /* Blocks are told apart by their space's id, so a space is interned even if no tool receives
     * the event. */
    int space_kind = event->kind == PYROCTX_METADATA ? PYROCTX_METADATA : ANY_KIND;
    if ((!name || (event->name = name_for(event->kind, name))) &&
        (!space || (event->space = name_for(space_kind, space)))) {
        caller who = caller_in(running_state());
        pyroctx_thread *thread = who.thread;
        stack *stack = who.stack;
        if (!caller_is_plain(who))
            entry_catch_up(who);
        event->flags = PYROCTX_FROM_PYTHON;
        if (event->kind == PYROCTX_ALLOCATE)
            pyroctx_bus_allocate(thread, stack, event);
        else if (event->kind == PYROCTX_DEALLOCATE)
            pyroctx_bus_deallocate(thread, stack, event, true);
        else
            pyroctx_bus_instant(thread, stack, event);
        result = none_or_error(thread);
    }
    event_drop(event);
    return result;
}

static PyObject *mark(PyObject *module, PyObject *name) {
    (void)module;
    if (!name_check(name))
        return NULL;
    if (!PEEK(pyroctx_bus_listening) || !instant_is_heard(PYROCTX_MARK))
        Py_RETURN_NONE;
    return send(&(pyroctx_event){.kind = PYROCTX_MARK}, name, NULL);
}

static PyObject *host_space;

static PyObject *send_block(int kind, const char *format, PyObject *arguments, PyObject *keywords) {
    PyObject *name, *address, *nbytes, *space = host_space;
    pyroctx_event event = {.kind = (uint16_t)kind};
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, format,
                                     (char *[]){"name", "address", "nbytes", "space", NULL}, &name,
                                     &address, &nbytes, &space) ||
        !name_check(name) || !name_check(space) || !parse_count(address, "address", &event.id) ||
        !parse_count(nbytes, "nbytes", &event.nbytes))
        return NULL;
    if (!PEEK(pyroctx_bus_attached))
        Py_RETURN_NONE;
    return send(&event, kind == PYROCTX_ALLOCATE ? name : NULL, space);
}

static PyObject *allocate(PyObject *module, PyObject *arguments, PyObject *keywords) {
    (void)module;
    return send_block(PYROCTX_ALLOCATE, "OOO|O:allocate", arguments, keywords);
}

static PyObject *deallocate(PyObject *module, PyObject *arguments, PyObject *keywords) {
    (void)module;
    return send_block(PYROCTX_DEALLOCATE, "OOO|O:deallocate", arguments, keywords);
}

static PyObject *declare_metadata(PyObject *module, PyObject *arguments, PyObject *keywords) {
    (void)module;
    PyObject *key, *value;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OO:declare_metadata",
                                     (char *[]){"key", "value", NULL}, &key, &value) ||
        !name_check(key) || !(value = PyObject_Str(value)))
        return NULL;
    PyObject *result = PEEK(pyroctx_bus_attached)
                           ? send(&(pyroctx_event){.kind = PYROCTX_METADATA}, key, value)
                           : Py_NewRef(Py_None);
    Py_DECREF(value);
    return result;
}

static PyObject *pause_tools(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    pyroctx_pause();
    Py_RETURN_NONE;
}

static PyObject *resume_tools(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    pyroctx_resume();
    Py_RETURN_NONE;
}

static PyObject *enabled(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    return PyBool_FromLong(pyroctx_enabled());
}

#define BLOCK_SIGNATURE "(name, address, nbytes, space='Host')\n--\n\n"

static PyMethodDef functions[] = {
    {"range_push", range_push, METH_O,
     "range_push(name, /)\n--\n\nOpen a region on this thread or task; return its 0-based level."},
    {"range_pop", AS_METHOD(range_pop), METH_FASTCALL,
     "range_pop()\n--\n\nClose the innermost push; return its level, or -1 if there is none."},
    {"range_start", range_start, METH_O,
     "range_start(name, /)\n--\n\nOpen a range that may overlap others; return its id."},
    {"range_stop", range_stop, METH_O,
     "range_stop(range_id, /)\n--\n\nClose a range, on any thread."},
    {"mark", mark, METH_O, "mark(name, /)\n--\n\nMark an instant."},
    {"allocate", AS_METHOD(allocate), METH_VARARGS | METH_KEYWORDS,
     "allocate" BLOCK_SIGNATURE "Tell the tools of a block of memory."},
    {"deallocate", AS_METHOD(deallocate), METH_VARARGS | METH_KEYWORDS,
     "deallocate" BLOCK_SIGNATURE "Tell the tools that the block at this address was freed."},
    {"declare_metadata", AS_METHOD(declare_metadata), METH_VARARGS | METH_KEYWORDS,
     "declare_metadata(key, value)\n--\n\nDescribe the run. The value is kept as text."},
    {"pause", pause_tools, METH_NOARGS,
     "pause()\n--\n\nHide new events from the tools. What is open still ends."},
    {"resume", resume_tools, METH_NOARGS, "resume()\n--\n\nUndo pause()."},
    {"enabled", enabled, METH_NOARGS, "enabled()\n--\n\nWhether any tool is listening right now."},
    {0},
};

PyMODINIT_FUNC PyInit__bus(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pyroctx.hooks._bus",
                                     .m_size = -1, .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (!module || names_setup() || tasks_setup(module) || scopes_setup(module) ||
        probes_setup(module) || hook_rows_setup(module) ||
        PyModule_AddFunctions(module, control_functions) ||
        PyModule_AddFunctions(module, count_functions) ||
        PyModule_AddFunctions(module, heartbeat_functions) ||
        !(host_space = PyUnicode_InternFromString("Host"))) {
        Py_XDECREF(module);
        return NULL;
    }
    for (int level = 0; level < SMALL_LEVELS; level++)
        levels[level] = PyLong_FromLong(level); /* Python caches small ints, so this cannot fail */
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    pyroctx_bus_hosted = true;
    return module;
}
