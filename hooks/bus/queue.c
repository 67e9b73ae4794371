#include "queue.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "paths.h"
#include "system.h"

enum {
    COUNTS_BYTES = 1 << 16,        /* a whole page on any system */
    FREES_BYTES = QUEUE_BYTES / 8, /* reserved for frees: a lost one would look like a leak */
    WARM_BYTES = 1 << 18,          /* the resident part of the ring, if the reader keeps up */
    LABELS = 4,
};

typedef enum { SKIP_TO_START, PATH, BEGIN_OR_INSTANT, END } record_type;

/* Each of `labels` is 0 for no label, minus the label's id, or its size plus one if its text
 * follows the record. */
typedef struct {
    uint32_t size;
    uint16_t type, kind;
    uint32_t path, thread_id, track, device;
    int32_t labels[LABELS];
    uint64_t target, time_ns, elapsed_ns, id, nbytes, span_id, parent_id;
    char text[];
} record;

#define LABELS_OF(event) {&(event)->name, &(event)->space, &(event)->src_name, &(event)->src_space}

bool pyroctx_bus_queue_share(queue *self, int file, bool reads) {
    if (reads && ftruncate(file, COUNTS_BYTES + QUEUE_BYTES))
        return false;
    char *start =
        mmap(NULL, COUNTS_BYTES + QUEUE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (start == MAP_FAILED)
        return false;
    *self = (queue){(queue_counts *)start, start + COUNTS_BYTES, PTHREAD_MUTEX_INITIALIZER, 0,
                    calloc(MAX_PATHS, sizeof *self->paths)};
    return self->paths;
}

void queue_unshare(queue *self) {
    if (self->counts)
        munmap(self->counts, COUNTS_BYTES + QUEUE_BYTES);
    free(self->paths);
    *self = (queue){0};
}

static uint64_t larger(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static bool goes_by_id(const queue *self, const pyroctx_label *name) {
    return !self->paths && name->id != PYROCTX_OVERFLOW;
}

static uint64_t size_of(const queue *self, const pyroctx_event *event) {
    const pyroctx_label *const *labels[] = LABELS_OF(event);
    uint64_t size = sizeof(record);
    for (int i = 0; i < LABELS; i++)
        size += *labels[i] && !goes_by_id(self, *labels[i]) ? (*labels[i])->size + 1 : 0;
    return (size + 7) / 8 * 8;
}

/* Call the functions from here down to send_path with the lock held. */
static bool has_ring(queue *self) {
    if (UNLIKELY(!self->ring)) {
        int saved = errno; /* we may be inside the program's allocator */
        self->ring = system_map_memory(QUEUE_BYTES);
        errno = saved;
    }
    return self->ring;
}

static void restart_if_empty(queue *self) {
    uint64_t written = PEEK(self->counts->written), offset = written % QUEUE_BYTES;
    if (offset < WARM_BYTES || written != ACQUIRE(self->counts->read))
        return;
    if (!self->paths && offset > 2 * WARM_BYTES)
        system_evict(self->ring + WARM_BYTES, QUEUE_BYTES - WARM_BYTES);
    POKE(self->counts->restart, written - offset + QUEUE_BYTES);
    PUBLISH(self->counts->written, written - offset + QUEUE_BYTES);
}

/* Requires twice the size, since a record that would wrap around leaves the ring's end unused. */
static bool fits(queue *self, uint64_t size, uint64_t limit) {
    if (!has_ring(self))
        return false;
    restart_if_empty(self);
    uint64_t read = larger(ACQUIRE(self->counts->read), PEEK(self->counts->restart));
    return PEEK(self->counts->written) - read + self->promised + 2 * size <= limit;
}

static void write_record(queue *self, record_type type, uint64_t target, const pyroctx_event *event,
                         uint64_t size) {
    uint64_t position = PEEK(self->counts->written), room = QUEUE_BYTES - position % QUEUE_BYTES;
    if (size > room) {
        uint32_t skip[] = {(uint32_t)room, SKIP_TO_START};
        memcpy(self->ring + position % QUEUE_BYTES, skip, sizeof skip);
        position += room;
    }
    record *made = (record *)(self->ring + position % QUEUE_BYTES);
    *made =
        (record){(uint32_t)size,    type,          event->kind,   event->path,    event->thread_id,
                 event->track,      event->device, {0},           target,         event->time_ns,
                 event->elapsed_ns, event->id,     event->nbytes, event->span_id, event->parent_id};
    const pyroctx_label *const *labels[] = LABELS_OF(event);
    char *text = made->text;
    for (int i = 0; i < LABELS; i++) {
        const pyroctx_label *name = *labels[i];
        if (name && goes_by_id(self, name)) {
            made->labels[i] = -(int32_t)name->id;
        } else if (name) {
            made->labels[i] = (int32_t)name->size + 1;
            text = mempcpy(text, name->text, name->size + 1);
        }
    }
    PUBLISH(self->counts->written, position + size);
}

/* Sends the path and its ancestors to the other process, outermost first and each only once. */
static bool send_path(queue *self, uint32_t path, uint64_t limit) {
    while (path > PYROCTX_OVERFLOW && !self->paths[path]) {
        uint32_t next = path, above;
        while ((above = path_nodes[next].parent) > PYROCTX_OVERFLOW && !self->paths[above])
            next = above;
        const path_node *node = &path_nodes[next];
        pyroctx_event event = {
            .kind = node->kind, .path = next, .id = above, .name = pyroctx_label_of(node->label)};
        uint64_t size = size_of(self, &event);
        if (!fits(self, size, limit))
            return false;
        write_record(self, PATH, 0, &event, size);
        self->paths[next] = true;
    }
    return true;
}

uint64_t pyroctx_bus_queue_send(queue *self, parcel what) {
    uint64_t size = size_of(self, what.event);
    uint64_t limit = QUEUE_BYTES - (what.event->kind == PYROCTX_DEALLOCATE ? 0 : FREES_BYTES);
    pthread_mutex_lock(&self->lock);
    bool sent = (!what.with_path || !self->paths || send_path(self, what.event->path, limit)) &&
                fits(self, size * (what.now + what.end_later), limit);
    if (sent && what.now)
        write_record(self, BEGIN_OR_INSTANT, what.target, what.event, size);
    if (sent && what.end_later)
        self->promised += 2 * size;
    pthread_mutex_unlock(&self->lock);
    return !sent ? 0 : what.end_later ? 2 * size : QUEUE_NO_TICKET;
}

bool pyroctx_bus_queue_send_end(queue *self, parcel what, uint64_t ticket) {
    uint64_t size = size_of(self, what.event);
    pthread_mutex_lock(&self->lock);
    self->promised -= ticket == QUEUE_NO_TICKET ? 0 : ticket;
    bool sent = 2 * size <= ticket || fits(self, size, QUEUE_BYTES);
    if (sent)
        write_record(self, END, what.target, what.event, size);
    pthread_mutex_unlock(&self->lock);
    return sent;
}

void pyroctx_bus_queue_cancel_end(queue *self, uint64_t ticket) {
    pthread_mutex_lock(&self->lock);
    self->promised -= ticket;
    pthread_mutex_unlock(&self->lock);
}

static uint32_t own_path(const queue *self, uint64_t path) {
    return self->paths && path > PYROCTX_OVERFLOW ? self->paths[path] : (uint32_t)path;
}

static bool read_record(queue *self, const record *sent, queue_reader *reader, void *context) {
    if (sent->type == PATH) {
        const pyroctx_label *name = pyroctx_intern(sent->text, (size_t)sent->labels[0] - 1);
        self->paths[sent->path] = pyroctx_child_path(own_path(self, sent->id), name, sent->kind);
        pyroctx_release(name);
        return true;
    }
    pyroctx_event event = {
        .kind = sent->kind,
        .path = own_path(self, sent->path),
        .thread_id = sent->thread_id,
        .time_ns = sent->time_ns,
        .elapsed_ns = sent->elapsed_ns,
        .id = sent->id,
        .nbytes = sent->nbytes,
        .track = sent->track,
        .device = sent->device,
        .span_id = sent->span_id,
        .parent_id = sent->parent_id,
    };
    const pyroctx_label **labels[] = LABELS_OF(&event);
    pyroctx_label spelt_out[LABELS];
    const char *text = sent->text;
    for (int i = 0; i < LABELS; i++) {
        if (sent->labels[i] < 0) {
            *labels[i] = pyroctx_label_of((uint32_t)-sent->labels[i]);
        } else if (sent->labels[i]) {
            spelt_out[i] = (pyroctx_label){PYROCTX_OVERFLOW, (uint32_t)sent->labels[i] - 1, text};
            *labels[i] = &spelt_out[i];
            text += sent->labels[i];
        }
    }
    return reader(sent->target, sent->type == END, &event, context);
}

size_t pyroctx_bus_queue_read(queue *self, size_t most, queue_reader *reader, void *context) {
    uint64_t last = ACQUIRE(self->counts->written);
    uint64_t position = larger(PEEK(self->counts->read), PEEK(self->counts->restart));
    if (position > last) /* the writer restarted just now */
        return 0;
    const char *ring = position < last ? self->ring : NULL;
    size_t count = 0;
    for (bool go_on = true; go_on && position < last && count < most; count++) {
        const record *sent = (const record *)(ring + position % QUEUE_BYTES);
        go_on = sent->type == SKIP_TO_START || read_record(self, sent, reader, context);
        if (self->ring != ring) /* a hook forked, and this is the child, whose queue is new */
            return count;
        position += sent->size;
    }
    PUBLISH(self->counts->read, position);
    return count;
}
