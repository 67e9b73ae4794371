#include "arguments.h"

enum { MAX_NAMES = 3 };

static const char *const NAMES[FIELDS][MAX_NAMES] = {
    [FIELD_NAME] = {"name", "dst_name", "key"},
    [FIELD_KIND] = {"kind"},
    [FIELD_DEVICE] = {"device"},
    [FIELD_ID] = {"kernel_id", "range_id", "address"},
    [FIELD_SPACE] = {"space", "dst_space", "value"},
    [FIELD_SRC_NAME] = {"src_name"},
    [FIELD_SRC_SPACE] = {"src_space"},
    [FIELD_NBYTES] = {"nbytes"},
    [FIELD_AMOUNT] = {"amount"},
    [FIELD_TIME] = {"time_ns"},
    [FIELD_THREAD] = {"thread_id"},
    [FIELD_ELAPSED] = {"elapsed_ns"},
    [FIELD_TRACK] = {"stream"},
    [FIELD_PATH] = {"path"},
    [FIELD_ROW] = {"row"},
    [FIELD_SPAN_ID] = {"span_id"},
    [FIELD_PARENT_ID] = {"parent_id"},
};

int argument_field(PyObject *name) {
    for (int which = 0; PyUnicode_Check(name) && which < FIELDS; which++)
        for (int i = 0; i < MAX_NAMES && NAMES[which][i]; i++)
            if (PyUnicode_CompareWithASCIIString(name, NAMES[which][i]) == 0)
                return which;
    PyErr_Format(PyExc_ValueError, "no hook has the argument %R", name);
    return -1;
}

PyObject *argument_value(field which, const pyroctx_event *event, sheet *sheet, bool queued) {
    switch (which) {
    case FIELD_NAME:
        return name_text(event->name);
    case FIELD_KIND:
        return Py_NewRef(kind_names[event->kind]);
    case FIELD_DEVICE:
        if (event->device)
            return PyLong_FromUnsignedLong(event->device - 1);
        return event->space ? name_text(event->space) : Py_NewRef(Py_None);
    case FIELD_ID:
        return PyLong_FromUnsignedLongLong(event->id);
    case FIELD_SPACE:
        return name_text(event->space);
    case FIELD_SRC_NAME:
        return name_text(event->src_name);
    case FIELD_SRC_SPACE:
        return name_text(event->src_space);
    case FIELD_NBYTES:
        return PyLong_FromUnsignedLongLong(event->nbytes);
    case FIELD_AMOUNT:
        return amount_is_whole(event->amount) ? PyLong_FromLongLong((int64_t)event->amount)
                                              : PyFloat_FromDouble(event->amount);
    case FIELD_TIME:
        return PyLong_FromUnsignedLongLong(event->time_ns);
    case FIELD_THREAD:
        return PyLong_FromUnsignedLong(event->thread_id);
    case FIELD_ELAPSED:
        return PyLong_FromUnsignedLongLong(event->elapsed_ns);
    case FIELD_PATH:
        return sheet_path(sheet, event->path);
    case FIELD_ROW:
        return sheet_row(sheet, event->path, queued ? event->thread_id : 0);
    case FIELD_SPAN_ID:
        return PyLong_FromUnsignedLongLong(event->span_id);
    case FIELD_PARENT_ID:
        return event->parent_id ? PyLong_FromUnsignedLongLong(event->parent_id)
                                : Py_NewRef(Py_None);
    default:
        return PyLong_FromUnsignedLong(event->track);
    }
}
