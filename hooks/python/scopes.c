#include "scopes.h"

static PyTypeObject region_type, kernel_type;

bool scope_open_detailed(scope *self, caller who, opening *what, bool as_entry) {
    pyroctx_event detail = {.name = what->name, .nbytes = self->nbytes, .device = self->device};
    const pyroctx_label **labels[] = {&detail.space, &detail.src_name, &detail.src_space};
    bool named = true;
    for (int i = 0; named && i < EXTRA_NAMES && self->extra[i]; i++)
        named = (*labels[i] = name_for(self->kind, self->extra[i]));
    what->detail = &detail;
    if (named)
        as_entry ? entry_open(who, what) : pyroctx_bus_open(who.thread, who.stack, what);
    what->detail = NULL;
    event_drop(&detail);
    return named;
}

/* Returns the mode for a `with` whose Python frame can be suspended while the thread goes on, and
 * otherwise 0. Such an entry adds no level, and its key comes from its scope and its Python
 * frame. */
static unsigned suspendable_mode(const scope *self, caller who) {
    const runner *running = innermost_runner(who.state);
    if (!running || self->mode || runner_frame(running) != python_frame(who.state))
        return 0;
    PyObject *object = runner_object(running);
    if (!object || !PyCoro_CheckExact(object))
        return object ? YIELDS : 0;
    /* A task has its own stack, so a coroutine in a task needs no special mode. */
    return who.stack->track ? 0 : YIELDS | WAITS;
}

static void close_entry(scope *self, caller who) {
    uint64_t last_key = PEEK(self->last_key);
    if (UNLIKELY(last_key) && suspendable_mode(self, who)) {
        entry_close_key(who, key_of(self, python_frame(who.state)));
    } else if (LIKELY(entry_close(who, self))) {
        return;
    } else if (last_key) { /* a generator has called __enter__ by hand */
        entry_close_key(who, last_key);
    } else if ((self->mode || !stack_unbury(who.stack)) && !PEEK(who.thread->busy)) {
        pyroctx_bus_fault(FAULT_EXTRA_END, PEEK(pyroctx_bus_attached));
    }
}

NOINLINE PyObject *enter_slowly(scope *self, PyThreadState *state) {
    caller who = caller_in(state);
    opening what = {.owner = self, .mode = self->mode};
    unsigned mode = suspendable_mode(self, who);
    if (UNLIKELY(mode)) {
        what.mode = mode;
        POKE(self->last_key, what.key = key_of(self, python_frame(state)));
    }
    if (!scope_open(self, who, &what, true))
        return NULL;
    if (!error_waits(who.thread))
        Py_RETURN_NONE;
    /* Python calls no __exit__ after an __enter__ that raised. */
    close_entry(self, who);
    return error_raise(who.thread);
}

static PyObject *scope_enter(scope *self) {
    PyThreadState *state = running_state();
    stack *stack = plain_stack(state);
    if (stack && stack_push_if_off(stack, self, self->mode))
        Py_RETURN_NONE;
    return enter_slowly(self, state);
}

NOINLINE PyObject *exit_slowly(scope *self, PyThreadState *state) {
    caller who = caller_in(state);
    close_entry(self, who);
    return none_or_error(who.thread);
}

static PyObject *scope_exit(scope *self) {
    PyThreadState *state = running_state();
    stack *stack = plain_stack(state);
    if (stack && stack_pop_if_unnamed(stack, self))
        Py_RETURN_NONE;
    return exit_slowly(self, state);
}

bool scope_check(PyObject *object) {
    return Py_IS_TYPE(object, &region_type) || Py_IS_TYPE(object, &kernel_type);
}

static void scope_dealloc(scope *self) {
    Py_XDECREF(self->name);
    for (int i = 0; self->detailed && i < EXTRA_NAMES; i++)
        Py_XDECREF(self->extra[i]);
    PyObject_Free(self);
}

/* An exact str holds no reference, so scopes need no garbage collection. */
static PyObject *exact_name(PyObject *name) {
    if (LIKELY(PyUnicode_CheckExact(name)))
        return Py_NewRef(name);
    return name_check(name) ? PyUnicode_FromObject(name) : NULL;
}

static inline scope *scope_new(PyTypeObject *type, PyObject *name, int kind) {
    if (!(name = exact_name(name)))
        return NULL;
    scope *self = PyObject_New(scope, type);
    if (!self) {
        Py_DECREF(name);
        return NULL;
    }
    memset(&self->name, 0, sizeof *self - offsetof(scope, name));
    self->name = name;
    self->kind = (uint16_t)kind;
    return self;
}

static PyObject *scope_decorate(PyObject *self, PyObject *arguments, PyObject *keywords) {
    PyObject *function;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O", (char *[]){"", NULL}, &function))
        return NULL;
    return decorate(function, self);
}

static PyObject *region_of(PyObject *name) {
    if (UNLIKELY(!PyUnicode_Check(name)))
        return decorate(name, Py_None);
    return (PyObject *)scope_new(&region_type, name, PYROCTX_REGION);
}

static PyObject *region_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)type;
    PyObject *name;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O:region", (char *[]){"name", NULL},
                                     &name))
        return NULL;
    return region_of(name);
}

static PyObject *with_device(scope *self, PyObject *device) {
    if (!self || device == Py_None)
        return (PyObject *)self;
    self->detailed = true;
    uint64_t number;
    if (PyUnicode_Check(device)) {
        if ((self->extra[DEVICE_OR_SPACE] = exact_name(device)))
            return (PyObject *)self;
    } else if (parse_count(device, "device", &number)) {
        self->device = (uint32_t)number + 1;
        if (number < UINT32_MAX)
            return (PyObject *)self;
        PyErr_Format(PyExc_ValueError, "device %R is too large", device);
    }
    Py_DECREF(self);
    return NULL;
}

static PyObject *kernel_of(PyObject *name, PyObject *kind_name, PyObject *device) {
    int kind = PYROCTX_FOR;
    while (kind_name && kind <= PYROCTX_SCAN && kind_name != kind_names[kind] &&
           !(PyUnicode_Check(kind_name) && PyUnicode_Compare(kind_name, kind_names[kind]) == 0))
        kind++;
    if (kind > PYROCTX_SCAN)
        return PyErr_Format(PyExc_ValueError, "kind must be 'for', 'reduce' or 'scan', not %R",
                            kind_name);
    return with_device(scope_new(&kernel_type, name, kind), device);
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)type;
    PyObject *name, *kind = NULL, *device = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|OO:kernel",
                                     (char *[]){"name", "kind", "device", NULL}, &name, &kind,
                                     &device))
        return NULL;
    return kernel_of(name, kind, device);
}

/* The general way to call a type, for the calls that the two fast paths below do not handle. */
static PyObject *construct(PyObject *type, PyObject *const *given, Py_ssize_t count,
                           PyObject *names) {
    PyObject *arguments, *keywords;
    if (!pack_arguments(given, count, names, &arguments, &keywords))
        return NULL;
    PyObject *made = ((PyTypeObject *)type)->tp_new((PyTypeObject *)type, arguments, keywords);
    Py_DECREF(arguments);
    Py_XDECREF(keywords);
    return made;
}

static PyObject *region_call(PyObject *type, PyObject *const *given, size_t flags,
                             PyObject *names) {
    Py_ssize_t count = PyVectorcall_NARGS(flags);
    return LIKELY(count == 1 && !names) ? region_of(given[0])
                                        : construct(type, given, count, names);
}

static PyObject *kernel_call(PyObject *type, PyObject *const *given, size_t flags,
                             PyObject *names) {
    Py_ssize_t count = PyVectorcall_NARGS(flags), named = names ? PyTuple_GET_SIZE(names) : 0;
    const char *order[] = {"name", "kind", "device"};
    bool in_order = count >= 1 && count + named <= 3;
    for (Py_ssize_t i = 0; in_order && i < named; i++)
        in_order = !PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, i), order[count + i]);
    if (!in_order)
        return construct(type, given, count, names);
    count += named;
    return kernel_of(given[0], count > 1 ? given[1] : NULL, count > 2 ? given[2] : Py_None);
}

static PyObject *scope_reduce(scope *self, PyObject *nothing) {
    (void)nothing;
    if (Py_IS_TYPE(self, &region_type))
        return Py_BuildValue("O(O)", &region_type, self->name);
    PyObject *device = self->extra[DEVICE_OR_SPACE] ? self->extra[DEVICE_OR_SPACE] : Py_None;
    return Py_BuildValue("O(OON)", &kernel_type, self->name, kind_names[self->kind],
                         self->device ? PyLong_FromUnsignedLong(self->device - 1)
                                      : Py_NewRef(device));
}

static PyMethodDef scope_methods[] = {
    {"__reduce__", AS_METHOD(scope_reduce), METH_NOARGS, NULL},
    {0},
};

#define SCOPE_TYPE(name, doc)                                   \
    {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pyroctx." #name, \
     .tp_doc = doc,                                             \
     .tp_basicsize = sizeof(scope),                             \
     .tp_flags = Py_TPFLAGS_DEFAULT,                            \
     .tp_dealloc = (destructor)scope_dealloc,                   \
     .tp_call = scope_decorate,                                 \
     .tp_methods = scope_methods,                               \
     .tp_new = name##_new,                                      \
     .tp_vectorcall = name##_call}

static PyTypeObject region_type = SCOPE_TYPE(
    region,
    "region(name)\n--\n\nMark a region: `with region(name):`, `@region(name)` or `@region`.");
static PyTypeObject kernel_type = SCOPE_TYPE(
    kernel, "kernel(name, kind='for', device=None)\n--\n\n"
            "Mark a parallel kernel of kind 'for', 'reduce' or 'scan', as `region` does.");

static PyObject *fence_scope(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *name, *device;
    if (!PyArg_ParseTuple(arguments, "OO", &name, &device))
        return NULL;
    return with_device(scope_new(&kernel_type, name, PYROCTX_FENCE), device);
}

static PyObject *copy_scope(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *name, *extra[EXTRA_NAMES], *nbytes;
    if (!PyArg_ParseTuple(arguments, "OOOOO", &name, extra, extra + 1, extra + 2, &nbytes))
        return NULL;
    scope *self = scope_new(&kernel_type, name, PYROCTX_DEEP_COPY);
    bool valid = self && parse_count(nbytes, "nbytes", &self->nbytes);
    for (int i = 0; valid && i < EXTRA_NAMES; i++) {
        self->detailed = true;
        valid = (self->extra[i] = exact_name(extra[i]));
    }
    if (!valid)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static PyObject *implicit_scope(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *name;
    int is_kernel = 0;
    if (!PyArg_ParseTuple(arguments, "O|p", &name, &is_kernel))
        return NULL;
    scope *self = scope_new(&kernel_type, name, is_kernel ? PYROCTX_FOR : PYROCTX_REGION);
    if (self)
        self->mode = IMPLICIT;
    return (PyObject *)self;
}

int scopes_setup(PyObject *module) {
    static PyMethodDef functions[] = {
        {"fence_scope", fence_scope, METH_VARARGS, NULL},
        {"copy_scope", copy_scope, METH_VARARGS, NULL},
        {"implicit_scope", implicit_scope, METH_VARARGS, NULL},
        {0},
    };
    PyTypeObject *types[] = {&region_type, &kernel_type};
    for (int i = 0; i < 2; i++)
        if (PyModule_AddType(module, types[i]) ||
            light_method(types[i], "__enter__", scope_enter) ||
            light_method(types[i], "__exit__", scope_exit))
            return -1;
    return PyModule_AddFunctions(module, functions);
}
