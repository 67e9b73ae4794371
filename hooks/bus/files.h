/* A tool's mapped file, which docs/formats.md describes. The tool owns its file, and any thread may
 * call these functions. Appending a record takes a lock, but writing into an existing record does
 * not. All but file_write_path and pyroctx_bus_file_image accept a tool with no file. */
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
    /* A forked child zeroes the fields from here on. */
    struct file_header *_Atomic header;
    struct chunk *last;
    size_t used, metadata_bytes;
    bool in_memory;
    struct guest *guests;                        /* owned by rows.c */
    struct histogram *histograms;                /* owned by histograms.c */
    struct counts *_Atomic counts;               /* owned by sums.c */
    struct metadata *metadata[METADATA_KEYS][2]; /* owned by metadata.c */
    char path[4096];
    _Atomic bool has_path[MAX_PATHS], has_label[MAX_LABELS];
};

extern pthread_mutex_t files_lock;

/* file_lock takes the lock, and creates the file if needed. If there is no file, it returns null
 * with no lock held. file_reserve, file_write_path and file_publish need the lock. Readers see new
 * records after file_publish or file_unlock. */
struct file *file_lock(tool *tool);
void *file_reserve(struct file *file, uint32_t type, size_t size, size_t alignment);
void file_write_path(tool *tool, uint32_t path);
void file_publish(struct file *file);
void file_unlock(struct file *file);

/* Whether the tool's filter excludes the last name of the path. */
bool file_hides_path(const tool *tool, uint32_t path);
/* Returns what is wrong with the columns that the tool declared, or null. */
const char *file_refusal(const tool *tool);
void file_start(tool *tool);
void file_finish(tool *tool);
PYROCTX_API void pyroctx_bus_file_declare(tool *tool, const pyroctx_label *key,
                                          const pyroctx_label *value);
void file_count(struct file *file, fault what, uint64_t count);
/* Drops the parent's file. The child creates its own when it first has something to write. */
void file_forked(struct file *file);
void file_free(struct file *file);

/* Returns the file's path, even if the data had to stay in memory. Returns null if the tool has no
 * file in this process. */
PYROCTX_API const char *pyroctx_bus_file_path(const tool *tool, bool *whole_on_disk);
/* Copies as much of the file as fits from memory to `into`, and returns the file's full size. */
PYROCTX_API size_t pyroctx_bus_file_image(const tool *tool, char *into, size_t size);

#endif
