/* Probes for functions written in C. Python calls such an object through its vectorcall pointer
 * (PEP 590), and we replace that pointer with ours. The object keeps its identity, and no other
 * call is slowed. Probed objects are never freed. */
#include "probes.h"

typedef struct {
    PyObject *_Atomic callable;
    vectorcallfunc original; /* null for a built-in that takes a tuple */
    probe *probe;
} entry;

enum { SLOTS = 1 << 16 };
static entry entries[SLOTS];
static size_t used;

static inline entry *find(const PyObject *callable) {
    for (size_t i = mix((uintptr_t)callable);; i++) {
        const PyObject *other = ACQUIRE(entries[i % SLOTS].callable);
        if (other == callable || !other)
            return &entries[i % SLOTS];
    }
}

static PyObject *call_with_tuple(PyObject *callable, PyObject *const *given, Py_ssize_t count,
                                 PyObject *names) {
    PyObject *arguments, *keywords;
    if (!pack_arguments(given, count, names, &arguments, &keywords))
        return NULL;
    PyObject *result = Py_TYPE(callable)->tp_call(callable, arguments, keywords);
    Py_DECREF(arguments);
    Py_XDECREF(keywords);
    return result;
}

static PyObject *probed_call(PyObject *callable, PyObject *const *arguments, size_t flags,
                             PyObject *names) {
    const entry *found = find(callable);
    PyObject *result = NULL;
    call_arguments given = {arguments, PyVectorcall_NARGS(flags)};
    call this = {&given, &given};
    if (probe_start(found->probe, this))
        result = found->original ? found->original(callable, arguments, flags, names)
                                 : call_with_tuple(callable, arguments, given.count, names);
    outcome saved = outcome_of(result);
    return outcome_if(probe_end(found->probe, this), saved);
}

/* The interpreter calls a built-in's C function directly if its flags are exactly the expected
 * ones. Adding METH_COEXIST, which has no other effect at this point, forces the call through the
 * vectorcall pointer. */
static bool disable_direct_calls(PyObject *callable) {
    PyMethodDef **definition = PyCFunction_Check(callable) ? &((PyCFunctionObject *)callable)->m_ml
                               : Py_IS_TYPE(callable, &PyMethodDescr_Type)
                                   ? &((PyMethodDescrObject *)callable)->d_method
                                   : NULL;
    if (!definition || ((*definition)->ml_flags & METH_VARARGS))
        return true;
    PyMethodDef *copy = malloc(sizeof *copy);
    if (!copy)
        return false;
    *copy = **definition;
    copy->ml_flags |= METH_COEXIST;
    *definition = copy;
    return true;
}

static PyObject *install(PyObject *callable) {
    PyTypeObject *type = Py_TYPE(callable);
    if (!PyType_HasFeature(type, Py_TPFLAGS_HAVE_VECTORCALL) || PyType_Check(callable) ||
        PyFunction_Check(callable) || PyMethod_Check(callable))
        Py_RETURN_NONE;
    entry *found = find(callable);
    if (found->callable)
        return Py_NewRef(found->probe);
    vectorcallfunc *pointer = (vectorcallfunc *)((char *)callable + type->tp_vectorcall_offset);
    /* With no pointer, we would call tp_call. Another type's tp_call might then use our pointer and
     * recurse. */
    if ((!*pointer && !PyCFunction_Check(callable)) || used >= SLOTS / 2)
        Py_RETURN_NONE;
    if (!disable_direct_calls(callable))
        return PyErr_NoMemory();
    if (!(found->probe = probe_new(NULL, 0)))
        return NULL;
    found->original = *pointer;
    used++;
    PUBLISH(found->callable, Py_NewRef(callable));
    __atomic_store_n(pointer, probed_call, __ATOMIC_RELEASE);
    return Py_NewRef(found->probe);
}

static PyObject *probe_callable(PyObject *module, PyObject *callable) {
#ifdef Py_GIL_DISABLED
    PyObject *made;
    Py_BEGIN_CRITICAL_SECTION(module);
    made = install(callable);
    Py_END_CRITICAL_SECTION();
    return made;
#else
    (void)module;
    return install(callable);
#endif
}

PyMethodDef callable_functions[] = {{"probe_callable", probe_callable, METH_O, NULL}, {0}};
