/* Cheap bound methods. Each `with` binds __enter__ and __exit__. The garbage collector tracks
 * Python's own bound methods, which took a third of the cost of a region. These methods refer only
 * to a scope, so they need no tracking. */
#include "scopes.h"

typedef struct {
    PyObject_HEAD vectorcallfunc call;
    PyObject *(*function)(scope *self);
    PyObject *bound; /* null on the type */
} method;

static PyObject *method_call(method *self, PyObject *const *given, size_t flags, PyObject *names) {
    (void)names;
    if (LIKELY(self->bound))
        return self->function((scope *)self->bound);
    if (PyVectorcall_NARGS(flags) && scope_check(given[0]))
        return self->function((scope *)given[0]);
    return PyErr_Format(PyExc_TypeError, "this method needs a region or a kernel");
}

static PyObject *method_new(PyTypeObject *type, PyObject *(*function)(scope *), PyObject *bound) {
    method *made = PyObject_New(method, type);
    if (made) {
        made->call = (vectorcallfunc)method_call;
        made->function = function;
        made->bound = Py_XNewRef(bound);
    }
    return (PyObject *)made;
}

static PyObject *method_bind(method *self, PyObject *object, PyObject *type) {
    (void)type;
    if (UNLIKELY(self->bound || !object || !scope_check(object)))
        return Py_NewRef(self);
    return method_new(Py_TYPE(self), self->function, object);
}

static void method_dealloc(method *self) {
    Py_XDECREF(self->bound);
    PyObject_Free(self);
}

static PyTypeObject method_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pyroctx.hooks._bus.method",
    .tp_basicsize = sizeof(method),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(method, call),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = (descrgetfunc)method_bind,
    .tp_dealloc = (destructor)method_dealloc,
};

int light_method(PyTypeObject *type, const char *name, PyObject *(*function)(scope *self)) {
    PyObject *made = PyType_Ready(&method_type) ? NULL : method_new(&method_type, function, NULL);
    int failed = !made || PyDict_SetItemString(type->tp_dict, name, made);
#ifdef Py_GIL_DISABLED
    if (made) /* a count this high makes it immortal, so that threads do not contend for it */
        Py_SET_REFCNT(made, PY_SSIZE_T_MAX);
#endif
    Py_XDECREF(made);
    PyType_Modified(type);
    return -failed;
}
