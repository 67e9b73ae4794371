/* Marks from code that never calls pyroctx_initialize. In a Python process that has not imported
 * pyroctx, we import it. Anywhere else, we warn at exit that no tool received the marks. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "standalone.h"
#include "threads.h"

_Atomic bool was_initialized;
static _Atomic bool import_is_due, is_importing, has_events;
static __thread bool imports_here;

#define PYTHON(result, name, parameters) result(*name) parameters = dlsym(RTLD_DEFAULT, #name)

bool helper_replaced_by_import(void) {
    PYTHON(int, Py_IsInitialized, (void));
    PYTHON(void *, PyGILState_GetThisThreadState, (void));
    /* A thread that Python does not know could deadlock, if the GIL's owner is waiting for it. */
    if (!Py_IsInitialized || !Py_IsInitialized() || !PyGILState_GetThisThreadState())
        return false;
    PYTHON(int, PyGILState_Ensure, (void));
    PYTHON(void, PyGILState_Release, (int));
    PYTHON(void *, PyImport_ImportModule, (const char *));
    PYTHON(void, PyErr_Print, (void));
    PYTHON(void, PyErr_Clear, (void));
    int state = PyGILState_Ensure();
    if (!PyImport_ImportModule("pyroctx") && pyroctx_bus_hosted) { /* the choice of tools was bad */
        PyErr_Print();
        exit(2);
    }
    PyErr_Clear();
    PyGILState_Release(state);
    return pyroctx_bus_hosted;
}

static bool nobody_has_asked(void) {
    return !pyroctx_bus_hosted && !PEEK(was_initialized);
}

/* Waits five seconds at most, since a tool that is starting might be waiting for this thread. */
static void wait_for_import(void) {
    PYTHON(int, PyGILState_Ensure, (void));
    PYTHON(void, PyGILState_Release, (int));
    PYTHON(void *, PyEval_SaveThread, (void));
    PYTHON(void, PyEval_RestoreThread, (void *));
    int state = PyGILState_Ensure();
    void *thread = PyEval_SaveThread();
    for (int naps = 0; naps < 5000 && is_importing; naps++)
        usleep(1000);
    PyEval_RestoreThread(thread);
    PyGILState_Release(state);
}

static int import_if_due(void *unused) {
    (void)unused;
    PYTHON(void *, PyGILState_GetThisThreadState, (void));
    if (!import_is_due || imports_here || !PyGILState_GetThisThreadState())
        return 0;
    if (atomic_exchange(&is_importing, true)) {
        wait_for_import();
        return 0;
    }
    imports_here = true;
    if (nobody_has_asked())
        helper_replaced_by_import();
    import_is_due = false;
    is_importing = false;
    return 0;
}

/* If an extension has loaded this library, schedules the import of pyroctx. Importing now, under
 * the dynamic loader's lock, could deadlock. The main thread imports at its next instruction,
 * unless another Python thread marks first. */
__attribute__((constructor)) static void loaded(void) {
    PYTHON(int, Py_IsInitialized, (void));
    PYTHON(int, Py_AddPendingCall, (int (*)(void *), void *));
    if (Py_IsInitialized && Py_AddPendingCall && Py_IsInitialized() && tools_wanted()) {
        import_is_due = true;
        Py_AddPendingCall(import_if_due, NULL);
    }
}

void standalone_first_event(void) {
    if (PEEK(import_is_due))
        import_if_due(NULL);
    POKE(has_events, true);
}

__attribute__((destructor)) static void unloaded(void) {
    if (PEEK(has_events) && nobody_has_asked() && tools_wanted())
        pyroctx_warn("PYROCTX_TOOLS_LIBS is set, but no tool heard this program's marks: it has "
                     "neither called pyroctx_initialize() nor imported pyroctx.");
}
