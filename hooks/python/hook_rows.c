#include "hook_rows.h"

#include "rows.h"

typedef struct {
    PyObject *_Atomic path, *_Atomic row;
} path_objects;

struct sheet {
    PyObject_HEAD tool *_Atomic owner; /* null once the tool is unloaded */
    _Atomic bool closed;
    PyObject *names; /* a tuple */
    columns columns;
    path_objects *by_path;
    _Atomic uint32_t paths_used; /* so that a short session need not walk the whole array */
};

typedef struct {
    PyObject_HEAD sheet *sheet;
    uint32_t path, thread_id;
} row;

/* Guards the rows that are written on another thread's behalf, and a sheet's owner. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Whole numbers stay exact, so a column keeps them apart from its floats. */
typedef struct {
    bool is_whole;
    int64_t whole;
    double real;
} number;

static const uint64_t SIGN = (uint64_t)1 << 63;
static const double LARGEST = 1e100; /* so that no sum reaches infinity */

static bool parse_number(PyObject *name, PyObject *value, number *into) {
    if (LIKELY(PyLong_Check(value))) {
        int overflow;
        into->whole = PyLong_AsLongLongAndOverflow(value, &overflow);
        /* The smallest and largest int64 would read as "no value" in a min or a max column. */
        if ((into->is_whole = !overflow && into->whole > INT64_MIN && into->whole < INT64_MAX))
            return true;
    } else if (PyIndex_Check(value)) {
        PyObject *whole = PyNumber_Index(value);
        bool parsed = whole && parse_number(name, whole, into);
        Py_XDECREF(whole);
        if (whole || !PyErr_ExceptionMatches(PyExc_TypeError))
            return parsed;
        PyErr_Clear(); /* an array of one float has __index__ too */
    }
    into->is_whole = false;
    into->real = PyFloat_AsDouble(value);
    if (into->real == -1 && PyErr_Occurred()) {
        if (PyErr_ExceptionMatches(PyExc_TypeError))
            PyErr_Format(PyExc_TypeError, "column %R takes a number, not %s", name,
                         Py_TYPE(value)->tp_name);
        return false;
    }
    if (!(fabs(into->real) <= LARGEST))
        return PyErr_Format(PyExc_ValueError, "column %R takes a number up to 1e100, not %R", name,
                            value);
    return true;
}

/* An unsigned key that sorts as the number does, and is never 0. docs/formats.md has the layout. */
static uint64_t sort_key(number value) {
    if (value.is_whole)
        return (uint64_t)value.whole ^ SIGN;
    uint64_t bits;
    memcpy(&bits, &value.real, sizeof bits);
    return bits & SIGN ? ~bits : bits ^ SIGN;
}

static inline void merge(const sheet *self, tool *owner, uint64_t *values, int index,
                         number value) {
    const column *column = &self->columns.each[index];
    uint64_t *words = values + column->word;
    int64_t sum;
    if (column->rule == RULE_HISTOGRAM) {
        pyroctx_bus_observe(owner, values, (uint32_t)index, (uint64_t)value.whole);
    } else if (column->rule != RULE_SUM) {
        uint64_t key = column->rule == RULE_MIN ? ~sort_key(value) : sort_key(value);
        if (key > words[!value.is_whole])
            words[!value.is_whole] = key;
    } else if (value.is_whole && !__builtin_add_overflow((int64_t)words[0], value.whole, &sum)) {
        words[0] = (uint64_t)sum;
    } else {
        double real;
        memcpy(&real, &words[1], sizeof real);
        real += value.is_whole ? (double)value.whole : value.real;
        memcpy(&words[1], &real, sizeof real);
    }
}

static int find_column(const sheet *self, PyObject *name) {
    int count = (int)self->columns.count;
    for (int i = 0; i < count; i++)
        if (PyTuple_GET_ITEM(self->names, i) == name)
            return i;
    for (int i = 0; PyUnicode_Check(name) && i < count; i++)
        if (PyUnicode_Compare(PyTuple_GET_ITEM(self->names, i), name) == 0)
            return i;
    PyErr_Format(PyExc_ValueError, "there is no column %R. The tool's pyroctx_columns has %R.",
                 name, self->names);
    return -1;
}

static bool round_for_histogram(PyObject *name, PyObject *given, number *value) {
    double size = value->is_whole ? (double)value->whole : value->real;
    if (size < 0 || size >= 0x1p63)
        return PyErr_Format(PyExc_ValueError, "histogram %R takes a number from 0 to 2**63, not %R",
                            name, given);
    if (!value->is_whole)
        value->whole = llround(value->real);
    return true;
}

static PyObject *row_add(row *self, PyObject *const *given, Py_ssize_t count) {
    if (UNLIKELY(count != 2))
        return PyErr_Format(PyExc_TypeError, "row.add() takes a column's name and a number");
    sheet *sheet = self->sheet;
    number value;
    int index = find_column(sheet, given[0]);
    if (index < 0 || !parse_number(given[0], given[1], &value) ||
        (sheet->columns.each[index].rule == RULE_HISTOGRAM &&
         !round_for_histogram(given[0], given[1], &value)))
        return NULL;

    /* Inside a hook, the bus keeps the tool loaded, and the thread's own row needs no lock. */
    pyroctx_thread *thread = pyroctx_self();
    if (LIKELY(!self->thread_id && PEEK(thread->busy) && !PEEK(sheet->closed))) {
        tool *owner = PEEK(sheet->owner);
        uint64_t *values = pyroctx_row(&owner->public, thread, self->path);
        if (values)
            merge(sheet, owner, values, index, value);
        Py_RETURN_NONE;
    }
    pthread_mutex_lock(&lock);
    tool *owner = sheet->owner;
    uint32_t thread_id = self->thread_id ? self->thread_id : thread->id;
    uint64_t *values = owner ? pyroctx_bus_row_for(owner, thread_id, self->path) : NULL;
    if (values)
        merge(sheet, owner, values, index, value);
    pthread_mutex_unlock(&lock);
    return owner ? Py_NewRef(Py_None)
                 : PyErr_Format(PyExc_RuntimeError, "this row's tool has finished");
}

static void row_dealloc(row *self) {
    Py_DECREF(self->sheet);
    PyObject_Free(self);
}

static PyTypeObject row_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pyroctx.hooks.Row",
    .tp_doc = "One path's row in the report.",
    .tp_basicsize = sizeof(row),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)row_dealloc,
    .tp_methods =
        (PyMethodDef[]){{"add", AS_METHOD(row_add), METH_FASTCALL,
                         "add($self, column, value, /)\n--\n\nMerge a value into a column."},
                        {0}},
};

static void sheet_dealloc(sheet *self) {
    Py_XDECREF(self->names);
    PyObject_Free(self);
}

static PyTypeObject sheet_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pyroctx.hooks._bus.sheet",
    .tp_basicsize = sizeof(sheet),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)sheet_dealloc,
};

int hook_rows_setup(PyObject *module) {
    return PyType_Ready(&sheet_type) || PyModule_AddType(module, &row_type);
}

sheet *sheet_create(tool *owner) {
    sheet *self = (sheet *)PyType_GenericAlloc(&sheet_type, 0);
    if (!self)
        return NULL;
    self->owner = owner;
    if (pyroctx_bus_columns(owner))
        self->columns = *pyroctx_bus_columns(owner);
    self->names = PyTuple_New(self->columns.count);
    for (uint32_t i = 0; self->names && i < self->columns.count; i++) {
        const column *each = &self->columns.each[i];
        PyObject *name = PyUnicode_DecodeFSDefaultAndSize(each->name, each->name_size);
        if (name) {
            PyUnicode_InternInPlace(&name);
            PyTuple_SET_ITEM(self->names, i, name);
        } else {
            Py_CLEAR(self->names);
        }
    }
    if (self->names && (self->by_path = calloc(MAX_PATHS, sizeof *self->by_path)))
        return self;
    Py_DECREF(self);
    return PyErr_Occurred() ? NULL : (sheet *)PyErr_NoMemory();
}

/* Caches a new object for later events, unless another thread has cached one first. */
static PyObject *remember(sheet *self, uint32_t path, PyObject *_Atomic *place, PyObject *made) {
    for (uint32_t used = self->paths_used; used <= path;)
        atomic_compare_exchange_weak(&self->paths_used, &used, path + 1);
    PyObject *none = NULL;
    if (made && atomic_compare_exchange_strong(place, &none, made))
        Py_INCREF(made);
    return made;
}

static PyObject *make_path(sheet *self, uint32_t path) {
    const pyroctx_label *names[MAX_DEPTH];
    pthread_mutex_lock(&lock);
    int count = self->owner ? pyroctx_bus_path_names(self->owner, path, names) : 0;
    pthread_mutex_unlock(&lock);
    PyObject *made = PyTuple_New(count);
    for (int i = 0; made && i < count; i++) {
        PyObject *name = name_text(names[i]);
        if (name)
            PyTuple_SET_ITEM(made, i, name);
        else
            Py_CLEAR(made);
    }
    return made;
}

PyObject *sheet_path(sheet *self, uint32_t path) {
    PyObject *known = ACQUIRE(self->by_path[path].path);
    return LIKELY(known) ? Py_NewRef(known)
                         : remember(self, path, &self->by_path[path].path, make_path(self, path));
}

PyObject *sheet_row(sheet *self, uint32_t path, uint32_t thread_id) {
    PyObject *known = thread_id ? NULL : ACQUIRE(self->by_path[path].row);
    if (LIKELY(known))
        return Py_NewRef(known);
    row *made = PyObject_New(row, &row_type);
    if (!made)
        return NULL;
    made->sheet = (sheet *)Py_NewRef(self);
    made->path = path;
    made->thread_id = thread_id;
    return thread_id ? (PyObject *)made
                     : remember(self, path, &self->by_path[path].row, (PyObject *)made);
}

void sheet_close(sheet *self) {
    self->closed = true;
}

void sheet_detach(sheet *self) {
    pthread_mutex_lock(&lock);
    self->closed = true;
    self->owner = NULL;
    pthread_mutex_unlock(&lock);
}

void sheet_release(sheet *self) {
    for (path_objects *each = self->by_path; each < self->by_path + self->paths_used; each++) {
        Py_XDECREF(PEEK(each->path));
        Py_XDECREF(PEEK(each->row));
    }
    free(self->by_path);
    Py_DECREF(self);
}

static void before_fork(void) {
    pthread_mutex_lock(&lock);
}

static void after_fork(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork, after_fork);
}
