/* Reads the functions of a library or program from its ELF file. The file is read, not mapped, so
 * replacing or truncating it does no harm. The caller owns the result, and any thread may call. */
#ifndef HOTSPOTS_ELF_FILE_H
#define HOTSPOTS_ELF_FILE_H

#include "common.h"

typedef struct {
    uint32_t start, size; /* the start is an offset in the file */
    uint32_t name;        /* the name's offset in the string table; 0 if it was stripped */
    uint32_t function;    /* for the caller's use; 0 at first */
} elf_function;

typedef struct {
    elf_function *functions; /* the caller frees this */
    size_t count;
    uint64_t names; /* the string table's offset in the file */
} elf_file;

/* The result has no functions if the file cannot be read, or is not 64-bit ELF. */
elf_file elf_read(const char *path);
elf_function *elf_function_at(const elf_file *file, uint64_t offset); /* or null */
bool elf_name(const char *path, const elf_file *file, const elf_function *function, char *into,
              size_t size);

#endif
