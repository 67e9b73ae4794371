#include "elf_file.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SEGMENTS = 64, MOST_FUNCTIONS = 1 << 22, BATCH = 2048 };

typedef struct {
    int descriptor;
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
    elf_file found;
    size_t capacity;
} reading;

static bool read_at(const reading *self, void *into, size_t size, uint64_t offset) {
    return pread(self->descriptor, into, size, (off_t)offset) == (ssize_t)size;
}

/* Adds a function, unless it is outside the executable segments. */
static void add(reading *self, uint64_t address, uint64_t size, uint32_t name) {
    elf_file *found = &self->found;
    for (const Elf64_Phdr *in = self->segments; in < self->segments + self->header.e_phnum; in++) {
        uint64_t within = address - in->p_vaddr, start = in->p_offset + within;
        if (in->p_type != PT_LOAD || !(in->p_flags & PF_X) || within >= in->p_filesz ||
            start > UINT32_MAX || found->count == MOST_FUNCTIONS)
            continue;
        if (found->count == self->capacity) {
            size_t capacity = 2 * self->capacity + BATCH;
            elf_function *larger = realloc(found->functions, capacity * sizeof *larger);
            if (!larger)
                return;
            found->functions = larger;
            self->capacity = capacity;
        }
        found->functions[found->count++] = (elf_function){(uint32_t)start, (uint32_t)size, name, 0};
    }
}

static bool read_section(const reading *self, size_t index, Elf64_Shdr *into) {
    return read_at(self, into, sizeof *into, self->header.e_shoff + index * sizeof *into);
}

/* Adds the functions of .symtab, or else those of .dynsym. Returns true if .symtab was used. */
static bool add_symbols(reading *self) {
    Elf64_Shdr section, table = {0};
    for (size_t i = 0; i < self->header.e_shnum && read_section(self, i, &section); i++)
        if (section.sh_type == SHT_SYMTAB || (section.sh_type == SHT_DYNSYM && !table.sh_type))
            table = section;
    if (!table.sh_type || !read_section(self, table.sh_link, &section))
        return false;
    self->found.names = section.sh_offset;
    Elf64_Sym symbols[BATCH];
    for (size_t done = 0, all = table.sh_size / sizeof *symbols; done < all; done += BATCH) {
        size_t count = all - done < BATCH ? all - done : BATCH;
        if (!read_at(self, symbols, count * sizeof *symbols,
                     table.sh_offset + done * sizeof *symbols))
            break;
        for (const Elf64_Sym *each = symbols; each < symbols + count; each++)
            if (ELF64_ST_TYPE(each->st_info) == STT_FUNC && each->st_shndx != SHN_UNDEF)
                add(self, each->st_value, each->st_size, each->st_name);
    }
    return table.sh_type == SHT_SYMTAB;
}

/* Adds the function starts from .eh_frame_hdr, which a stripped file keeps for unwinding. Without
 * them, the time of an unexported function could not be told from that of its neighbours. */
static void add_unnamed(reading *self, const Elf64_Phdr *segment) {
    /* Version 1, and the encodings that every linker writes: 4-byte offsets. */
    static const uint8_t USUAL[] = {1, 0x1B, 0x03, 0x3B};
    struct {
        uint8_t form[4];
        uint32_t frames, count;
    } head;
    struct {
        int32_t start, frame;
    } entries[BATCH];
    if (!read_at(self, &head, sizeof head, segment->p_offset) || memcmp(head.form, USUAL, 4))
        return;
    for (size_t done = 0; done < head.count; done += BATCH) {
        size_t count = head.count - done < BATCH ? head.count - done : BATCH;
        if (!read_at(self, entries, count * sizeof *entries,
                     segment->p_offset + sizeof head + done * sizeof *entries))
            break;
        for (size_t i = 0; i < count; i++)
            add(self, segment->p_vaddr + (uint64_t)(int64_t)entries[i].start, 0, 0);
    }
}

/* A radix sort, for speed: PyTorch has half a million functions, and sampling waits for this. */
static bool sort_by_start(elf_file *file) {
    elf_function *from = file->functions, *to = malloc((file->count + 1) * sizeof *to), *spare = to;
    for (unsigned shift = 0; spare && shift < 32; shift += 8) {
        size_t next[257] = {0};
        for (size_t i = 0; i < file->count; i++)
            next[(from[i].start >> shift & 255) + 1]++;
        for (size_t digit = 1; digit < COUNT(next); digit++)
            next[digit] += next[digit - 1];
        for (size_t i = 0; i < file->count; i++)
            to[next[from[i].start >> shift & 255]++] = from[i];
        elf_function *sorted = to;
        to = from;
        from = sorted;
    }
    free(spare);
    return spare;
}

/* Keeps the first function at each address. Named ones were added first, so a name survives. */
static void drop_aliases(elf_file *file) {
    size_t kept = 0;
    for (size_t i = 0; i < file->count; i++)
        if (!kept || file->functions[i].start != file->functions[kept - 1].start)
            file->functions[kept++] = file->functions[i];
    file->count = kept;
}

elf_file elf_read(const char *path) {
    reading self = {.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    const Elf64_Ehdr *header = &self.header;
    if (self.descriptor < 0)
        return self.found;
    if (read_at(&self, &self.header, sizeof *header, 0) &&
        !memcmp(header->e_ident, ELFMAG, SELFMAG) && header->e_ident[EI_CLASS] == ELFCLASS64 &&
        header->e_phnum <= MOST_SEGMENTS &&
        read_at(&self, self.segments, header->e_phnum * sizeof *self.segments, header->e_phoff) &&
        !add_symbols(&self))
        for (size_t i = 0; i < header->e_phnum; i++)
            if (self.segments[i].p_type == PT_GNU_EH_FRAME)
                add_unnamed(&self, &self.segments[i]);
    close(self.descriptor);
    if (!sort_by_start(&self.found))
        self.found.count = 0;
    drop_aliases(&self.found);
    return self.found;
}

elf_function *elf_function_at(const elf_file *file, uint64_t offset) {
    size_t low = 0, high = file->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (file->functions[middle].start <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    elf_function *found = low ? &file->functions[low - 1] : NULL;
    /* A function with no size, as from an assembler, extends to the next function. */
    return found && (!found->size || offset - found->start < found->size) ? found : NULL;
}

bool elf_name(const char *path, const elf_file *file, const elf_function *function, char *into,
              size_t size) {
    int descriptor = function->name ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (descriptor < 0)
        return false;
    ssize_t got = pread(descriptor, into, size - 1, (off_t)(file->names + function->name));
    close(descriptor);
    into[got < 0 ? 0 : got] = '\0';
    return *into;
}
