/* A proxy wraps a marked object that is not a Python function, or the generator or awaitable that
 * its call returns. It is written in C so that it adds no Python frame. Attribute access goes to
 * the target.
 *
 * The type has no special methods. pyroctx.decorators uses the methods here to make a subclass with
 * just the target's special methods. */
#include "probes.h"

#include <structmember.h>

typedef struct proxy {
    PyObject_HEAD PyObject *target;
    scope *mark;
    /* For a callable: not 0 if a call only creates a generator or a coroutine.
     * For a generator or a coroutine: the CO_* flag of its kind.
     * For a step: not 0 if the call ends with this step. */
    int flags;
    /* For a step (what `__await__` or `asend` returns), the proxy whose call it advances. */
    struct proxy *whole;
    enum { NEW, OPEN, ENDED } state;
    PyObject *weak_references;
} proxy;

static PyObject *proxy_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    PyObject *target, *mark, *whole = NULL;
    int flags = 0;
    if (!PyArg_ParseTuple(arguments, "OO|iO!", &target, &mark, &flags, &proxy_type, &whole))
        return NULL;
    if (!scope_check(mark) || !((scope *)mark)->name)
        return PyErr_Format(PyExc_TypeError, "expected a region or a kernel, not %R", mark);
    proxy *self = (proxy *)type->tp_alloc(type, 0);
    if (self) {
        self->target = Py_NewRef(target);
        self->mark = (scope *)Py_NewRef(mark);
        self->flags = flags;
        self->whole = (proxy *)Py_XNewRef(whole);
    }
    return (PyObject *)self;
}

static PyObject *after(PyObject *result, bool (*tell)(const void *owner), const void *owner) {
    outcome saved = outcome_of(result);
    return outcome_if(tell(owner), saved);
}

/* ---- A callable ---- */

/* Returns a new reference to the result, or to a proxy that times the rest of the call. */
static PyObject *followed(proxy *self, PyObject *result) {
    const PyAsyncMethods *async = result ? Py_TYPE(result)->tp_as_async : NULL;
    if (!async || !(async->am_await || PyGen_CheckExact(result) || PyAsyncGen_CheckExact(result)))
        return Py_XNewRef(result);
    /* If the result has other references, the call is only passing a value on. It is not the rest
     * of the call's work. */
    if (Py_REFCNT(result) > 1 && !PyCoro_CheckExact(result))
        return Py_NewRef(result);
    return call_untraced(follow_result, (PyObject *[]){result, (PyObject *)self->mark}, 2);
}

static PyObject *proxy_call(proxy *self, PyObject *const *given, Py_ssize_t count,
                            PyObject *names) {
    if (!PEEK(pyroctx_bus_attached))
        return PyObject_Vectorcall(self->target, given, (size_t)count, names);
    const char owner = 0;
    if (!self->flags && !call_begin(self->mark, &owner, 0))
        return NULL;
    PyObject *result = PyObject_Vectorcall(self->target, given, (size_t)count, names);
    PyObject *given_back = followed(self, result);
    bool goes_on = given_back && given_back != result;
    Py_XDECREF(result);
    return self->flags ? given_back
                       : after(given_back, goes_on ? call_hand_over : call_end, &owner);
}

static PyObject *proxy_bind(proxy *self, PyObject *arguments) {
    PyObject *object, *type = Py_None;
    if (!PyArg_ParseTuple(arguments, "O|O", &object, &type))
        return NULL;
    PyObject *bound = PyObject_CallMethod(self->target, "__get__", "OO", object, type);
    if (bound == self->target)
        Py_SETREF(bound, Py_NewRef(self));
    else if (bound && PyMethod_Check(bound) && PyMethod_GET_FUNCTION(bound) == self->target)
        Py_SETREF(bound, PyMethod_New((PyObject *)self, PyMethod_GET_SELF(bound)));
    else if (bound && PyCallable_Check(bound) && !PyType_Check(bound))
        Py_SETREF(bound, decorate(bound, (PyObject *)self->mark));
    return bound;
}

/* ---- A generator, a coroutine, or a step of one ---- */

static bool yielded(const void *owner) {
    return call_suspend(owner, false);
}

static bool awaited(const void *owner) {
    return call_suspend(owner, true);
}

typedef enum { SENDS, THROWS, CLOSES } manner;

static PyObject *advance(proxy *self, const char *name, manner how, PyObject *const *given,
                         Py_ssize_t count) {
    proxy *whole = self->whole ? self->whole : self;
    PyObject *method = PyObject_GetAttrString(self->target, name);
    if (!method)
        return NULL;
    bool fine = true;
    if (whole->state == OPEN)
        fine = call_resume(whole);
    else if (whole->state == NEW && how == SENDS)
        whole->state = (fine = call_begin(whole->mark, whole, whole->flags)) ? OPEN : ENDED;
    PyObject *result = fine ? PyObject_Vectorcall(method, given, (size_t)count, NULL) : NULL;
    Py_DECREF(method);
    if (whole->state != OPEN)
        return result;
    if (result && how != CLOSES)
        return after(result, whole->flags == CO_GENERATOR ? yielded : awaited, whole);
    /* A step of an asynchronous generator returns its item. */
    if (self->whole && !self->flags && (result || PyErr_ExceptionMatches(PyExc_StopIteration)))
        return after(result, yielded, whole);
    whole->state = ENDED;
    return after(result, call_end, whole);
}

#define ADVANCE(function, name, how)                                                   \
    static PyObject *function(proxy *self, PyObject *const *given, Py_ssize_t count) { \
        return advance(self, name, how, given, count);                                 \
    }

ADVANCE(proxy_next, "__next__", SENDS)
ADVANCE(proxy_send, "send", SENDS)
ADVANCE(proxy_throw, "throw", THROWS)
ADVANCE(proxy_close, "close", CLOSES)

/* ---- Attributes ---- */

/* The subclass lists two sets of attributes. Those in `_pyroctx_own` always come from the proxy.
 * Those in `_pyroctx_defaults` come from the proxy if the target lacks them. */
static bool listed(proxy *self, const char *list, PyObject *name) {
    PyObject *names = PyDict_GetItemString(Py_TYPE(self)->tp_dict, list);
    return names && PyFrozenSet_Check(names) && PySet_Contains(names, name) > 0;
}

static PyObject *proxy_getattr(proxy *self, PyObject *name) {
    if (listed(self, "_pyroctx_own", name))
        return PyObject_GenericGetAttr((PyObject *)self, name);
    PyObject *found = PyObject_GetAttr(self->target, name);
    /* Frameworks ask whether `__call__` is a coroutine function, and some call it. */
    if (found && !PyUnicode_CompareWithASCIIString(name, "__call__")) {
        Py_SETREF(found, decorate(found, (PyObject *)self->mark));
    } else if (!found && PyErr_ExceptionMatches(PyExc_AttributeError) &&
               listed(self, "_pyroctx_defaults", name)) {
        PyErr_Clear();
        found = PyObject_GenericGetAttr((PyObject *)self, name);
    }
    return found;
}

static int proxy_setattr(proxy *self, PyObject *name, PyObject *value) {
    return PyObject_SetAttr(self->target, name, value);
}

static PyObject *proxy_repr(proxy *self) {
    return PyObject_Repr(self->target);
}

/* There is no tp_clear: as with a tuple, a cycle must pass through some other object. */
static int proxy_traverse(proxy *self, visitproc visit, void *arg) {
    Py_VISIT(self->target);
    Py_VISIT(self->whole);
    return 0;
}

static void proxy_dealloc(proxy *self) {
    PyObject_GC_UnTrack(self);
    if (self->weak_references)
        PyObject_ClearWeakRefs((PyObject *)self);
    Py_DECREF(self->target);
    if (self->state == OPEN) {
        PyObject *type, *error, *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        if (!call_end(self))
            PyErr_WriteUnraisable(NULL);
        PyErr_Restore(type, error, traceback);
    }
    Py_DECREF(self->mark);
    Py_XDECREF(self->whole);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject proxy_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pyroctx.hooks._bus.Proxy",
    .tp_basicsize = sizeof(proxy),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = proxy_new,
    .tp_dealloc = (destructor)proxy_dealloc,
    .tp_traverse = (traverseproc)proxy_traverse,
    .tp_weaklistoffset = offsetof(proxy, weak_references),
    .tp_getattro = (getattrofunc)proxy_getattr,
    .tp_setattro = (setattrofunc)proxy_setattr,
    .tp_repr = (reprfunc)proxy_repr,
    .tp_members =
        (PyMemberDef[]){
            {"_pyroctx_target", T_OBJECT, offsetof(proxy, target), READONLY, NULL},
            {"_pyroctx_mark", T_OBJECT, offsetof(proxy, mark), READONLY, NULL},
            {0},
        },
    .tp_methods =
        (PyMethodDef[]){
            {"_call", AS_METHOD(proxy_call), METH_FASTCALL | METH_KEYWORDS, NULL},
            {"_bind", AS_METHOD(proxy_bind), METH_VARARGS, NULL},
            {"_next", AS_METHOD(proxy_next), METH_FASTCALL, NULL},
            {"_send", AS_METHOD(proxy_send), METH_FASTCALL, NULL},
            {"_throw", AS_METHOD(proxy_throw), METH_FASTCALL, NULL},
            {"_close", AS_METHOD(proxy_close), METH_FASTCALL, NULL},
            {0},
        },
};
