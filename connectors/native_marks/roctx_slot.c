/* Installs our callback in the slot of each libroctx64, and keeps any other tracer working.
 *
 * The library has a setter for the slot, but no getter. So we copy the library's data, set the
 * slot, and look for the word that changed; the copy has the previous tracer. Later calls of the
 * setter are redirected to us, and we forward every call to that tracer. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "../elf_redirect.h"
#include "roctx.h"

#define REGISTER "roctxRegisterTracerCallback"

typedef struct {
    roctx_copy copy;
    uintptr_t base;
    roctx_callback *const volatile *slot;
    _Atomic bool knows_tracer;
} attachment;

static attachment attached[MAX_COPIES];
static _Atomic int attached_count;

static int called(attachment *it, uint32_t domain, uint32_t operation, roctx_call *call) {
    while (!atomic_load_explicit(&it->knows_tracer, memory_order_acquire))
        sched_yield();
    return roctx_called(&it->copy, domain, operation, call);
}

/* The library passes no context, so each copy needs functions of its own. */
#define FUNCTIONS(number)                                                                 \
    static int callback_##number(uint32_t domain, uint32_t operation, roctx_call *call) { \
        return called(&attached[number], domain, operation, call);                        \
    }                                                                                     \
    static void register_##number(roctx_callback *tracer) {                               \
        attached[number].copy.tracer = tracer;                                            \
    }
FUNCTIONS(0)
FUNCTIONS(1)
FUNCTIONS(2)
FUNCTIONS(3)

static roctx_callback *const CALLBACKS[MAX_COPIES] = {callback_0, callback_1, callback_2,
                                                      callback_3};
static void *const REGISTERS[MAX_COPIES] = {register_0, register_1, register_2, register_3};

/* The slot starts as zero, so it lies in the last writable segment. ASan is off, since this reads
 * the gaps between that library's variables. */
__attribute__((no_sanitize("address"))) static void take_slot(attachment *it,
                                                              const elf_library *library) {
    uintptr_t start = 0, end = 0;
    for (int i = 0; i < library->segment_count; i++) {
        const Elf64_Phdr *segment = &library->segments[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W) {
            start = library->base + segment->p_vaddr;
            end = start + segment->p_memsz;
        }
    }
    start = (start + sizeof(void *) - 1) & -sizeof(void *);
    size_t count = end > start ? (end - start) / sizeof(void *) : 0;
    roctx_callback *const volatile *words = (void *)start, *ours = CALLBACKS[it->copy.number];
    roctx_callback **before = calloc(count + 1, sizeof *before);
    if (!before)
        return;
    for (size_t i = 0; i < count; i++)
        before[i] = words[i];
    ((void (*)(roctx_callback *))elf_function(library, REGISTER))(ours);
    for (size_t i = 0; i < count; i++) {
        if (words[i] == ours) {
            it->slot = &words[i];
            it->copy.tracer = before[i];
        }
    }
    it->knows_tracer = true;
    free(before);
}

static void attach(const elf_library *library) {
    attachment *it = &attached[attached_count];
    it->base = library->base;
    it->copy.number = attached_count;
    it->copy.push = elf_function(library, "roctxRangePushA");
    it->copy.pop = elf_function(library, "roctxRangePop");
    dlopen(library->path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE); /* we keep its addresses */
    take_slot(it, library);
    elf_redirect(library, &(elf_hook){REGISTER, REGISTERS[it->copy.number], NULL}, 1);
    attached_count++;
}

static void note_unheard(const char *path, const char *cause) {
    char text[1024];
    snprintf(text, sizeof text, "calls to %s are not heard: %s", path, cause);
    note_once(&roctx, basename(path), text);
}

/* For loads/loads.c, which calls it for each library with "roctx" in its name, one at a time. */
PYROCTX_API void pyroctx_roctx_loaded(const struct dl_phdr_info *loaded) {
    elf_library library = elf_read(loaded);
    for (int i = 0; i < attached_count; i++)
        if (attached[i].base == library.base)
            return;
    if (!elf_symbol(&library, "roctxRangePushA") || !elf_symbol(&library, "roctxRangePop"))
        return;
    if (!elf_symbol(&library, REGISTER))
        note_unheard(library.path, "only libroctx64 has a callback for them. rocprofv3 "
                                   "--marker-trace hears rocprofiler-sdk's library.");
    else if (attached_count == MAX_COPIES)
        note_unheard(library.path, "the process has four other copies of libroctx64.");
    else
        attach(&library);
}

/* For __init__.py. Warns if a tracer replaced our callback, by using a pointer to the setter that
 * it got before we redirected it. */
PYROCTX_API void pyroctx_roctx_check_slots(void) {
    for (int i = 0; i < attached_count; i++)
        if (attached[i].slot && *attached[i].slot != CALLBACKS[i])
            roctx_note_tracer();
}
