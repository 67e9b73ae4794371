#include "schedulers.h"

#include "tasks.h"

#define EACH_NAME(X)                     \
    X(ASYNCIO, "_asyncio")               \
    X(GET_LOOP, "_get_running_loop")     \
    X(CURRENT_TASK, "current_task")      \
    X(CURRENT_TASKS, "_current_tasks")   \
    X(ASYNCIO_CORO, "_coro")             \
    X(TRIO, "trio._core._run")           \
    X(RUN_CONTEXT, "GLOBAL_RUN_CONTEXT") \
    X(TRIO_TASK, "task")                 \
    X(TRIO_CORO, "coro")                 \
    X(GREENLET, "greenlet._greenlet")    \
    X(GETCURRENT, "getcurrent")          \
    X(GETTRACE, "gettrace")              \
    X(SETTRACE, "settrace")              \
    X(PARENT, "parent")                  \
    X(DEAD, "dead")                      \
    X(GR_CONTEXT, "gr_context")

#define CONSTANT(constant, text) constant,
typedef enum { EACH_NAME(CONSTANT) NAMES } name;
static PyObject *names[NAMES];
/* A cache of the modules' globals. These references are never released. */
static PyObject *_Atomic globals[NAMES];

int schedulers_setup(void) {
#define TEXT(constant, text) text,
    const char *texts[] = {EACH_NAME(TEXT)};
    for (int i = 0; i < NAMES; i++)
        if (!(names[i] = PyUnicode_InternFromString(texts[i])))
            return -1;
    return 0;
}

/* Passes a new reference through, but turns None or an exception into null. */
static PyObject *unless_none(PyObject *result) {
    if (!result)
        PyErr_Clear();
    else if (result == Py_None)
        Py_CLEAR(result);
    return result;
}

static PyObject *item(PyObject *dict, PyObject *key) {
#if PY_VERSION_HEX < 0x030D0000
    return unless_none(Py_XNewRef(PyDict_GetItemWithError(dict, key)));
#else
    PyObject *value;
    PyDict_GetItemRef(dict, key, &value);
    return unless_none(value);
#endif
}

static PyObject *attribute(PyObject *object, name which) {
    return unless_none(PyObject_GetAttr(object, names[which]));
}

/* Returns a borrowed reference to a module's global, or null. */
static PyObject *global(name module_name, name which) {
    PyObject *found = ACQUIRE(globals[which]);
    /* Late in Python's exit there is no sys.modules. */
    if (found || !Py_IsInitialized())
        return found;
    PyObject *module = item(PyImport_GetModuleDict(), names[module_name]);
    if (module && PyModule_Check(module))
        found = item(PyModule_GetDict(module), names[which]);
    Py_XDECREF(module);
    if (found)
        PUBLISH(globals[which], found);
    return found;
}

/* Calls the C function directly, since an ordinary call would fail at the recursion limit. */
static PyObject *call(PyObject *function, PyObject *argument) {
    typedef PyObject *with_keywords(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);
    if (!function || !PyCFunction_Check(function))
        return NULL;
    PyCFunction compiled = PyCFunction_GET_FUNCTION(function);
    PyObject *module = PyCFunction_GET_SELF(function);
    int flags = PyCFunction_GET_FLAGS(function) & ~METH_COEXIST;
    if (!argument && flags == METH_NOARGS)
        return unless_none(compiled(module, NULL));
    if (argument && flags == (METH_FASTCALL | METH_KEYWORDS))
        return unless_none(((with_keywords *)(void (*)(void))compiled)(module, &argument, 1, NULL));
    return unless_none(PyObject_Vectorcall(function, &argument, argument != NULL, NULL));
}

static PyObject *asyncio_task(void) {
    PyObject *loop = call(global(ASYNCIO, GET_LOOP), NULL);
    if (!loop)
        return NULL;
#if PY_VERSION_HEX < 0x030C0000
    PyObject *tasks = global(ASYNCIO, CURRENT_TASKS);
    PyObject *task = tasks && PyDict_Check(tasks) ? item(tasks, loop) : NULL;
#else
    PyObject *task = call(global(ASYNCIO, CURRENT_TASK), loop);
#endif
    Py_DECREF(loop);
    return task;
}

static PyObject *trio_task(void) {
    PyObject *thread_local = global(TRIO, RUN_CONTEXT);
    return thread_local ? attribute(thread_local, TRIO_TASK) : NULL;
}

static bool runs_coroutine(const PyThreadState *state) {
    for (const runner *each = innermost_runner(state); each; each = outer_runner(each)) {
        PyObject *object = runner_object(each);
        if (!object || PyCoro_CheckExact(object))
            return true;
    }
    return false;
}

PyObject *scheduler_context_of(PyObject *greenlet) {
    return attribute(greenlet, GR_CONTEXT);
}

/* Whether the running greenlet is doing a task's work. The event loop may run in a greenlet, and a
 * task may share its context with a greenlet, as SQLAlchemy does. */
static bool works_for_task(const PyThreadState *state, PyObject *parent) {
    PyObject *context = scheduler_context_of(parent);
    Py_XDECREF(context);
    return context == running_context(state) || runs_coroutine(state);
}

PyObject *scheduler_running(PyThreadState *state, bool *is_greenlet) {
    *is_greenlet = false;
    if (!context_ever_switched(state))
        return NULL;
    PyObject *task = running_context(state) ? asyncio_task() : NULL;
    if (!task && running_context(state))
        task = trio_task();
    PyObject *greenlet = call(global(GREENLET, GETCURRENT), NULL);
    /* The greenlet that stands for the thread has no parent. */
    PyObject *parent = greenlet ? attribute(greenlet, PARENT) : NULL;
    *is_greenlet = parent && !(task && works_for_task(state, parent));
    Py_XDECREF(parent);
    Py_XDECREF(*is_greenlet ? task : greenlet);
    return *is_greenlet ? greenlet : task;
}

PyObject *scheduler_coroutine_of(PyObject *task) {
    PyObject *coroutine = attribute(task, ASYNCIO_CORO);
    return coroutine ? coroutine : attribute(task, TRIO_CORO);
}

/* Our trace function on this thread. greenlet holds it, or a trace function that was set later
 * does. */
static __thread PyObject *tracer;

/* `earlier` is the tracer that we have replaced, or None. */
static PyObject *on_switch(PyObject *earlier, PyObject *const *given, Py_ssize_t count) {
    PyObject *origin, *target;
    Py_INCREF(earlier);
    if (!PEEK(pyroctx_bus_attached)) {
        PyObject *current = call(global(GREENLET, GETTRACE), NULL);
        if (current && current == tracer) {
            Py_XDECREF(call(global(GREENLET, SETTRACE), earlier));
            Py_CLEAR(tracer);
        }
        Py_XDECREF(current);
    } else if (count == 2 && PyArg_ParseTuple(given[1], "OO", &origin, &target)) {
        PyObject *dead = attribute(origin, DEAD);
        tasks_greenlet_switched(origin, dead == Py_True, target);
        Py_XDECREF(dead);
    }
    PyErr_Clear();
    PyObject *result =
        earlier == Py_None ? Py_NewRef(Py_None) : PyObject_Vectorcall(earlier, given, count, NULL);
    Py_DECREF(earlier);
    return result;
}

void scheduler_trace_greenlets(void) {
    static PyMethodDef definition = {"on_switch", AS_METHOD(on_switch), METH_FASTCALL, NULL};
    if (tracer || !PEEK(pyroctx_bus_attached) || !global(GREENLET, SETTRACE))
        return;
    PyObject *earlier = call(global(GREENLET, GETTRACE), NULL);
    if ((tracer = unless_none(PyCFunction_New(&definition, earlier ? earlier : Py_None))))
        Py_XDECREF(call(global(GREENLET, SETTRACE), tracer));
    Py_XDECREF(earlier);
}
