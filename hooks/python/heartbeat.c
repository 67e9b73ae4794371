/* Stopping the heartbeat thread during calls such as os.fork. hooks/loading/heartbeat.py says
 * why. */
#include "extension.h"

#include <sys/syscall.h>

#include "heartbeat.h"

static PyObject *hold(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    pyroctx_bus_hold_heartbeat();
    Py_RETURN_NONE;
}

static PyObject *release(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    pyroctx_bus_release_heartbeat();
    Py_RETURN_NONE;
}

/* If another thread forks, the process has several threads anyway, so stopping the heartbeat would
 * not help. */
static bool on_first_thread(void) {
    return syscall(SYS_gettid) == getpid();
}

static PyObject *before_fork(PyObject *module, PyObject *nothing) {
    return on_first_thread() ? hold(module, nothing) : Py_NewRef(Py_None);
}

static bool runs_inside(const PyFrameObject *outer) {
    PyFrameObject *each = (PyFrameObject *)Py_XNewRef(PyEval_GetFrame());
    bool found = false;
    while (each && !found) {
        Py_SETREF(each, PyFrame_GetBack(each));
        found = each == outer;
    }
    Py_XDECREF(each);
    return found;
}

/* Some versions of Python count the threads after running the fork handlers, and other handlers may
 * follow ours. So this pending call reschedules itself until os.fork has returned to its caller. */
static int release_once_returned(void *caller) {
    if (!runs_inside(caller) || Py_AddPendingCall(release_once_returned, caller)) {
        Py_DECREF((PyObject *)caller);
        pyroctx_bus_release_heartbeat();
    }
    return 0;
}

static PyObject *after_fork(PyObject *module, PyObject *nothing) {
    if (!on_first_thread())
        Py_RETURN_NONE;
    PyObject *caller = Py_XNewRef((PyObject *)PyEval_GetFrame());
    if (caller && !Py_AddPendingCall(release_once_returned, caller))
        Py_RETURN_NONE;
    Py_XDECREF(caller);
    return release(module, nothing);
}

PyMethodDef heartbeat_functions[] = {
    {"hold_heartbeat", hold, METH_NOARGS, NULL},
    {"release_heartbeat", release, METH_NOARGS, NULL},
    {"heartbeat_before_fork", before_fork, METH_NOARGS, NULL},
    {"heartbeat_after_fork", after_fork, METH_NOARGS, NULL},
    {0},
};
