#include "files.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "filter.h"
#include "heartbeat.h"
#include "paths.h"
#include "rows.h"
#include "system.h"

enum { FILE_VERSION = 2 };
enum { FIRST_CHUNK = 16 << 10, LARGEST_STEP = 4 << 20 };

typedef struct file_header {
    char magic[8];
    uint32_t version, format_version;
    _Atomic uint64_t used;
    uint64_t pid, start_ns;
    int64_t wall_offset_ns;
    _Atomic uint64_t end_ns;
    _Atomic uint64_t cut;
    _Atomic uint64_t faults[7];
    _Atomic uint64_t alive_ns;
} header;
_Static_assert(FAULT_COUNT <= 7, "the header has no room for more faults");

typedef struct chunk {
    struct chunk *previous;
    char *start;
    size_t offset, size;
} chunk;

pthread_mutex_t files_lock = PTHREAD_MUTEX_INITIALIZER;
static bool warned;

void pyroctx_record(pyroctx_tool *public, const char *format, uint32_t version,
                    const char *columns) {
    struct file *file = ((tool *)public)->file = calloc(1, sizeof *file);
    if (!file)
        return;
    file->format = format;
    file->version = version;
    file->declaration = columns ? columns : "";
    columns_parse(file->declaration, &file->columns, file->refusal, sizeof file->refusal);
}

const char *file_refusal(const tool *owner) {
    return owner->file && *owner->file->refusal ? owner->file->refusal : NULL;
}

static void fall_back_to_memory(struct file *file) {
    if (!warned)
        pyroctx_warn("cannot write %s: %s. Recording in memory; set PYROCTX_OUTPUT_DIR to a folder "
                     "that can be written to keep the data.",
                     file->path, strerror(errno));
    warned = file->in_memory = true;
}

static bool add_chunk(struct file *file, const char *path, size_t needed) {
    size_t offset = file->last ? file->last->offset + file->last->size : 0;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    /* Grow by only an eighth, because space that is reserved and never used stays on the disk. */
    size_t step = offset / 8;
    size_t size = step < FIRST_CHUNK ? FIRST_CHUNK : step < LARGEST_STEP ? step : LARGEST_STEP;
    /* Make room for a whole number of large records, so that little of the chunk is left over. */
    if (needed > FIRST_CHUNK)
        size = (size / needed + 1) * needed;
    size = (size + page - 1) / page * page;
    chunk *made = malloc(sizeof *made);
    if (!made)
        return false;
    *made = (chunk){file->last, NULL, offset, size};
    if (!file->in_memory && !(made->start = system_map_file(path, !offset, offset, size)))
        fall_back_to_memory(file);
    if (!made->start && !(made->start = system_map_memory(size))) {
        free(made);
        return false;
    }
    file->last = made;
    return true;
}

static record *next_record(struct file *file, uint32_t type, size_t size) {
    record *made = (record *)(file->last->start + (file->used - file->last->offset));
    *made = (record){(uint32_t)size, type};
    file->used += size;
    return made;
}

void *file_reserve(struct file *file, uint32_t type, size_t size, size_t alignment) {
    size = (sizeof(record) + size + alignment - 1) / alignment * alignment;
    size_t padding = -file->used % alignment;
    size_t room = file->last->offset + file->last->size - file->used;
    if (padding + size > room) {
        if (room)
            next_record(file, RECORD_PADDING, room);
        if (size > UINT32_MAX || !add_chunk(file, file->path, size))
            return NULL;
    } else if (padding) {
        next_record(file, RECORD_PADDING, padding);
    }
    return next_record(file, type, size) + 1;
}

static void write_text(struct file *file, uint32_t type, const char *key, size_t key_size,
                       const char *value, size_t value_size) {
    uint32_t *sizes = file_reserve(file, type, 2 * sizeof *sizes + key_size + value_size, 8);
    if (!sizes)
        return;
    sizes[0] = (uint32_t)key_size;
    sizes[1] = (uint32_t)value_size;
    memcpy(mempcpy(sizes + 2, key, key_size), value, value_size);
}

static void write_about(struct file *file, const char *key, const char *value) {
    write_text(file, RECORD_ABOUT, key, strlen(key), value ? value : "", value ? strlen(value) : 0);
}

static void write_label(struct file *file, uint32_t id) {
    if (PEEK(file->has_label[id]))
        return;
    const pyroctx_label *name = pyroctx_label_of(id);
    uint32_t *fields = file_reserve(file, RECORD_LABEL, 2 * sizeof *fields + name->size, 8);
    if (!fields)
        return;
    fields[0] = id;
    fields[1] = name->size;
    memcpy(fields + 2, name->text, name->size);
    PUBLISH(file->has_label[id], true);
}

bool file_hides_path(const tool *owner, uint32_t path) {
    return path != PYROCTX_OVERFLOW &&
           filter_excludes(owner->filter, pyroctx_label_of(path_nodes[path].label));
}

void file_write_path(tool *owner, uint32_t id) {
    struct file *file = owner->file;
    /* Write the outermost path first. Avoid recursion, since the thread may have a small stack. */
    uint32_t chain[MAX_DEPTH], count = 0;
    for (; id != PYROCTX_ROOT && !PEEK(file->has_path[id]); id = path_nodes[id].parent)
        chain[count++] = id;
    while (count--) {
        const path_node *node = &path_nodes[id = chain[count]];
        write_label(file, node->label);
        uint32_t *fields = file_reserve(file, RECORD_PATH, 4 * sizeof *fields, 8);
        if (!fields)
            return;
        bool hidden = file_hides_path(owner, id);
        memcpy(fields, (uint32_t[]){id, node->parent, node->label, node->kind | hidden << 16}, 16);
        PUBLISH(file->has_path[id], true);
    }
}

void file_publish(struct file *file) {
    /* After a disk failure, the file on disk keeps its records and is flagged as cut short. */
    if (file->in_memory)
        POKE(file->header->cut, true);
    else
        PUBLISH(file->header->used, file->used);
}

/* Creates the file under a temporary name and then renames it, so that a reader never sees half a
 * header. */
static bool create(tool *owner) {
    struct file *file = owner->file;
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    uint64_t now = clock_kernel_ns();
    const char *prefix = pyroctx_setting(&owner->public, "pyroctx.prefix");
    char unfinished[sizeof file->path + 8];
    snprintf(file->path, sizeof file->path, "%s.%ld.%llx.pyroctx", prefix ? prefix : "",
             (long)getpid(), (unsigned long long)now);
    snprintf(unfinished, sizeof unfinished, "%s.new", file->path);
    file->in_memory = !prefix;
    const char *run = pyroctx_setting(&owner->public, "pyroctx.run");
    if (!add_chunk(file, unfinished, (run ? strlen(run) : 0) + strlen(file->declaration) + 1024))
        return false;

    header *made = (header *)file->last->start;
    memcpy(made->magic, "PYROCTX", sizeof made->magic);
    made->version = FILE_VERSION;
    made->format_version = file->version;
    made->pid = (uint64_t)getpid();
    made->start_ns = now;
    made->wall_offset_ns = wall.tv_sec * 1000000000 + wall.tv_nsec - (int64_t)now;
    for (int i = 0; i < FAULT_COUNT; i++)
        POKE(made->faults[i], PEEK(owner->faults[i]));
    file->used = sizeof *made;
    POKE(made->used, file->used);
    PUBLISH(file->header, made);
    write_about(file, "format", file->format);
    write_about(file, "columns", file->declaration);
    write_about(file, "run", run);
    file_publish(file);
    if (!file->in_memory && rename(unfinished, file->path))
        fall_back_to_memory(file);
    if (file->in_memory)
        unlink(unfinished);
    else if (pyroctx_setting(&owner->public, "pyroctx.heartbeat"))
        heartbeat_add(&made->alive_ns);
    return true;
}

struct file *file_lock(tool *owner) {
    struct file *file = owner->file;
    if (!file)
        return NULL;
    int saved = errno; /* we may be inside the program's allocator */
    pthread_mutex_lock(&files_lock);
    if (!file->header && !create(owner)) {
        pthread_mutex_unlock(&files_lock);
        file = NULL;
    }
    errno = saved;
    return file;
}

void file_unlock(struct file *file) {
    file_publish(file);
    pthread_mutex_unlock(&files_lock);
}

void file_start(tool *owner) {
    struct file *file = file_lock(owner);
    if (file)
        file_unlock(file);
}

void file_finish(tool *owner) {
    header *top = owner->file ? ACQUIRE(owner->file->header) : NULL;
    if (top)
        PUBLISH(top->end_ns, clock_kernel_ns());
}

void *pyroctx_append(pyroctx_tool *public, uint32_t type, size_t size) {
    struct file *file = file_lock((tool *)public);
    if (!file)
        return NULL;
    void *made = file_reserve(file, type, size, 8);
    file_unlock(file);
    return made;
}

void pyroctx_evict(pyroctx_tool *public, void *start, size_t size) {
    struct file *file = file_lock((tool *)public);
    if (!file)
        return;
    bool on_disk = !file->in_memory;
    file_unlock(file);
    if (on_disk)
        system_evict(start, size);
}

void pyroctx_define_label(pyroctx_tool *public, uint32_t id) {
    struct file *file = ((tool *)public)->file;
    if (file && id < MAX_LABELS && !ACQUIRE(file->has_label[id]) && file_lock((tool *)public)) {
        write_label(file, id);
        file_unlock(file);
    }
}

void pyroctx_define_path(pyroctx_tool *public, uint32_t path) {
    struct file *file = ((tool *)public)->file;
    if (file && path && path < MAX_PATHS && !ACQUIRE(file->has_path[path]) &&
        file_lock((tool *)public)) {
        file_write_path((tool *)public, path);
        file_unlock(file);
    }
}

void pyroctx_note(pyroctx_tool *public, const char *text) {
    struct file *file = file_lock((tool *)public);
    if (file) {
        write_text(file, RECORD_NOTE, "", 0, text, strlen(text));
        file_unlock(file);
    }
}

void file_count(struct file *file, fault what, uint64_t count) {
    header *top = file ? ACQUIRE(file->header) : NULL;
    if (top && !PEEK(top->end_ns))
        POKE(top->faults[what], count);
}

void file_forked(struct file *file) {
    if (!file)
        return;
    if (file->header)
        heartbeat_remove(&file->header->alive_ns);
    rows_forget(file);
    for (chunk *previous; file->last; file->last = previous) {
        previous = file->last->previous;
        munmap(file->last->start, file->last->size);
        free(file->last);
    }
    if (file->header)
        memset(&file->header, 0, sizeof *file - offsetof(struct file, header));
}

void file_free(struct file *file) {
    file_forked(file);
    free(file);
}

const char *pyroctx_bus_file_path(const tool *owner, bool *whole_on_disk) {
    const struct file *file = owner->file;
    if (!file || !file->header)
        return NULL;
    *whole_on_disk = !file->in_memory && access(file->path, R_OK) == 0;
    return file->path;
}

size_t pyroctx_bus_file_image(const tool *owner, char *into, size_t size) {
    pthread_mutex_lock(&files_lock);
    const chunk *part = owner->file->last;
    size_t full = part->offset + part->size;
    for (; part; part = part->previous)
        if (part->offset + part->size <= size)
            memcpy(into + part->offset, part->start, part->size);
    if (full <= size) {
        POKE(((header *)into)->used, owner->file->used);
        POKE(((header *)into)->cut, false);
    }
    pthread_mutex_unlock(&files_lock);
    return full;
}
