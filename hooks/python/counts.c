/* pyroctx.count. */
#include "entries.h"

#include "counts.h"

static bool is_numpy_real(PyTypeObject *type) {
    PyObject *bases = type->tp_mro;
    for (Py_ssize_t i = 0; bases && i < PyTuple_GET_SIZE(bases); i++) {
        const char *name = ((PyTypeObject *)PyTuple_GET_ITEM(bases, i))->tp_name;
        if (!strcmp(name, "numpy.timedelta64")) /* an integer, but its unit would be lost */
            return false;
        if (!strcmp(name, "numpy.integer") || !strcmp(name, "numpy.floating") ||
            !strcmp(name, "numpy.bool") || !strcmp(name, "numpy.bool_"))
            return true;
    }
    return false;
}

/* Checks only the type, since asking a tensor for its value would wait for the device. */
static bool check_amount(PyObject *amount) {
    PyTypeObject *type = Py_TYPE(amount);
    if (PyLong_Check(amount) || PyFloat_Check(amount) || is_numpy_real(type))
        return true;
    const PyNumberMethods *methods = type->tp_as_number;
    bool converts = methods && (methods->nb_float || methods->nb_index);
    if (converts && !PyObject_HasAttrString((PyObject *)type, "shape") &&
        !PyObject_HasAttrString((PyObject *)type, "__len__"))
        return true;
    bool is_array = converts && !PyComplex_Check(amount) && strncmp(type->tp_name, "numpy.", 6);
    return PyErr_Format(PyExc_TypeError, "a count's amount must be a real number, not %s%s",
                        type->tp_name,
                        is_array ? ", whose value may be on a device. Pass a size such as"
                                   " x.shape[0], or x.item() if you want to wait for it"
                                 : "");
}

/* A number that no double can hold becomes infinity, which the bus drops and counts. */
static bool parse_amount(PyObject *amount, double *into) {
    *into = PyLong_Check(amount) ? PyLong_AsDouble(amount) : PyFloat_AsDouble(amount);
    if (LIKELY(*into != -1) || !PyErr_Occurred())
        return true;
    if (!PyErr_ExceptionMatches(PyExc_OverflowError) && !PyErr_ExceptionMatches(PyExc_ValueError))
        return false;
    PyErr_Clear();
    *into = INFINITY;
    return true;
}

NOINLINE PyObject *send(PyObject *name, PyObject *given) {
    double amount;
    const pyroctx_label *label;
    if (!parse_amount(given, &amount) || !(label = name_for(PYROCTX_COUNT, name)))
        return NULL;
    caller who = caller_in(running_state());
    if (!caller_is_plain(who))
        entry_catch_up(who);
    pyroctx_bus_count(who.thread, who.stack, label, amount, PYROCTX_FROM_PYTHON);
    label_drop(label);
    return none_or_error(who.thread);
}

NOINLINE PyObject *check_and_send(PyObject *name, PyObject *amount) {
    if (!name_check(name) || !check_amount(amount))
        return NULL;
    return count_is_heard() ? send(name, amount) : Py_NewRef(Py_None);
}

NOINLINE PyObject *count_slowly(PyObject *const *given, Py_ssize_t count, PyObject *names) {
    PyObject *arguments, *keywords, *name, *amount, *result = NULL;
    if (!pack_arguments(given, count, names, &arguments, &keywords))
        return NULL;
    if (PyArg_ParseTupleAndKeywords(arguments, keywords, "OO:count",
                                    (char *[]){"name", "amount", NULL}, &name, &amount))
        result = check_and_send(name, amount);
    Py_DECREF(arguments);
    Py_XDECREF(keywords);
    return result;
}

static PyObject *count(PyObject *module, PyObject *const *given, Py_ssize_t count,
                       PyObject *names) {
    (void)module;
    if (UNLIKELY(count != 2 || names))
        return count_slowly(given, count, names);
    if (UNLIKELY(!PyUnicode_CheckExact(given[0])) ||
        UNLIKELY(!PyLong_CheckExact(given[1]) && !PyFloat_CheckExact(given[1])))
        return check_and_send(given[0], given[1]);
    return count_is_heard() ? send(given[0], given[1]) : Py_NewRef(Py_None);
}

PyMethodDef count_functions[] = {
    {"count", AS_METHOD(count), METH_FASTCALL | METH_KEYWORDS,
     "count(name, amount)\n--\n\nAdd an amount, such as tokens or bytes, to the innermost open"
     " region or kernel."},
    {0},
};
