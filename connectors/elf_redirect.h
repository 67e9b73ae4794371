/* Redirects calls of a loaded library's functions to our own, with no LD_PRELOAD and no exported
 * name. The connectors read ELF only through this header.
 *
 * It patches two things, in this process's memory only. The first is each slot that the dynamic
 * linker has filled with the function's address. The second is the library's own symbol table,
 * which serves lazy binding, dlsym, and libraries loaded later. A library that interposes the
 * function keeps its callers, and reaches us when it forwards a call.
 *
 * Nothing is ever undone, so the caller's replacements must stay loaded. Call from one thread at a
 * time; other threads may keep running. */
#ifndef PYROCTX_ELF_REDIRECT_H
#define PYROCTX_ELF_REDIRECT_H

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    const char *path; /* empty for the program itself */
    uintptr_t base;
    const Elf64_Phdr *segments;
    int segment_count;
    Elf64_Sym *symbols;
    const char *names;
    const uint32_t *gnu_hash, *old_hash;
    const Elf64_Rela *links[2];
    size_t link_counts[2];
} elf_library;

typedef struct {
    const char *name;
    void *replacement;
    void *original; /* set before `replacement` can be called; null if the library lacks it */
} elf_hook;

static inline elf_library elf_read(const struct dl_phdr_info *loaded) {
    elf_library it = {.path = loaded->dlpi_name,
                      .base = loaded->dlpi_addr,
                      .segments = loaded->dlpi_phdr,
                      .segment_count = loaded->dlpi_phnum};
    const Elf64_Dyn *entry = NULL;
    for (int i = 0; i < it.segment_count; i++)
        if (it.segments[i].p_type == PT_DYNAMIC)
            entry = (const void *)(it.base + it.segments[i].p_vaddr);
    for (; entry && entry->d_tag != DT_NULL; entry++) {
        /* Some C libraries relocate these entries to addresses, and others leave offsets. */
        uintptr_t value = entry->d_un.d_ptr;
        void *address = (void *)(value < it.base ? it.base + value : value);
        if (entry->d_tag == DT_SYMTAB)
            it.symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            it.names = address;
        else if (entry->d_tag == DT_GNU_HASH)
            it.gnu_hash = address;
        else if (entry->d_tag == DT_HASH)
            it.old_hash = address;
        else if (entry->d_tag == DT_JMPREL || entry->d_tag == DT_RELA)
            it.links[entry->d_tag == DT_RELA] = address;
        else if (entry->d_tag == DT_PLTRELSZ || entry->d_tag == DT_RELASZ)
            it.link_counts[entry->d_tag == DT_RELASZ] = value / sizeof(Elf64_Rela);
    }
    return it;
}

static inline bool elf_defines(const elf_library *in, uint32_t index, const char *name) {
    const Elf64_Sym *symbol = &in->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
           strcmp(in->names + symbol->st_name, name) == 0;
}

/* Unlike dlsym, this does not search the library's dependencies. */
static inline Elf64_Sym *elf_symbol(const elf_library *in, const char *name) {
    if (!in->gnu_hash) {
        for (uint32_t index = 0; in->old_hash && index < in->old_hash[1]; index++)
            if (elf_defines(in, index, name))
                return &in->symbols[index];
        return NULL;
    }
    uint32_t hash = 5381, bucket_count = in->gnu_hash[0], first = in->gnu_hash[1];
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    const uint32_t *buckets = in->gnu_hash + 4 + 2 * in->gnu_hash[2];
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        if (elf_defines(in, index, name))
            return &in->symbols[index];
        if (buckets[bucket_count + index - first] & 1) /* the end of the chain */
            break;
    }
    return NULL;
}

/* The address of a function that the library defines, or null. */
static inline void *elf_function(const elf_library *in, const char *name) {
    const Elf64_Sym *symbol = elf_symbol(in, name);
    return symbol ? (void *)(in->base + symbol->st_value) : NULL;
}

static inline bool elf_holds(const elf_library *in, const void *address) {
    for (const Elf64_Phdr *each = in->segments; each < in->segments + in->segment_count; each++)
        if (each->p_type == PT_LOAD &&
            (uintptr_t)address - in->base - each->p_vaddr < each->p_memsz)
            return true;
    return false;
}

typedef struct {
    const char *function;
    elf_library *found;
} elf_search;

static inline int elf_search_in(struct dl_phdr_info *loaded, size_t size, void *context) {
    (void)size;
    elf_search *search = context;
    *search->found = elf_read(loaded);
    return elf_symbol(search->found, search->function) != NULL;
}

/* Finds the first loaded library that defines a function, and prevents its unloading.
 * Returns its handle for dlsym, or null if there is none. */
static inline void *elf_find(const char *function, elf_library *found) {
    if (!dl_iterate_phdr(elf_search_in, &(elf_search){function, found}))
        return NULL;
    return dlopen(*found->path ? found->path : NULL, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

/* Writes a word of a library, and then restores the page's protection. */
static inline bool elf_store(const elf_library *in, uint64_t *word, uint64_t value) {
    uintptr_t size = (uintptr_t)sysconf(_SC_PAGESIZE), page = (uintptr_t)word & -size;
    int rights = 0, sealed = 0;
    for (int i = 0; i < in->segment_count; i++) {
        const Elf64_Phdr *segment = &in->segments[i];
        uintptr_t start = in->base + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_LOAD && start <= (uintptr_t)word && (uintptr_t)word < end)
            rights = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                     (segment->p_flags & PF_X ? PROT_EXEC : 0);
        else if (segment->p_type == PT_GNU_RELRO && (start & -size) <= page && page < (end & -size))
            sealed = PROT_WRITE;
    }
    rights &= ~sealed;
    if (!rights || (!(rights & PROT_WRITE) && mprotect((void *)page, size, rights | PROT_WRITE)))
        return false;
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    if (!(rights & PROT_WRITE))
        mprotect((void *)page, size, rights);
    return true;
}

typedef struct {
    const elf_hook *hooks;
    size_t count;
    uintptr_t lowest, highest; /* the range of the original addresses */
    bool whole;
} elf_changes;

static inline void elf_relink(const elf_library *in, const Elf64_Rela *link, elf_changes *all) {
    if (!ELF64_R_SYM(link->r_info) || link->r_offset % sizeof(uint64_t))
        return;
    const Elf64_Sym *symbol = &in->symbols[ELF64_R_SYM(link->r_info)];
    uint64_t *slot = (uint64_t *)(in->base + link->r_offset);
    int type = ELF64_ST_TYPE(symbol->st_info);
    if ((type != STT_FUNC && type != STT_NOTYPE) || *slot < all->lowest || *slot > all->highest)
        return;
    for (const elf_hook *hook = all->hooks; hook < all->hooks + all->count; hook++)
        if (*slot == (uintptr_t)hook->original && !strcmp(in->names + symbol->st_name, hook->name))
            all->whole &= elf_store(in, slot, (uintptr_t)hook->replacement);
}

static inline int elf_relink_all(struct dl_phdr_info *loaded, size_t size, void *changes) {
    (void)size;
    elf_library it = elf_read(loaded);
    for (int table = 0; table < 2; table++)
        for (size_t i = 0; it.links[table] && i < it.link_counts[table]; i++)
            elf_relink(&it, &it.links[table][i], changes);
    return 0;
}

/* Redirects each hook's function, if the library defines it. C++ virtual calls are included, but
 * not calls that the linker bound inside one library. Call this only once for each hook.
 * Returns false if the system refused a write, so that some calls are not redirected. */
static inline bool elf_redirect(const elf_library *library, elf_hook *hooks, size_t count) {
    elf_changes changes = {hooks, count, UINTPTR_MAX, 0, true};
    for (elf_hook *hook = hooks; hook < hooks + count; hook++)
        hook->original = elf_function(library, hook->name);
    for (elf_hook *hook = hooks; hook < hooks + count; hook++) {
        uintptr_t original = (uintptr_t)hook->original;
        if (!original)
            continue;
        changes.lowest = original < changes.lowest ? original : changes.lowest;
        changes.highest = original > changes.highest ? original : changes.highest;
        changes.whole &= elf_store(library, &elf_symbol(library, hook->name)->st_value,
                                   (uintptr_t)hook->replacement - library->base);
    }
    /* dladdr waits for any dlopen on another thread, whose pages do not have their final protection
     * yet. A later dlopen gets our addresses from the patched symbol table. */
    dladdr(library->symbols, &(Dl_info){0});
    dl_iterate_phdr(elf_relink_all, &changes);
    return changes.whole;
}

typedef struct {
    const struct link_map *map;
    elf_library *found;
} elf_match;

static inline int elf_match_in(struct dl_phdr_info *loaded, size_t size, void *context) {
    (void)size;
    elf_match *match = context;
    *match->found = elf_read(loaded);
    return elf_holds(match->found, match->map->l_ld);
}

/* Makes a library call its own functions whose names have `prefix`. Without this, its calls go to
 * any functions of the same names in the global scope. (RTLD_DEEPBIND would also do that, but it
 * cuts the library off from the program's std::cout and malloc, which crashes.) */
static inline void elf_bind_to_own(void *handle, const char *prefix) {
    elf_library it;
    elf_match match = {.found = &it};
    if (dlinfo(handle, RTLD_DI_LINKMAP, &match.map) || !dl_iterate_phdr(elf_match_in, &match))
        return;
    for (int table = 0; table < 2; table++) {
        for (size_t i = 0; it.links[table] && i < it.link_counts[table]; i++) {
            const Elf64_Rela *link = &it.links[table][i];
            const Elf64_Sym *symbol = &it.symbols[ELF64_R_SYM(link->r_info)];
            const char *name = it.names + symbol->st_name;
            if (symbol->st_shndx == SHN_UNDEF || strncmp(name, prefix, strlen(prefix)) != 0)
                continue;
            uint64_t *slot = (uint64_t *)(it.base + link->r_offset);
            if (*slot == (uintptr_t)dlsym(RTLD_DEFAULT, name))
                elf_store(&it, slot, (uintptr_t)dlsym(handle, name));
        }
    }
}

#endif
