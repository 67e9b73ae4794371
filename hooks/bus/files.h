/* A tool's mapped file; docs/formats.md describes it. Any thread may call. Appending takes a lock,
 * and writing into a record that exists takes none. Each function accepts a tool with no file. */
#ifndef PYROCTX_FILES_H
#define PYROCTX_FILES_H

#include "columns.h"
#include "tools.h"

enum {
    RECORD_PADDING,
    RECORD_ABOUT,
    RECORD_LABEL,
    RECORD_PATH,
    RECORD_ROW,
    RECORD_METADATA,
    RECORD_NOTE,
    RECORD_HISTOGRAM,
    RECORD_COUNT,
    RECORD_HISTOGRAMS,
};

typedef struct {
    uint32_t size, type;
} record;

enum { METADATA_KEYS = 1024 };

struct file {
    const char *format, *declaration;
    uint32_t version;
    columns columns;
    char refusal[256];
    /* From here on, a forked child starts afresh. */
    struct file_header *_Atomic header;
    struct chunk *last;
    size_t used, metadata_bytes;
    bool in_memory;
    struct guest *guests;                        /* rows.c's */
    struct histogram *histograms;                /* rows.c's */
    struct counts *_Atomic counts;               /* rows.c's */
    struct metadata *metadata[METADATA_KEYS][2]; /* metadata.c's */
    char path[4096];
    _Atomic bool has_path[MAX_PATHS], has_label[MAX_LABELS];
};

extern pthread_mutex_t files_lock;

/* Takes the lock, and creates the file if need be. Null, with no lock held, if there is none.
 * Readers see new records once it is published or unlocked. The three between need the lock. */
struct file *file_lock(tool *tool);
void *file_reserve(struct file *file, uint32_t type, size_t size, size_t alignment);
void file_write_path(tool *tool, uint32_t path);
void file_publish(struct file *file);
void file_unlock(struct file *file);

/* Whether the tool's filter excludes the last name of the path. */
bool file_hides_path(const tool *tool, uint32_t path);
/* What is wrong with the columns that the tool declared, or null. */
const char *file_refusal(const tool *tool);
void file_start(tool *tool);
void file_finish(tool *tool);
PYROCTX_API void pyroctx_bus_file_declare(tool *tool, const pyroctx_label *key,
                                          const pyroctx_label *value);
void file_count(struct file *file, fault what, uint64_t count);
/* The child makes a file of its own when it first has something to write. */
void file_forked(struct file *file);
void file_free(struct file *file);

/* Where the file is or was to be; null if the tool has none in this process. */
PYROCTX_API const char *pyroctx_bus_file_path(const tool *tool, bool *whole_on_disk);
/* Copies the file out of memory, as far as it fits, and returns its full size. */
PYROCTX_API size_t pyroctx_bus_file_image(const tool *tool, char *into, size_t size);

#endif
