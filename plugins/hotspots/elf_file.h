/* All that the sampler knows of ELF: the functions of a library or program, from its file.
 * The file is read, and not mapped, so one that is replaced or cut short does no harm. */
#ifndef HOTSPOTS_ELF_FILE_H
#define HOTSPOTS_ELF_FILE_H

#include "common.h"

typedef struct {
    uint32_t start, size; /* the start is an offset in the file */
    uint32_t name;        /* the offset of its text among the names; 0 if it was stripped */
    uint32_t function;    /* the caller's, and 0 at first */
} elf_function;

typedef struct {
    elf_function *functions; /* free it when done */
    size_t count;
    uint64_t names; /* an offset in the file */
} elf_file;

/* It has no functions if the file cannot be read, or is no 64-bit ELF. */
elf_file elf_read(const char *path);
elf_function *elf_function_at(const elf_file *file, uint64_t offset); /* or null */
bool elf_name(const char *path, const elf_file *file, const elf_function *function, char *into,
              size_t size);

#endif
