/* Scopes: `region`, `kernel` and the other context managers. One scope may be open many times at
 * once, on many threads, because the state of each entry is on the stack and not in the object. */
#ifndef PYROCTX_SCOPES_H
#define PYROCTX_SCOPES_H

#include "entries.h"

#include "floating.h"

enum { DEVICE_OR_SPACE, SRC_NAME, SRC_SPACE, EXTRA_NAMES };

typedef struct {
    PyObject_HEAD PyObject *name;
    uint16_t kind, mode;
    bool detailed;
    _Atomic uint64_t last_key; /* not 0 once it was entered in a generator */
    uint32_t device;
    uint64_t nbytes;
    PyObject *extra[EXTRA_NAMES];
} scope;

static inline uint64_t key_of(const void *object, const void *running) {
    return REGION_KEY | mix(mix((uintptr_t)object) ^ (uintptr_t)running);
}

bool scope_check(PyObject *object);
bool scope_open_detailed(scope *self, caller who, opening *what, bool as_entry);

/* Completes `what` and opens it, through entry_open if `as_entry` and otherwise directly on the
 * bus. Sets an exception on failure. */
INLINE bool scope_open(scope *self, caller who, opening *what, bool as_entry) {
    what->kind = self->kind;
    what->flags = PYROCTX_FROM_PYTHON;
    if (PEEK(pyroctx_bus_listening) && !(what->name = name_for(self->kind, self->name)))
        return false;
    if (UNLIKELY(self->detailed) && what->name)
        return scope_open_detailed(self, who, what, as_entry);
    as_entry ? entry_open(who, what) : pyroctx_bus_open(who.thread, who.stack, what);
    label_drop(what->name);
    return true;
}

/* methods.c: gives a type a method that ignores its arguments. */
int light_method(PyTypeObject *type, const char *name, PyObject *(*function)(scope *self));

#endif
