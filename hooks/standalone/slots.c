/* Connecting the binaries that were built with pyroctx_marks.h to the bus. That header says how
 * they are found. */
#include "standalone.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "pyroctx_marks.h"

/* ---- The marks. Each one restores errno, since tools make system calls ---- */

#define KEEPING_ERRNO(statement) \
    int error = errno;           \
    statement;                   \
    errno = error

static _Atomic bool started_while_loading;

/* Registers the exit handler again. A handler that was registered before main runs only after the
 * tools' C++ destructors, but one registered later runs before them. */
NOINLINE void finish_earlier(void) {
    if (atomic_exchange(&started_while_loading, false))
        atexit(pyroctx_finalize);
}

INLINE void note_mark(void) {
    if (UNLIKELY(PEEK(started_while_loading)))
        finish_earlier();
}

static int push(const char *name) {
    KEEPING_ERRNO(note_mark(); int level = pyroctx_push(name));
    return level;
}

static int pop(void) {
    KEEPING_ERRNO(int level = pyroctx_pop());
    return level;
}

static uint64_t start(const char *name) {
    KEEPING_ERRNO(note_mark(); uint64_t range_id = pyroctx_start(name));
    return range_id;
}

/* An id of 0 comes from a range that started before pyroctx was loaded. */
static void stop(uint64_t range_id) {
    KEEPING_ERRNO(if (range_id) pyroctx_stop(range_id));
}

static void mark(const char *name) {
    KEEPING_ERRNO(note_mark(); pyroctx_mark(name));
}

static void count(const char *name, double amount) {
    KEEPING_ERRNO(pyroctx_count(name, amount));
}

static void declare_metadata(const char *key, const char *value) {
    KEEPING_ERRNO(pyroctx_declare_metadata(key, value));
}

static void pause_tools(void) {
    KEEPING_ERRNO(pyroctx_pause());
}

static void resume_tools(void) {
    KEEPING_ERRNO(pyroctx_resume());
}

/* A binary that ran before pyroctx was loaded may be inside pushes that the bus never saw. Those
 * are its outermost pushes, and their pops must close nothing. */
static __thread unsigned seen_pushes;

static int push_counted(const char *name) {
    KEEPING_ERRNO(seen_pushes++; note_mark(); int level = pyroctx_push(name));
    return level;
}

static int pop_if_seen(void) {
    KEEPING_ERRNO(int level = seen_pushes ? (seen_pushes--, pyroctx_pop()) : -1);
    return level;
}

#define FUNCTIONS(push, pop)                                                                   \
    {sizeof(pyroctx_functions_), push,        pop,          start,          stop, mark, count, \
     declare_metadata,           pause_tools, resume_tools, pyroctx_enabled}

static const pyroctx_functions_ for_later_binaries = FUNCTIONS(push, pop),
                                for_earlier_binaries = FUNCTIONS(push_counted, pop_if_seen);

/* ---- A binary that loads after the bus, or loads the bus itself ---- */

/* Python starts the tools when it imports pyroctx. */
static bool python_runs(void) {
    int (*is_initialized)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    return is_initialized && is_initialized();
}

PYROCTX_API void pyroctx_fill_slot_(pyroctx_slot_ *slot) {
    __atomic_store_n(&slot->functions, &for_later_binaries, __ATOMIC_RELEASE);
    /* Under `pyroctx run`, start the tools now. At the first mark, other threads may be running, or
     * the program may be in a timed loop. */
    if (secure_getenv("_PYROCTX_LIBRARY") && !PEEK(was_initialized) && !python_runs()) {
        pyroctx_initialize();
        started_while_loading = true;
    }
}

/* ---- Binaries that were loaded before the bus ---- */

static bool has_our_note(const char *notes, size_t size, size_t alignment) {
    size_t mask = alignment == 8 ? 7 : 3;
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        ElfW(Nhdr) note;
        memcpy(&note, notes + at, sizeof note);
        at += sizeof note;
        if (note.n_namesz == sizeof "pyroctx" && at + sizeof "pyroctx" <= size &&
            !memcmp(notes + at, "pyroctx", sizeof "pyroctx"))
            return true;
        at = (((at + note.n_namesz + mask) & ~mask) + note.n_descsz + mask) & ~mask;
    }
    return false;
}

/* Sanitizers are off, since this reads the gaps between the binary's variables, and variables that
 * other threads write. */
__attribute__((no_sanitize("address", "thread"))) static void fill_slots_in(uintptr_t data,
                                                                            size_t size) {
    const uintptr_t step = _Alignof(pyroctx_slot_);
    for (uintptr_t at = (data + step - 1) / step * step; at + sizeof(pyroctx_slot_) <= data + size;
         at += step) {
        pyroctx_slot_ *slot = (pyroctx_slot_ *)at;
        if (slot->tag == PYROCTX_SLOT_TAG_ && slot->self == slot && !slot->functions)
            __atomic_store_n(&slot->functions, &for_earlier_binaries, __ATOMIC_RELEASE);
    }
}

/* A PT_NOTE segment is not loaded by itself, and programs that edit binaries can leave it
 * unmapped. */
static bool is_mapped(const struct dl_phdr_info *binary, const ElfW(Phdr) * part) {
    for (const ElfW(Phdr) *load = binary->dlpi_phdr; load < binary->dlpi_phdr + binary->dlpi_phnum;
         load++)
        if (load->p_type == PT_LOAD && (load->p_flags & PF_R) && load->p_vaddr <= part->p_vaddr &&
            part->p_vaddr + part->p_filesz <= load->p_vaddr + load->p_filesz)
            return true;
    return false;
}

static int visit(struct dl_phdr_info *binary, size_t size, void *nothing) {
    (void)size, (void)nothing;
    const ElfW(Phdr) *first = binary->dlpi_phdr, *end = first + binary->dlpi_phnum;
    bool has_marks = false;
    for (const ElfW(Phdr) *part = first; part < end && !has_marks; part++)
        has_marks = part->p_type == PT_NOTE && is_mapped(binary, part) &&
                    has_our_note((const char *)(binary->dlpi_addr + part->p_vaddr), part->p_filesz,
                                 part->p_align);
    for (const ElfW(Phdr) *part = first; part < end && has_marks; part++)
        if (part->p_type == PT_LOAD && (part->p_flags & PF_W))
            fill_slots_in(binary->dlpi_addr + part->p_vaddr, part->p_filesz);
    return 0;
}

/* Other threads may mark as soon as a slot is filled. So the bus's other constructors have a
 * priority, which makes them run before this one. */
__attribute__((constructor)) static void fill_earlier_slots(void) {
    dl_iterate_phdr(visit, NULL);
}
