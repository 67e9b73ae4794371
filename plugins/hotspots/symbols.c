#include "symbols.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "elf_file.h"
#include "proc.h"

enum { MOST_LIBRARIES = 4096 };

typedef struct library {
    struct library *next;
    uint64_t inode;
    bool was_read;
    elf_file file;
    char path[];
} library;

typedef struct {
    uintptr_t start, end;
    uint64_t offset;
    library *library; /* null for code generated at run time */
} mapping;

struct symbols {
    store *store;
    library *libraries;
    size_t library_count;
    mapping *mappings; /* the executable ones, in the order of their addresses */
    size_t count, capacity;
    uint64_t read_at, reading_ns;
};

symbols *symbols_create(store *store) {
    symbols *self = calloc(1, sizeof *self);
    if (self)
        self->store = store;
    return self;
}

void symbols_free(symbols *self) {
    if (!self)
        return;
    for (library *next; self->libraries; self->libraries = next) {
        next = self->libraries->next;
        free(self->libraries->file.functions);
        free(self->libraries);
    }
    free(self->mappings);
    free(self);
}

static library *library_of(symbols *self, const char *path, uint64_t inode) {
    library *found = self->libraries;
    while (found && (found->inode != inode || strcmp(found->path, path)))
        found = found->next;
    if (!found && self->library_count < MOST_LIBRARIES &&
        (found = calloc(1, sizeof *found + strlen(path) + 1))) {
        strcpy(found->path, path);
        found->inode = inode;
        found->next = self->libraries;
        self->libraries = found;
        self->library_count++;
    }
    return found;
}

static void add_mapping(void *context, const char *line) {
    symbols *self = context;
    const char *rights = strchr(line, ' ');
    mapping made = {0};
    uint64_t inode;
    int path_at = 0;
    if (!rights || strlen(rights) < 4 || rights[3] != 'x' ||
        sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %*s %" SCNx64 " %*s %" SCNu64 " %n", &made.start,
               &made.end, &made.offset, &inode, &path_at) != 4)
        return;
    if (path_at && line[path_at])
        made.library = library_of(self, line + path_at, inode);
    if (self->count == self->capacity) {
        mapping *larger = realloc(self->mappings, (2 * self->capacity + 64) * sizeof *larger);
        if (!larger)
            return;
        self->mappings = larger;
        self->capacity = 2 * self->capacity + 64;
    }
    self->mappings[self->count++] = made;
}

static int compare_to_mapping(const void *address, const void *other) {
    const mapping *range = other;
    return ((uintptr_t)address >= range->end) - ((uintptr_t)address < range->start);
}

static const mapping *mapping_of(const symbols *self, uintptr_t address) {
    return self->count && address ? bsearch((void *)address, self->mappings, self->count,
                                            sizeof(mapping), compare_to_mapping)
                                  : NULL;
}

/* Rereads the mappings, since libraries may have been loaded or replaced. The program cannot map
 * memory during the read, so rereads are limited to a small share of the time. */
static void keep_current(symbols *self, uintptr_t address, uint64_t now) {
    uint64_t patience = self->reading_ns * (mapping_of(self, address) ? 2000 : 20);
    if (now - self->read_at < patience)
        return;
    uint64_t began = read_clock(CLOCK_THREAD_CPUTIME_ID);
    self->count = 0;
    proc_each_line("/proc/self/maps", add_mapping, self);
    self->read_at = now;
    self->reading_ns = read_clock(CLOCK_THREAD_CPUTIME_ID) - began;
}

/* Names the C library's functions that have a variant for each processor (IFUNC). The chosen
 * variant's own symbol is stripped. */
static const char *picked_name(uintptr_t start) {
#define NAMED(function)                \
    {                                  \
        #function, (uintptr_t)function \
    }
    const struct {
        const char *name;
        uintptr_t address;
    } picked[] = {NAMED(memcpy), NAMED(memmove), NAMED(memset), NAMED(memcmp), NAMED(memchr),
                  NAMED(strlen), NAMED(strcmp),  NAMED(strchr), NAMED(sin),    NAMED(cos),
                  NAMED(tan),    NAMED(atan),    NAMED(sincos), NAMED(sinf),   NAMED(cosf),
                  NAMED(expf),   NAMED(logf),    NAMED(powf),   NAMED(log2f),  NAMED(exp2f)};
    for (size_t i = 0; i < COUNT(picked); i++)
        if (picked[i].address == start)
            return picked[i].name;
    return NULL;
}

uint32_t symbols_function(symbols *self, uintptr_t address, const void *hidden, uint64_t now) {
    keep_current(self, address, now);
    const mapping *range = mapping_of(self, address), *other = mapping_of(self, (uintptr_t)hidden);
    if (!range)
        return 0;
    library *in = range->library;
    if (!in)
        return store_function(self->store, "(generated code)", "");
    if (other && other->library == in)
        return 0;
    if (!in->was_read && *in->path == '/')
        in->file = elf_read(in->path);
    in->was_read = true;
    uint64_t offset = address - range->start + range->offset;
    elf_function *found = elf_function_at(&in->file, offset);
    if (!found)
        return store_function(self->store, "", in->path);
    if (!found->function) {
        char name[LONGEST_TEXT];
        const char *picked = picked_name(address - (offset - found->start));
        if (!picked && !elf_name(in->path, &in->file, found, name, sizeof name))
            snprintf(name, sizeof name, "+0x%" PRIx32, found->start);
        found->function = store_function(self->store, picked ? picked : name, in->path);
    }
    return found->function;
}
