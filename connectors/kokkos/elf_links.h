/* All that the Kokkos connector knows of ELF: changing a loaded library's links to functions.
 * Where it cannot read or change them, it leaves them as they are. */
#ifndef PYROCTX_KOKKOS_ELF_LINKS_H
#define PYROCTX_KOKKOS_ELF_LINKS_H

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Kokkos loads its tool with RTLD_GLOBAL, so a later tool's calls of its own kokkosp_* functions
 * are linked to that one's. This points them back. (RTLD_DEEPBIND would too, but it also parts the
 * tool from the program's std::cout and malloc, which crashes.) */
static inline void bind_calls_to_own_functions(void *library) {
    struct link_map *map;
    if (dlinfo(library, RTLD_DI_LINKMAP, &map))
        return;
    uintptr_t dynamic[DT_NUM] = {0}, page = (uintptr_t)sysconf(_SC_PAGESIZE);
    for (const ElfW(Dyn) *entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag < DT_NUM)
            dynamic[entry->d_tag] = entry->d_un.d_ptr;
    /* Only some C libraries turn these offsets into addresses. */
    uintptr_t base = dynamic[DT_SYMTAB] < map->l_addr ? map->l_addr : 0;
    const int tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    for (int i = 0; i < 2; i++) {
        const ElfW(Rela) *link = (const void *)(base + dynamic[tables[i][0]]);
        for (size_t left = dynamic[tables[i][1]] / sizeof *link; left--; link++) {
            const ElfW(Sym) *symbol =
                (const ElfW(Sym) *)(base + dynamic[DT_SYMTAB]) + ELF64_R_SYM(link->r_info);
            const char *name = (const char *)(base + dynamic[DT_STRTAB]) + symbol->st_name;
            if (symbol->st_shndx == SHN_UNDEF || strncmp(name, "kokkosp_", 8) != 0)
                continue;
            void **slot = (void **)(map->l_addr + link->r_offset), *own = dlsym(library, name);
            if (*slot != own && !link->r_addend &&
                mprotect((void *)((uintptr_t)slot & -page), page, PROT_READ | PROT_WRITE) == 0)
                *slot = own;
        }
    }
}

#endif
