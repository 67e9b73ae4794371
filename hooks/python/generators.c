/* One run of a decorated generator: a single span, which leaves the stack at each yield. */
#include "scopes.h"

typedef struct {
    PyObject_HEAD scope *scope;
    bool begun, heard;
    suspended saved;
} generator_run;

static PyObject *run_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    PyObject *given;
    if (!PyArg_ParseTuple(arguments, "O", &given))
        return NULL;
    if (!scope_check(given))
        return PyErr_Format(PyExc_TypeError, "expected a region or a kernel, not %R", given);
    generator_run *self = (generator_run *)type->tp_alloc(type, 0);
    if (self)
        self->scope = (scope *)Py_NewRef(given);
    return (PyObject *)self;
}

static PyObject *run_enter(generator_run *self, PyObject *nothing) {
    (void)nothing;
    if (self->begun && !self->heard)
        Py_RETURN_NONE;
    pyroctx_thread *thread = pyroctx_self();
    stack *stack = running_stack(thread, PyThreadState_Get());
    if (self->begun) {
        pyroctx_bus_unsuspend(thread, stack, &self->saved);
    } else {
        self->begun = true;
        if (!scope_open(self->scope, thread, stack, key_of(self, NULL)))
            return NULL;
        self->heard = stack->top->key == key_of(self, NULL);
    }
    return none_or_error(thread);
}

static PyObject *run_exit(generator_run *self, PyObject *const *arguments, Py_ssize_t count) {
    (void)arguments, (void)count;
    if (!self->heard)
        Py_RETURN_NONE;
    pyroctx_thread *thread = pyroctx_self();
    stack *stack = running_stack(thread, PyThreadState_Get());
    pyroctx_bus_suspend(thread, stack, key_of(self, NULL), &self->saved);
    return none_or_error(thread);
}

static PyObject *run_close(generator_run *self, PyObject *nothing) {
    (void)nothing;
    if (!self->heard)
        Py_RETURN_NONE;
    self->heard = false;
    pyroctx_thread *thread = pyroctx_self();
    stack *stack = running_stack(thread, PyThreadState_Get());
    pyroctx_bus_unsuspend(thread, stack, &self->saved);
    pyroctx_bus_close_key(thread, stack, key_of(self, NULL), PYROCTX_FROM_PYTHON);
    return none_or_error(thread);
}

static void run_dealloc(generator_run *self) {
    Py_DECREF(self->scope);
    PyObject_Free(self);
}

PyTypeObject generator_run_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pyroctx.hooks._bus.GeneratorRun",
    .tp_basicsize = sizeof(generator_run),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = run_new,
    .tp_dealloc = (destructor)run_dealloc,
    .tp_methods = (PyMethodDef[]){{"__enter__", AS_METHOD(run_enter), METH_NOARGS, NULL},
                                  {"__exit__", AS_METHOD(run_exit), METH_FASTCALL, NULL},
                                  {"close", AS_METHOD(run_close), METH_NOARGS, NULL},
                                  {0}},
};
