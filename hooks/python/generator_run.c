/* One run of a generator that has a wrapper. */
#include "calls.h"

typedef struct {
    PyObject_HEAD scope *scope;
    bool begun;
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
    bool fine = (self->begun ? call_resume : call_begin)(self->scope, self, CO_GENERATOR);
    self->begun = true;
    return fine ? Py_NewRef(Py_None) : NULL;
}

static PyObject *run_exit(generator_run *self, PyObject *const *arguments, Py_ssize_t count) {
    (void)arguments, (void)count;
    return call_suspend(self, false) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *run_close(generator_run *self, PyObject *nothing) {
    (void)nothing;
    return call_end(self) ? Py_NewRef(Py_None) : NULL;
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
