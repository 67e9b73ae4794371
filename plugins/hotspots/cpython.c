#define Py_BUILD_CORE_MODULE
#include <Python.h>

#include "cpython.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/uio.h>
#include <unistd.h>

#define SINCE(minor) (PY_MINOR_VERSION >= (minor))

#if !SINCE(16)

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include <internal/pycore_frame.h>
#if SINCE(14)
#include <internal/pycore_interpframe.h>
#endif
#pragma GCC diagnostic pop

/* ---- Version differences. Each function takes a copy, or an object of the calling thread ---- */

typedef _PyInterpreterFrame frame;

static uintptr_t code_of(const frame *running) {
#if SINCE(14)
    return running->f_executable.bits & ~(uintptr_t)3;
#elif SINCE(13)
    return (uintptr_t)running->f_executable;
#else
    return (uintptr_t)running->f_code;
#endif
}

static uintptr_t instruction_of(const frame *running) {
#if SINCE(13)
    return (uintptr_t)running->instr_ptr;
#else
    return (uintptr_t)running->prev_instr;
#endif
}

/* The address of the pointer to the innermost frame. */
static uintptr_t frame_pointer_of(const PyThreadState *state, uintptr_t address) {
#if SINCE(13)
    (void)state;
    return address + offsetof(PyThreadState, current_frame);
#else
    (void)address;
    return (uintptr_t)state->cframe + offsetof(_PyCFrame, current_frame);
#endif
}

/* False for the interpreter's internal frames, such as its entry frames. */
static bool runs_code(const frame *running) {
    return (unsigned char)running->owner <= FRAME_OWNED_BY_FRAME_OBJECT;
}

static bool is_alive(const PyObject *object) {
#ifdef Py_GIL_DISABLED
    return object->ob_ref_local || object->ob_ref_shared >> _Py_REF_SHARED_SHIFT > 0;
#else
    /* In a freed object, the allocator overwrites the reference count with a pointer or null. */
    uint64_t count;
    memcpy(&count, object, sizeof count);
    return count && !(uint16_t)(count >> 32);
#endif
}

/* ---- Finding Python. The library is not linked against it, as a C program may have none ---- */

static struct {
    bool found;
    const PyTypeObject *code, *text, *bytes, *generator, *coroutine, *async_generator;
    PyInterpreterState *(*interpreter)(void);
    PyThreadState *(*newest_thread)(PyInterpreterState *);
    PyThreadState *(*own_state)(void);
    int (*holds_gil)(void), (*is_initialized)(void), (*call_later)(int (*)(void *), void *);
} python;

/* In a forked child, 3.11 keeps the id that the thread had in the parent. */
static pthread_t forked_thread;

static void *symbol(const char *name, bool *all_found) {
    void *address = dlsym(RTLD_DEFAULT, name);
    *all_found &= address != NULL;
    return address;
}

const char *cpython_find(void) {
    if (python.found || !dlsym(RTLD_DEFAULT, "Py_IsInitialized"))
        return NULL;
    bool found = true;
    const unsigned long *version = symbol("Py_Version", &found);
    python.code = symbol("PyCode_Type", &found);
    python.text = symbol("PyUnicode_Type", &found);
    python.bytes = symbol("PyBytes_Type", &found);
    python.generator = symbol("PyGen_Type", &found);
    python.coroutine = symbol("PyCoro_Type", &found);
    python.async_generator = symbol("PyAsyncGen_Type", &found);
    python.interpreter = symbol("PyInterpreterState_Main", &found);
    python.newest_thread = symbol("PyInterpreterState_ThreadHead", &found);
    python.own_state = symbol("PyGILState_GetThisThreadState", &found);
    python.holds_gil = symbol("PyGILState_Check", &found);
    python.is_initialized = symbol("Py_IsInitialized", &found);
    python.call_later = symbol("Py_AddPendingCall", &found);
    python.found = found && *version >> 16 == PY_VERSION_HEX >> 16 &&
                   python.code->tp_basicsize == offsetof(PyCodeObject, co_code_adaptive);
    return python.found ? NULL : "it was built for Python " PY_VERSION ", and this is another";
}

const void *cpython_address(void) {
    return python.found ? (const void *)python.is_initialized : NULL;
}

/* ---- On the program's own threads ---- */

static PyThreadState *own_state(void) {
    return python.found && python.is_initialized() ? python.own_state() : NULL;
}

/* Whether contextlib is running this generator. If so, its yield is the body of a `with`. */
static bool is_context_manager(const frame *running) {
    do
        running = running->previous;
    while (running && !runs_code(running));
    PyObject *name = running ? ((PyCodeObject *)code_of(running))->co_name : NULL;
    if (!name || !((PyASCIIObject *)name)->state.ascii || !((PyASCIIObject *)name)->state.compact)
        return false;
    const char *text = (const char *)((PyASCIIObject *)name + 1);
    return !strcmp(text, "__enter__") || !strcmp(text, "__aenter__");
}

/* ASan is off: for other coroutine types, such as Cython's, this reads a word before the object. */
__attribute__((no_sanitize("address"))) uintptr_t cpython_carrier(bool in_task,
                                                                  bool *is_generator) {
    const PyThreadState *state = own_state();
    const frame *outermost = NULL;
    if (!state)
        return 0;
    /* Python links the exception states of the running generators and coroutines in a list. */
    for (const _PyErr_StackItem *link = state->exc_info; link && link->previous_item;
         link = link->previous_item) {
        const char *object = (const char *)link - offsetof(PyGenObject, gi_exc_state);
        const PyTypeObject *type = ((const PyObject *)object)->ob_type;
        const frame *running = (const frame *)(object + offsetof(PyGenObject, gi_iframe));
        if (type == python.coroutine) {
            outermost = running;
        } else if ((type == python.generator || type == python.async_generator) &&
                   !is_context_manager(running)) {
            *is_generator = true;
            return (uintptr_t)running;
        }
    }
    if (outermost || !in_task)
        return (uintptr_t)outermost;
    const frame *running = *(frame **)frame_pointer_of(state, (uintptr_t)state);
    for (; running; running = running->previous)
        outermost = runs_code(running) ? running : outermost;
    return (uintptr_t)outermost;
}

#if SINCE(12)
static int depth_left_at_fork;
static uint64_t forked_at;

/* A pending call. Some versions run the hooks of os.register_at_fork before they count threads. If
 * this runs inside such a hook, it is too early, and queues itself again. */
static int when_fork_returns(void *then) {
    bool in_hook = python.own_state()->py_recursion_remaining < depth_left_at_fork &&
                   read_clock(CLOCK_MONOTONIC) - forked_at < SECOND;
    if (!in_hook || python.call_later(when_fork_returns, then))
        ((void (*)(void))then)();
    return 0;
}

bool cpython_after_fork_check(void (*then)(void)) {
    /* If a thread other than the main one forks, the program has threads, so the warning is
     * right. */
    const PyThreadState *state = own_thread_id() == (uint32_t)getpid() ? own_state() : NULL;
    if (!state || !python.holds_gil())
        return false;
    depth_left_at_fork = state->py_recursion_remaining;
    forked_at = read_clock(CLOCK_MONOTONIC);
    return python.call_later(when_fork_returns, (void *)then) == 0;
}
#else
bool cpython_after_fork_check(void (*then)(void)) {
    (void)then;
    return false;
}
#endif

void cpython_forked(void) {
    forked_thread = pthread_self();
}

/* ---- Reading what another thread may be changing ---- */

enum {
    WINDOW = 16 << 10, /* the usual size of a chunk of Python's frame stack */
    PAGE = 4096,
    KNOWN_INSTRUCTIONS = 1 << 12,
    KNOWN_CODES = 256,
    MOST_THREADS = 1 << 16,
    LONGEST_LINE_TABLE = 1 << 20,
};

typedef struct {
    uintptr_t address;
    size_t size;
    char bytes[WINDOW];
} window;

/* A cached location. A new code object can reuse a freed one's address, so an entry is checked
 * again from time to time. The longer it has been valid, the less often it is checked. */
typedef struct {
    uintptr_t code, instruction;
    location found;
    uint64_t since, checked;
} known_instruction;

typedef struct {
    uintptr_t address, bytecode, size;
} known_code;

struct cpython_reader {
    store *store;
    uint32_t left_out;
    uintptr_t newest_thread; /* reset when a thread state is freed: its address may be reused */
    window windows[2];       /* copies of the top of the frame stack, and of the last other page */
    known_instruction known[KNOWN_INSTRUCTIONS];
    known_code codes[KNOWN_CODES];
};

static _Atomic pid_t process_id;

static struct iovec part(uintptr_t address, size_t size) {
    return (struct iovec){(void *)address, size};
}

static bool peek(uintptr_t address, void *into, size_t size) {
    struct iovec from = part(address, size), to = {into, size};
    return process_vm_readv(process_id, &to, 1, &from, 1, 0) == (ssize_t)size;
}

cpython_reader *cpython_open(store *store, int *error) {
    char copy;
    if (!python.found)
        return NULL;
    process_id = getpid();
    if (!peek((uintptr_t)&python, &copy, 1)) {
        *error = errno;
        return NULL;
    }
    cpython_reader *self = calloc(1, sizeof *self);
    if (self) {
        self->store = store;
        self->left_out = store_function(store, "(callers left out)", "");
    }
    return self;
}

void cpython_close(cpython_reader *self) {
    free(self);
}

/* The main interpreter is a static variable, so this is safe even as Python finalizes. */
static uintptr_t newest_thread(void) {
    PyInterpreterState *interpreter = python.interpreter();
    return interpreter ? (uintptr_t)python.newest_thread(interpreter) : 0;
}

bool cpython_has_new_thread(cpython_reader *self) {
    uintptr_t before = self->newest_thread;
    return (self->newest_thread = newest_thread()) != before;
}

void cpython_each_thread(void (*visit)(void *context, uint32_t thread_id, cpython_thread found),
                         void *context) {
    uintptr_t address = newest_thread();
    PyThreadState state;
    for (int i = 0; i < MOST_THREADS && address && peek(address, &state, sizeof state); i++) {
        if (state.interp != python.interpreter())
            break;
        bool forked = forked_thread && state.thread_id == (unsigned long)forked_thread;
        visit(context, (uint32_t)(forked ? (unsigned long)getpid() : state.native_thread_id),
              (cpython_thread){.state = address, .id = state.id});
        address = (uintptr_t)state.next;
    }
}

static char *append_utf8(char *to, uint32_t character) {
    if (character >= 0xDC80 && character <= 0xDCFF) { /* an escaped non-UTF-8 byte of a file name */
        *to++ = (char)character;
        return to;
    }
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *to++ = (char)(more ? 0xFF80u >> more | character >> 6 * more : character);
    while (more--)
        *to++ = (char)(0x80 | (character >> 6 * more & 0x3F));
    return to;
}

/* Copies a str as UTF-8, and truncates it if it is long. */
static bool read_text(const PyObject *object, char into[LONGEST_TEXT + 1]) {
    PyUnicodeObject head;
    const PyASCIIObject *base = (const PyASCIIObject *)&head;
    uintptr_t address = (uintptr_t)object;
    if (!peek(address, &head, sizeof *base))
        return false;
    size_t width = base->state.kind, length = (size_t)base->length;
    if (width != 1 && width != 2 && width != 4)
        return false;
    if (!base->state.compact) { /* a subclass of str */
        if (!peek(address, &head, sizeof head))
            return false;
        address = (uintptr_t)head.data.any;
    } else if (base->ob_base.ob_type == python.text) {
        address += base->state.ascii ? sizeof *base : sizeof(PyCompactUnicodeObject);
    } else {
        return false;
    }
    unsigned char raw[LONGEST_TEXT];
    length = length < LONGEST_TEXT / 4 ? length : LONGEST_TEXT / 4;
    if (length && !peek(address, raw, length * width))
        return false;
    for (size_t i = 0; i < length; i++) {
        uint32_t character = 0;
        memcpy(&character, raw + i * width, width);
        into = append_utf8(into, character);
    }
    *into = '\0';
    return true;
}

/* Decodes a line table, whose format is in CPython's InternalDocs/code_objects.md. An instruction
 * with no line of its own gets the previous line. */
static uint32_t line_in(const unsigned char *table, size_t size, uint32_t line, intptr_t index) {
    enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG = 14 };
    for (size_t at = 0; at < size && index >= 0; at++) {
        if (!(table[at] & 0x80)) /* only the first byte of an entry has this bit */
            continue;
        unsigned form = table[at] >> 3 & 15;
        index -= (table[at] & 7) + 1;
        if (form >= ONE_LINE && form < NO_COLUMNS) {
            line += form - ONE_LINE;
        } else if (form == NO_COLUMNS || form == LONG) {
            uint32_t change = 0;
            for (unsigned shift = 0; ++at < size && shift < 32; shift += 6) {
                change |= (uint32_t)(table[at] & 63) << shift;
                if (!(table[at] & 64))
                    break;
            }
            line += change & 1 ? -(change >> 1) : change >> 1;
        }
    }
    return line;
}

static bool read_line(const PyCodeObject *code, intptr_t index, uint32_t *line) {
    PyVarObject head;
    uintptr_t address = (uintptr_t)code->co_linetable;
    if (!peek(address, &head, sizeof head) || head.ob_base.ob_type != python.bytes)
        return false;
    size_t size = (size_t)head.ob_size;
    *line = 0;
    if (size > LONGEST_LINE_TABLE)
        return true;
    unsigned char *table = malloc(size + 1);
    bool read = table && (!size || peek(address + offsetof(PyBytesObject, ob_sval), table, size));
    if (read)
        *line = line_in(table, size, (uint32_t)code->co_firstlineno, index);
    free(table);
    return read;
}

static bool read_code(uintptr_t address, PyCodeObject *code) {
    const PyObject *object = (const PyObject *)code;
    return peek(address, code, offsetof(PyCodeObject, co_code_adaptive)) &&
           object->ob_type == python.code && is_alive(object);
}

/* A free-threaded build gives each thread a copy of the bytecode. */
static uintptr_t bytecode_of(const frame *running, uintptr_t address, const PyCodeObject *code) {
    uintptr_t start = address + offsetof(PyCodeObject, co_code_adaptive);
#if defined(Py_GIL_DISABLED) && SINCE(14)
    uintptr_t copies = (uintptr_t)code->co_tlbc + offsetof(_PyCodeArray, entries);
    if (running->tlbc_index > 0)
        peek(copies + (size_t)running->tlbc_index * sizeof start, &start, sizeof start);
#else
    (void)running, (void)code;
#endif
    return start;
}

/* A frame that is still being set up, or is one of the interpreter's own, gets function 0. */
static bool read_location(cpython_reader *self, const frame *running, uintptr_t address,
                          location *found) {
    PyCodeObject code, again;
    if (!read_code(address, &code))
        return false;
    uintptr_t bytecode = bytecode_of(running, address, &code);
    intptr_t index = (intptr_t)(instruction_of(running) - bytecode) / 2;
    if (index < -1 || index >= code.ob_base.ob_size)
        return false;
    self->codes[hash_of(bytecode) % KNOWN_CODES] =
        (known_code){address, bytecode, 2 * (uintptr_t)code.ob_base.ob_size};
    *found = (location){0, 0};
    if (index < code._co_firsttraceable && running->owner != FRAME_OWNED_BY_GENERATOR)
        return true;
    char name[LONGEST_TEXT + 1], file[LONGEST_TEXT + 1], name_again[LONGEST_TEXT + 1];
    /* The code object may be freed while we read, so it must point to the same strings afterwards.
     * A new one can reuse all of its addresses, so its first line and name are compared too. */
    if (!read_text(code.co_qualname, name) || !read_text(code.co_filename, file) ||
        !read_line(&code, index, &found->line) || !read_code(address, &again) ||
        again.co_qualname != code.co_qualname || again.co_filename != code.co_filename ||
        again.co_linetable != code.co_linetable || again.co_firstlineno != code.co_firstlineno ||
        !read_text(code.co_qualname, name_again) || strcmp(name, name_again) != 0)
        return false;
    found->function = store_function(self->store, name, file);
    return true;
}

/* Finds the code object that contains an instruction. From 3.14, a frame that has just returned no
 * longer points to its code. Retrying those samples would move the time of short functions to their
 * callers. */
static uintptr_t code_around(const cpython_reader *self, uintptr_t instruction) {
    for (const known_code *each = self->codes; each < self->codes + KNOWN_CODES; each++)
        if (instruction - each->bytecode < each->size)
            return each->address;
    return 0;
}

static bool locate(cpython_reader *self, const frame *running, uint64_t now, location *found) {
    uintptr_t instruction = instruction_of(running);
    uintptr_t code = code_of(running) ? code_of(running) : code_around(self, instruction);
    known_instruction *known = &self->known[hash_of(instruction) % KNOWN_INSTRUCTIONS];
    bool same = code && known->code == code && known->instruction == instruction;
    if (same && now - known->checked <= (known->checked - known->since) / 16) {
        *found = known->found;
        return true;
    }
    if (!read_location(self, running, code, found))
        return false;
    same = same && !memcmp(&known->found, found, sizeof *found);
    *known = (known_instruction){code, instruction, *found, same ? known->since : now, now};
    return true;
}

/* A frame's callers lie just below it in memory, so one read of its page usually gets many. */
static bool read_frame(cpython_reader *self, uintptr_t address, frame *into) {
    const size_t size = offsetof(frame, localsplus);
    window *in = self->windows;
    while (address < in->address || address - in->address + size > in->size) {
        if (in == self->windows) {
            in++;
            continue;
        }
        size_t below = address % PAGE;
        in->address = address - below;
        in->size = peek(in->address, in->bytes, below + size) ? below + size : 0;
        if (!in->size)
            return false;
    }
    memcpy(into, in->bytes + (address - in->address), size);
    return true;
}

/* Reads the thread state and the top of the frame stack in one system call, at their previous
 * addresses. Saves their current addresses, and returns false if the pointer to the innermost frame
 * has moved. */
static bool snapshot(cpython_reader *self, cpython_thread *thread, const void *word,
                     uint64_t *word_then, uintptr_t *innermost) {
    PyThreadState state;
    window *top = self->windows;
    uintptr_t pointer = thread->frame_pointer ? thread->frame_pointer : thread->state;
    struct iovec from[] = {part(thread->state, sizeof state),
                           part((uintptr_t)word, sizeof *word_then), part(pointer, sizeof pointer),
                           part(thread->window, thread->window_size)};
    struct iovec to[] = {{&state, sizeof state},
                         {word_then, sizeof *word_then},
                         {innermost, sizeof *innermost},
                         {top->bytes, thread->window_size}};
    ssize_t size = process_vm_readv(process_id, to, COUNT(to), from, COUNT(from), 0);
    if (size < (ssize_t)sizeof state || state.id != thread->id) {
        *thread = (cpython_thread){0};
        self->newest_thread = 0;
        return false;
    }
    size -= (ssize_t)(sizeof state + sizeof *word_then + sizeof pointer);
    top->address = thread->window;
    top->size = size < 0 ? 0 : (size_t)size;
    self->windows[1].size = 0;

    uintptr_t chunk = (uintptr_t)state.datastack_chunk;
    uintptr_t end = (uintptr_t)state.datastack_top + 1024, limit = (uintptr_t)state.datastack_limit;
    size_t used = (end < limit ? end : limit) - chunk;
    thread->frame_pointer = frame_pointer_of(&state, thread->state);
    thread->window = chunk;
    thread->window_size = used < WINDOW ? used : WINDOW;
    return size >= 0 && thread->frame_pointer == pointer;
}

static bool walk(cpython_reader *self, uintptr_t address, uint64_t now, cpython_stack *into) {
    uintptr_t outermost = 0;
    location found;
    frame running;
    for (int seen = 0; address; address = (uintptr_t)running.previous, seen++) {
        if (into->count == MOST_FRAMES) {
            into->frames[into->count++] = (location){self->left_out, 0};
            return true;
        }
        if (seen > 4 * MOST_FRAMES || address % sizeof address ||
            !read_frame(self, address, &running) || (unsigned char)running.owner > 4)
            return false;
        if (!runs_code(&running))
            continue;
        if (!locate(self, &running, now, &found))
            return false;
        if (!found.function)
            continue;
        into->frames[into->count++] = found;
        if (running.owner == FRAME_OWNED_BY_GENERATOR)
            into->carriers[into->carrier_count++] = address;
        outermost = address;
    }
    into->carriers[into->carrier_count] = outermost;
    into->carrier_count += outermost != 0;
    return true;
}

bool cpython_read(cpython_reader *self, cpython_thread *thread, uint64_t now, const void *word,
                  uint64_t *word_then, cpython_stack *into) {
    enum { TRIES = 4 };
    for (int i = 0; i < TRIES; i++) {
        uintptr_t innermost = 0;
        into->count = into->carrier_count = 0;
        if (!thread->state)
            return true;
        /* Before 3.13, the pointer to the innermost frame moves with each call from C, so
         * snapshot() may never succeed. A retry then reads the pointer separately. */
        if ((snapshot(self, thread, word, word_then, &innermost) ||
             (i && peek(thread->frame_pointer, &innermost, sizeof innermost))) &&
            walk(self, innermost, now, into))
            return true;
    }
    into->count = into->carrier_count = 0;
    return false;
}

#else

const char *cpython_find(void) {
    return dlsym(RTLD_DEFAULT, "Py_IsInitialized") ? "it does not know Python " PY_VERSION : NULL;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define NOTHING(declaration, ...) \
    declaration {                 \
        return __VA_ARGS__;       \
    }
NOTHING(const void *cpython_address(void), NULL)
NOTHING(uintptr_t cpython_carrier(bool in_task, bool *is_generator), 0)
NOTHING(bool cpython_after_fork_check(void (*then)(void)), false)
NOTHING(void cpython_forked(void))
NOTHING(cpython_reader *cpython_open(store *store, int *error), NULL)
NOTHING(void cpython_close(cpython_reader *self))
NOTHING(bool cpython_has_new_thread(cpython_reader *self), false)
NOTHING(void cpython_each_thread(void (*visit)(void *, uint32_t, cpython_thread), void *context))
NOTHING(bool cpython_read(cpython_reader *self, cpython_thread *thread, uint64_t now,
                          const void *word, uint64_t *word_then, cpython_stack *into),
        false)

#endif
