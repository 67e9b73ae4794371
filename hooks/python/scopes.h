/* region, kernel and the other things that `with` takes. One of them may be open many times at
 * once, on many threads: the state of an entry is on the stack, not in the object. */
#ifndef PYROCTX_SCOPES_H
#define PYROCTX_SCOPES_H

#include "extension.h"

#include "floating.h"

enum { DEVICE_OR_SPACE, SRC_NAME, SRC_SPACE, EXTRA_NAMES };

typedef struct {
    PyObject_HEAD PyObject *name; /* null if it only adopts `path` */
    uint16_t kind, mode;
    bool detailed;
    _Atomic uint64_t last_key; /* not 0 once it was entered in a generator */
    uint32_t device, path;
    uint64_t nbytes;
    PyObject *extra[EXTRA_NAMES];
} scope;

static inline uint64_t key_of(const void *object, const void *running) {
    return REGION_KEY | mix(mix((uintptr_t)object) ^ (uintptr_t)running);
}

bool scope_check(PyObject *object);
/* `key` is 0, or the key of a span that may be suspended. Sets an exception on failure. */
bool scope_open(scope *self, pyroctx_thread *thread, stack *stack, uint64_t key);

/* methods.c: gives a type a method that ignores its arguments. */
int light_method(PyTypeObject *type, const char *name, PyObject *(*function)(scope *self));

/* generators.c */
extern PyTypeObject generator_run_type;

#endif
