#include "generators.h"

#include "inheritance.h"
#include "steps.h"
#include "suspension.h"

/* What a generator has open, from its first region until it finishes. */
typedef struct {
    address_entry entry;
    _Atomic bool claimed; /* another thread may run during a hook, and then skips this record */
    bool on_stack;        /* it may have frames on the stack */
    bool clocks_stopped;  /* its frames are on the stack, but only so that they can be closed */
    bool probed, reports_itself;
    uint32_t number;
    uint32_t watched; /* the last result of steps_watch for this generator */
    suspended saved;
} generator;

/* How many runners outward a mark searches for a generator whose resume was missed. */
enum { MOST_RUNNERS = 32 };

address_table generator_table;
static _Atomic uint32_t last_number;

static generator *claim(const void *owner) {
    if (!generators_exist())
        return NULL;
    address_lock(&generator_table, owner);
    address_entry *entry = address_find(&generator_table, owner);
    generator *found = RECORD_OF(entry, generator, entry);
    if (found && ACQUIRE(found->claimed))
        found = NULL;
    if (found)
        POKE(found->claimed, true);
    address_unlock(&generator_table, owner);
    return found;
}

static void release(generator *self) {
    PUBLISH(self->claimed, false);
}

/* Returns a new record that is already claimed, or null. */
static generator *create(const void *owner) {
    generator *made = address_lookup(&generator_table, owner) ? NULL : calloc(1, sizeof *made);
    if (made) {
        POKE(made->claimed, true);
        made->number = last_number++ % UINT32_MAX + 1;
        address_add(&generator_table, &made->entry, owner);
    }
    return made;
}

static void suspend(generator *self, pyroctx_thread *thread, stack *stack, bool idle) {
    if (self->on_stack)
        pyroctx_bus_suspend(thread, stack, self->number, idle || self->clocks_stopped, &self->saved,
                            PYROCTX_FROM_PYTHON);
    self->on_stack = self->clocks_stopped = false;
}

static void resume(generator *self, pyroctx_thread *thread, stack *stack, bool may_move) {
    if (!self->saved.count)
        return;
    self->on_stack = true;
    self->clocks_stopped =
        !pyroctx_bus_resume(thread, stack, &self->saved, may_move, PYROCTX_FROM_PYTHON);
}

static bool is_running(const void *wanted, const runner *running) {
    while (running && running != wanted)
        running = outer_runner(running);
    return running;
}

/* Nothing reports the awaits of a coroutine outside a task. So such a coroutine is suspended here,
 * when other code marks. */
static void suspend_waiting(pyroctx_thread *thread, stack *stack, const runner *running) {
    generator *self;
    for (const frame *top; (top = stack->top)->mode & WAITS;) {
        if (is_running(top->runner, running) || !(self = claim(runner_frame(top->runner))))
            return;
        suspend(self, thread, stack, false);
        release(self);
        if (stack->top == top)
            return;
    }
}

void generators_catch_up(pyroctx_thread *thread, stack *stack, const runner *running, bool opens) {
    if (!generators_exist())
        return;
    suspend_waiting(thread, stack, running);
    generator *behind[MOST_RUNNERS];
    int count = 0;
    for (int i = 0; running && i < MOST_RUNNERS; i++, running = outer_runner(running)) {
        PyObject *object = runner_object(running);
        if (!object || (PyCoro_CheckExact(object) && stack->track))
            continue;
        generator *self = claim(generator_frame(object));
        if (self && (self->saved.count || self->clocks_stopped)) {
            /* The generator moves to this path after all. Take its frames off, innermost first, so
             * that the second loop can put them back. */
            if (self->clocks_stopped && opens)
                suspend(self, thread, stack, true);
            behind[count++] = self;
        } else if (self) {
            release(self);
            break;
        }
    }
    while (count--) {
        resume(behind[count], thread, stack, opens);
        release(behind[count]);
    }
}

static void hold(generator *self, frame *open) {
    open->holder = self->number;
    self->on_stack = true;
}

/* Returns the claimed record of the innermost generator that could yield, or null. */
static generator *innermost_generator(const runner *running) {
    for (; running && steps_are_followed(); running = outer_runner(running)) {
        PyObject *object = runner_object(running);
        if (!object || PyCoro_CheckExact(object))
            continue;
        generator *self = claim(generator_frame(object));
        if (!self && generator_yields_in_place(object))
            continue;
        if (!self && !(self = create(generator_frame(object))))
            return NULL;
        if (!self->reports_itself)
            self->watched = steps_watch(object, self->watched);
        return self;
    }
    return NULL;
}

void generators_hold_top(stack *stack, const runner *running) {
    generator *self;
    if (!(stack->top->mode & WAITS))
        self = innermost_generator(running);
    else if (!(self = claim(runner_frame(running))) && steps_are_followed())
        self = create(runner_frame(running));
    if (self) {
        hold(self, stack->top);
        release(self);
    }
}

static void destroy(generator *self, pyroctx_thread *thread, unsigned flags) {
    address_remove(&generator_table, &self->entry);
    pyroctx_bus_discard(thread, &self->saved, flags);
    free(self);
}

void generator_begins(pyroctx_thread *thread, stack *stack, const void *owner) {
    generator *self = claim(owner);
    if (!self)
        return;
    /* Unless this is one more mark on the same frame, the record is left from an earlier generator
     * at this address. */
    if (stack->top->owner == owner && stack->top->holder == self->number)
        release(self);
    else
        destroy(self, thread, PYROCTX_FROM_PYTHON);
}

void generator_holds_top(stack *stack, const void *owner) {
    generator *self = claim(owner);
    if (self || (self = create(owner))) {
        self->reports_itself = true;
        hold(self, stack->top);
        release(self);
    }
}

/* The state for one report from outside a mark. It saves any exception that is being raised. */
typedef struct {
    pyroctx_thread *thread;
    PyThreadState *state;
    stack *stack;
    PyObject *type, *value, *traceback;
} report;

static report report_begin(void) {
    report made = {.state = PyThreadState_Get()};
    PyErr_Fetch(&made.type, &made.value, &made.traceback);
    made.thread = python_thread(made.state);
    made.stack = running_stack(made.thread, made.state);
    return made;
}

static void report_end(report *now) {
    inheritance_note(now->thread, now->stack);
    PyErr_Restore(now->type, now->value, now->traceback);
}

void generator_suspend(const void *owner, bool awaits, bool by_probe) {
    generator *self = claim(owner);
    if (!self)
        return;
    self->probed |= by_probe;
    if (self->on_stack) {
        report now = report_begin();
        /* A task has its own stack, so its regions stay on that stack during an await. */
        if (!awaits || !now.stack->track)
            suspend(self, now.thread, now.stack, !awaits);
        report_end(&now);
    }
    release(self);
}

/* A dropped generator is closed under whatever code happens to be running. Its regions keep the
 * path where it did its work, unless its cleanup opens a region. */
static bool is_closing(const report *now) {
    const runner *running = innermost_runner(now->state);
    PyObject *object = running ? runner_object(running) : NULL;
    return now->stack->closing || (object && generator_is_closing(object));
}

void generator_resume(const void *owner, bool by_probe) {
    generator *self = claim(owner);
    if (!self)
        return;
    if (self->saved.count && (by_probe || !self->probed)) {
        report now = report_begin();
        suspend_waiting(now.thread, now.stack, innermost_runner(now.state));
        resume(self, now.thread, now.stack, !is_closing(&now));
        report_end(&now);
    }
    release(self);
}

/* Regions that a generator opened for its caller, for example into an ExitStack, stay open after it
 * finishes. They pass to the enclosing generator, if any. */
static void hand_on(generator *self, const report *now) {
    const runner *running = innermost_runner(now->state);
    if (running && runner_frame(running) == self->entry.address)
        running = outer_runner(running);
    for (frame *open = now->stack->top; open > now->stack->frames; open--) {
        if (open->holder != self->number) {
            if (open->holder)
                break;
            continue;
        }
        open->holder = 0;
        open->mode &= (uint16_t)~WAITS;
        generator *outer = innermost_generator(running);
        if (outer) {
            hold(outer, open);
            release(outer);
        }
    }
}

void generator_finish(const void *owner, unsigned flags) {
    generator *self = claim(owner);
    if (!self)
        return;
    report now = report_begin();
    bool closing = is_closing(&now);
    if (self->probed && !closing)
        resume(self, now.thread, now.stack, true);
    if (self->on_stack) {
        if (self->reports_itself)
            pyroctx_bus_close_call(now.thread, now.stack, owner, flags);
        if (closing || self->clocks_stopped)
            suspend(self, now.thread, now.stack, true);
        else
            hand_on(self, &now);
    }
    destroy(self, now.thread, flags);
    report_end(&now);
}
