#include "steps.h"

#include "generators.h"
#include "tasks.h"

_Atomic bool steps_followed;

typedef PyObject *fast_method(PyObject *self, PyObject *const *arguments, Py_ssize_t count);

/* The original CPython functions of one type. */
typedef struct {
    iternextfunc next;
    sendfunc send_slot;
    PyCFunction send, close;
    fast_method *throw;
    destructor finalize;
} originals;

static originals of_generator, of_coroutine, of_async_generator;

static void before_step(PyObject *generator) {
    if (generator_is_suspended(generator))
        generator_resume(generator_frame(generator), false);
}

static void after_step(PyObject *generator, bool awaits) {
    if (generator_is_finished(generator))
        generator_finish(generator_frame(generator), PYROCTX_FROM_PYTHON);
    else if (generator_is_suspended(generator))
        generator_suspend(generator_frame(generator), awaits, false);
}

/* ---- throw, close and finalize. Python forwards these down a chain of `yield from` ---- */

enum { MOST_DELEGATES = 32 };
static PyObject *yield_from_name;

typedef struct {
    PyObject *generators[MOST_DELEGATES];
    int count;
    stack *closing; /* the stack whose flag we have set */
} chain;

static stack *begin_closing(void) {
    PyThreadState *state = PyThreadState_Get();
    stack *stack = running_stack(python_thread(state), state);
    if (stack->closing)
        return NULL;
    stack->closing = true;
    return stack;
}

static void end_closing(stack *stack) {
    if (stack)
        stack->closing = false;
}

/* The first generator is borrowed, since it may be in the middle of being freed. */
static void before_chain(chain *into, PyObject *generator, bool closes) {
    into->closing = closes ? begin_closing() : NULL;
    into->count = 0;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    do {
        into->generators[into->count++] = generator;
        before_step(generator);
        generator = PyObject_GetAttr(generator, yield_from_name);
    } while (generator && PyGen_CheckExact(generator) && into->count < MOST_DELEGATES);
    Py_XDECREF(generator);
    PyErr_Restore(type, value, traceback);
}

static void after_chain(chain *from) {
    while (from->count--) {
        after_step(from->generators[from->count], false);
        if (from->count)
            Py_DECREF(from->generators[from->count]);
    }
    end_closing(from->closing);
}

static bool may_hold_regions(PyObject *generator) {
    return generators_exist() && generator_is_suspended(generator);
}

NOINLINE PyObject *throw_seen(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    chain resumed;
    before_chain(&resumed, self, false);
    PyObject *result = of_generator.throw(self, arguments, count);
    after_chain(&resumed);
    return result;
}

static PyObject *generator_throw(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    return (generator_is_suspended(self) ? throw_seen : of_generator.throw)(self, arguments, count);
}

NOINLINE PyObject *close_seen(PyObject *self, PyObject *nothing) {
    chain resumed;
    before_chain(&resumed, self, true);
    PyObject *result = of_generator.close(self, nothing);
    after_chain(&resumed);
    return result;
}

static PyObject *generator_close(PyObject *self, PyObject *nothing) {
    return (may_hold_regions(self) ? close_seen : of_generator.close)(self, nothing);
}

NOINLINE void finalize_seen(PyObject *self) {
    chain resumed;
    before_chain(&resumed, self, true);
    of_generator.finalize(self);
    after_chain(&resumed);
}

/* A record must never outlive its generator, whose address will be used again. */
static void generator_finalize(PyObject *self) {
    (may_hold_regions(self) ? finalize_seen : of_generator.finalize)(self);
    if (generators_exist())
        generator_finish(generator_frame(self), PYROCTX_FROM_PYTHON);
}

static void coroutine_finalize(PyObject *self) {
    of_coroutine.finalize(self);
    if (generators_exist())
        generator_finish(generator_frame(self), PYROCTX_FROM_PYTHON);
}

static void async_generator_finalize(PyObject *self) {
    Py_ssize_t references = Py_REFCNT(self);
    stack *closing = may_hold_regions(self) ? begin_closing() : NULL;
    of_async_generator.finalize(self);
    /* Finish the record, unless the event loop has taken a reference to close the generator
     * later. */
    if (generators_exist() && Py_REFCNT(self) <= references)
        generator_finish(generator_frame(self), PYROCTX_FROM_PYTHON);
    end_closing(closing);
}

/* ---- The coroutine of a task ---- */

static PySendResult coroutine_send_slot(PyObject *self, PyObject *sent, PyObject **result) {
    PySendResult outcome = of_coroutine.send_slot(self, sent, result);
    if (outcome != PYGEN_NEXT)
        tasks_coroutine_stopped(self);
    return outcome;
}

static PyObject *coroutine_send(PyObject *self, PyObject *sent) {
    PyObject *result = of_coroutine.send(self, sent);
    if (!result)
        tasks_coroutine_stopped(self);
    return result;
}

static PyObject *coroutine_throw(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    PyObject *result = of_coroutine.throw(self, arguments, count);
    if (!result)
        tasks_coroutine_stopped(self);
    return result;
}

/* ---- Replacing CPython's functions ---- */

/* Puts `ours` in a slot, or restores the original. If another library has replaced our function
 * since, it keeps the slot and goes on calling ours. */
static void stand_in(void *slot, void *original, void *ours, bool on) {
    void **place = slot, **saved = original;
    if (place && on && (!*saved || *place == *saved)) {
        *saved = *place;
        __atomic_store_n(place, ours, __ATOMIC_RELEASE);
    } else if (place && !on && *place == ours) {
        __atomic_store_n(place, *saved, __ATOMIC_RELEASE);
    }
}

/* Returns null if the type has no such method, or if its calling convention is not the expected
 * one. */
static PyCFunction *method_slot(PyTypeObject *type, const char *name, int flags) {
    for (PyMethodDef *method = type->tp_methods; method->ml_name; method++)
        if (strcmp(method->ml_name, name) == 0 && method->ml_flags == flags)
            return &method->ml_meth;
    return NULL;
}

#if !HAS_MONITORING

/* ---- Ordinary steps, on 3.11 ---- */

static originals of_async_send, of_async_throw;

/* The generator's first region may open during the step, so the test comes again after it. */
#define STEP(generator, awaits, call) \
    if (generators_exist())           \
        before_step(generator);       \
    __auto_type result = call;        \
    if (generators_exist())           \
    after_step(generator, awaits)

static PyObject *generator_next(PyObject *self) {
    STEP(self, false, of_generator.next(self));
    return result;
}

static PyObject *generator_send(PyObject *self, PyObject *sent) {
    STEP(self, false, of_generator.send(self, sent));
    return result;
}

static PySendResult generator_send_slot(PyObject *self, PyObject *sent, PyObject **item) {
    STEP(self, false, of_generator.send_slot(self, sent, item));
    return result;
}

static const originals *originals_of(PyObject *step) {
    return Py_IS_TYPE(step, &ASYNC_SEND_TYPE) ? &of_async_send : &of_async_throw;
}

/* A step of an async generator returns an object at an await, and raises at a yield. */
#define ASYNC_STEP(call)                                                                   \
    const async_step *step = (const async_step *)self;                                     \
    bool closes = Py_IS_TYPE(self, &ASYNC_THROW_TYPE) && !step->arguments;                 \
    stack *closing = closes && may_hold_regions(step->generator) ? begin_closing() : NULL; \
    STEP(step->generator, result != NULL, originals_of(self)->call);                       \
    end_closing(closing);                                                                  \
    return result

static PyObject *async_next(PyObject *self) {
    ASYNC_STEP(next(self));
}

static PyObject *async_send(PyObject *self, PyObject *sent) {
    ASYNC_STEP(send(self, sent));
}

static PyObject *async_throw(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    ASYNC_STEP(throw(self, arguments, count));
}

static void stand_in_for_next(PyTypeObject *type, originals *saved, iternextfunc ours, bool on) {
    stand_in(&type->tp_iternext, &saved->next, ours, on);
    /* The method __next__ has its own copy of the slot. */
    PyObject *method = PyDict_GetItemString(type->tp_dict, "__next__");
    if (method && Py_IS_TYPE(method, &PyWrapperDescr_Type))
        stand_in(&((PyWrapperDescrObject *)method)->d_wrapped, &saved->next, ours, on);
}

static void follow_async(PyTypeObject *type, originals *saved, bool on) {
    stand_in_for_next(type, saved, async_next, on);
    stand_in(method_slot(type, "send", METH_O), &saved->send, async_send, on);
    stand_in(method_slot(type, "throw", METH_FASTCALL), &saved->throw, async_throw, on);
}

void ordinary_steps_follow(bool on) {
    stand_in_for_next(&PyGen_Type, &of_generator, generator_next, on);
    stand_in(&PyGen_Type.tp_as_async->am_send, &of_generator.send_slot, generator_send_slot, on);
    stand_in(method_slot(&PyGen_Type, "send", METH_O), &of_generator.send, generator_send, on);
    follow_async(&ASYNC_SEND_TYPE, &of_async_send, on);
    follow_async(&ASYNC_THROW_TYPE, &of_async_throw, on);
}

uint32_t steps_watch(PyObject *generator, uint32_t last) {
    (void)generator;
    return last;
}

int ordinary_steps_setup(void) {
    return 0;
}

#endif

void steps_follow(bool on) {
    POKE(steps_followed, on);
    PyTypeObject *type = &PyGen_Type;
    stand_in(method_slot(type, "throw", METH_FASTCALL), &of_generator.throw, generator_throw, on);
    stand_in(method_slot(type, "close", METH_NOARGS), &of_generator.close, generator_close, on);
    type = &PyCoro_Type;
    stand_in(&type->tp_as_async->am_send, &of_coroutine.send_slot, coroutine_send_slot, on);
    stand_in(method_slot(type, "send", METH_O), &of_coroutine.send, coroutine_send, on);
    stand_in(method_slot(type, "throw", METH_FASTCALL), &of_coroutine.throw, coroutine_throw, on);
    ordinary_steps_follow(on);

    /* The finalizers stay in place as long as there are records to free. */
    on |= generators_exist();
    stand_in(&PyGen_Type.tp_finalize, &of_generator.finalize, generator_finalize, on);
    stand_in(&PyCoro_Type.tp_finalize, &of_coroutine.finalize, coroutine_finalize, on);
    stand_in(&PyAsyncGen_Type.tp_finalize, &of_async_generator.finalize, async_generator_finalize,
             on);
}

int steps_setup(void) {
    yield_from_name = PyUnicode_InternFromString("gi_yieldfrom");
    return yield_from_name ? ordinary_steps_setup() : -1;
}
