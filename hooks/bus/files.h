/* A tool's mapped file; docs/formats.md describes it. Any thread may call. Appending takes a lock,
 * and writing into a record that exists takes none. Each function accepts a tool with no file. */
#ifndef PYROCTX_FILES_H
#define PYROCTX_FILES_H

#include "tools.h"

extern pthread_mutex_t files_lock;

void file_start(tool *tool);
void file_finish(tool *tool);
void file_declare(tool *tool, const pyroctx_label *key, const pyroctx_label *value);
void file_count(struct file *file, fault what, uint64_t count);
/* The child makes a file of its own when it first has something to write. */
void file_forked(struct file *file);
void file_free(struct file *file);

/* Where the file is or was to be; null if the tool has none in this process. */
PYROCTX_API const char *pyroctx_bus_file_path(const tool *tool, bool *whole_on_disk);
/* Copies the file out of memory, as far as it fits, and returns its full size. */
PYROCTX_API size_t pyroctx_bus_file_image(const tool *tool, char *into, size_t size);

#endif
