#include "inheritance.h"

#include "parents.h"

typedef struct {
    PyObject_VAR_HEAD
        /* The thread's id, if it was on its own stack with no adopted frame. Otherwise 0. */
        uint32_t home;
    position at; /* only position_size bytes are allocated */
} place;

_Atomic bool inheritance_on;
static PyObject *variable;
static PyTypeObject place_type;
/* The owner of the frames that come from a context. */
static const char INHERITED;

static place *place_of(pyroctx_thread *thread, stack *stack) {
    position at;
    pyroctx_bus_locate(thread, stack, &at);
    place *made = PyObject_NewVar(place, &place_type, (Py_ssize_t)position_size(&at));
    if (!made)
        return NULL;
    memcpy(&made->at, &at, position_size(&at));
    const frame *open = stack->track ? stack->frames : stack->top;
    while (open > stack->frames && !(open->mode & ADOPTED))
        open--;
    made->home = stack->track || open > stack->frames ? 0 : thread->id;
    return made;
}

void inheritance_store(pyroctx_thread *thread, stack *stack) {
    /* Setting a context variable in the middle of another ContextVar.set would crash Python. */
    if (PEEK(thread->busy) || collection_may_have_interrupted(PyThreadState_Get()))
        return;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *now = (PyObject *)place_of(thread, stack);
    if (now)
        Py_XDECREF(PyContextVar_Set(variable, now));
    Py_XDECREF(now);
    PyErr_Restore(type, value, traceback);
}

/* Returns a new reference to the place in a context, or null. */
static place *stored_in(PyObject *context) {
    PyObject *found = NULL;
    if (!inheriting())
        return NULL;
    if (context)
        found = PyObject_GetItem(context, variable);
    else
        PyContextVar_Get(variable, NULL, &found);
    PyErr_Clear();
    /* Check the type, since the program can reach and set any variable of a context. */
    if (found && !Py_IS_TYPE(found, &place_type))
        Py_CLEAR(found);
    return (place *)found;
}

void inherit_from_context(pyroctx_thread *thread, stack *heir, PyObject *context) {
    place *found = stored_in(context);
    if (found)
        pyroctx_bus_adopt(thread, heir, &INHERITED, &found->at);
    Py_XDECREF(found);
}

void inherit_from_stack(pyroctx_thread *thread, stack *heir, stack *from) {
    position at;
    pyroctx_bus_locate(thread, from, &at);
    pyroctx_bus_adopt(thread, heir, &INHERITED, &at);
}

/* Drops the frames inherited from the previous context. It also drops context managers that were
 * entered in that context and left for another thread to exit. None of these frames has a span on
 * this thread. */
static void drop_inherited(stack *own) {
    for (frame *open = own->top; open > own->frames && !own->excess; open--) {
        if (open->owner == &INHERITED)
            own->top = open - 1;
        else if (!(open->mode & YIELDS) || open->holder)
            return;
    }
}

void inherit_on_own_stack(pyroctx_thread *thread) {
    drop_inherited(&thread->own);
    place *found = stored_in(NULL);
    /* A thread that enters a context of its own is still inside the regions that it has open. */
    if (found && found->home != thread->id && found->at.path != thread->own.top->path)
        pyroctx_bus_adopt(thread, &thread->own, &INHERITED, &found->at);
    Py_XDECREF(found);
}

static PyObject *here(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    PyThreadState *state = PyThreadState_Get();
    pyroctx_thread *thread = python_thread(state);
    return (PyObject *)place_of(thread, running_stack(thread, state));
}

static PyObject *place_enter(place *self, PyObject *nothing) {
    (void)nothing;
    PyThreadState *state = PyThreadState_Get();
    pyroctx_thread *thread = python_thread(state);
    stack *stack = running_stack(thread, state);
    pyroctx_bus_adopt(thread, stack, self, &self->at);
    inheritance_note(thread, stack);
    Py_RETURN_NONE;
}

static PyObject *place_exit(place *self, PyObject *const *arguments, Py_ssize_t count) {
    (void)arguments, (void)count;
    PyThreadState *state = PyThreadState_Get();
    pyroctx_thread *thread = python_thread(state);
    stack *stack = running_stack(thread, state);
    pyroctx_bus_leave_adopted(thread, stack, self, PYROCTX_FROM_PYTHON);
    inheritance_note(thread, stack);
    return none_or_error(thread);
}

static PyTypeObject place_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pyroctx.hooks._bus.Place",
    .tp_basicsize = offsetof(place, at),
    .tp_itemsize = 1,
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_methods = (PyMethodDef[]){{"__enter__", AS_METHOD(place_enter), METH_NOARGS, NULL},
                                  {"__exit__", AS_METHOD(place_exit), METH_FASTCALL, NULL},
                                  {0}},
};

int inheritance_setup(PyObject *module) {
    static PyMethodDef functions[] = {{"here", here, METH_NOARGS, NULL}, {0}};
    return !(variable = PyContextVar_New("pyroctx.place", NULL)) || PyType_Ready(&place_type) ||
           PyModule_AddFunctions(module, functions);
}
