/* A ring in shared memory. The program's threads take turns to write, and never wait for the
 * reader or make a system call: what does not fit is dropped, and counted. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "standalone.h"

enum {
    HEADER_BYTES = 1 << 16, /* a whole page on any system */
    RING_BYTES = 32 << 20,
    FREES_BYTES = RING_BYTES / 8, /* kept for frees, whose loss would look like a leak */
    LABELS = 4,
    NO_LABEL = -1,
    BATCH = 4096,
};

/* Both count bytes, and only grow. */
typedef struct {
    _Alignas(128) _Atomic uint64_t written;
    _Alignas(128) _Atomic uint64_t read;
} header;

typedef struct {
    uint32_t size;
    uint8_t tool, ends;
    uint16_t kind;
    uint32_t thread_id, track, device;
    int32_t label_sizes[LABELS];
    uint64_t time_ns, elapsed_ns, id, nbytes;
    char text[]; /* of the labels, one after another */
} record;

typedef struct {
    uint32_t begins, ends; /* the kinds that the tool has each hook for */
    uint8_t index;
} proxy;

static header *ring;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t promised; /* to the ends of open spans, so that the stream stays balanced */
static bool in_forked_child;
static proxy proxies[MAX_TOOLS];

/* The ring is mapped twice in a row, so that a record may run over its end. */
bool ring_map(int file) {
    int access = PROT_READ | PROT_WRITE;
    char *start = mmap(NULL, HEADER_BYTES + 2 * RING_BYTES, access, MAP_SHARED, file, 0);
    if (start == MAP_FAILED)
        return false;
    ring = (header *)start;
    promised = 0;
    in_forked_child = false;
    return mmap(start + HEADER_BYTES + RING_BYTES, RING_BYTES, access, MAP_SHARED | MAP_FIXED, file,
                HEADER_BYTES) != MAP_FAILED;
}

void ring_unmap(void) {
    if (ring)
        munmap(ring, HEADER_BYTES + 2 * RING_BYTES);
    ring = NULL;
}

static record *record_at(uint64_t position) {
    return (record *)((char *)ring + HEADER_BYTES + position % RING_BYTES);
}

#define LABELS_OF(event) {&(event)->name, &(event)->space, &(event)->src_name, &(event)->src_space}

static uint64_t size_of(const pyroctx_event *event) {
    const pyroctx_label *const *labels[] = LABELS_OF(event);
    uint64_t size = sizeof(record);
    for (int i = 0; i < LABELS; i++)
        size += *labels[i] ? (*labels[i])->size : 0;
    return (size + 7) / 8 * 8;
}

/* With the lock held. */
static void write_record(const proxy *self, bool ends, const pyroctx_event *event, uint64_t size) {
    record *made = record_at(PEEK(ring->written));
    *made = (record){(uint32_t)size,   self->index,       ends,          event->kind,
                     event->thread_id, event->track,      event->device, {0},
                     event->time_ns,   event->elapsed_ns, event->id,     event->nbytes};
    const pyroctx_label *const *labels[] = LABELS_OF(event);
    char *text = made->text;
    for (int i = 0; i < LABELS; i++) {
        const pyroctx_label *name = *labels[i];
        made->label_sizes[i] = name ? (int32_t)name->size : NO_LABEL;
        if (name)
            text = mempcpy(text, name->text, name->size);
    }
    PUBLISH(ring->written, PEEK(ring->written) + size);
}

/* Returns the room that the event's end was promised: 0 if it has none, or was dropped. */
static uint64_t begin(pyroctx_tool *row, const pyroctx_event *event) {
    const proxy *self = row->context;
    if (in_forked_child)
        return 0;
    uint64_t size = size_of(event);
    uint64_t now = self->begins >> event->kind & 1 ? size : 0;
    uint64_t later = self->ends >> event->kind & 1 ? size : 0;
    uint64_t limit = RING_BYTES - (event->kind == PYROCTX_DEALLOCATE ? 0 : FREES_BYTES);
    pthread_mutex_lock(&lock);
    bool fits = PEEK(ring->written) - ACQUIRE(ring->read) + promised + now + later <= limit;
    if (fits && now)
        write_record(self, false, event, now);
    promised += fits ? later : 0;
    pthread_mutex_unlock(&lock);
    if (!fits)
        pyroctx_bus_fault(FAULT_DROPPED, 1u << ((tool *)row)->slot);
    return fits ? later : 0;
}

static void end(pyroctx_tool *row, const pyroctx_event *event, uint64_t size) {
    if (!size || in_forked_child)
        return;
    pthread_mutex_lock(&lock);
    promised -= size;
    write_record(row->context, true, event, size);
    pthread_mutex_unlock(&lock);
}

static void mark(pyroctx_tool *row, const pyroctx_event *event) {
    begin(row, event);
}

/* The ring has one writing process, since the lock is not shared. */
static void forked(pyroctx_tool *row) {
    (void)row;
    in_forked_child = true;
}

static uint32_t number(const pyroctx_tool *row, const char *key) {
    return (uint32_t)strtoul(pyroctx_setting(row, key), NULL, 10);
}

const char *ring_open_proxy(pyroctx_tool *row) {
    proxy *self = row->context = &proxies[((tool *)row)->slot];
    *self = (proxy){number(row, "begins"), number(row, "ends"), (uint8_t)number(row, "index")};
    row->abi = PYROCTX_ABI;
    row->kinds = self->begins | self->ends;
    row->flags = number(row, "fences") ? PYROCTX_NEEDS_FENCES : 0;
    row->begin = begin;
    row->end = end;
    row->mark = mark;
    row->forked = forked;
    return NULL;
}

bool pyroctx_bus_ring_create(int file) {
    return ftruncate(file, HEADER_BYTES + RING_BYTES) == 0 && ring_map(file);
}

static void deliver(pyroctx_tool *row, const record *sent, pyroctx_thread *thread) {
    pyroctx_event event = {
        .kind = sent->kind,
        .flags = PYROCTX_FROM_PYTHON,
        .thread_id = sent->thread_id,
        .time_ns = sent->time_ns,
        .elapsed_ns = sent->elapsed_ns,
        .id = sent->id,
        .nbytes = sent->nbytes,
        .track = sent->track,
        .device = sent->device,
        .thread = thread,
    };
    const pyroctx_label **labels[] = LABELS_OF(&event);
    const char *text = sent->text;
    for (int i = 0; i < LABELS; i++) {
        if (sent->label_sizes[i] != NO_LABEL) {
            *labels[i] = pyroctx_intern(text, (size_t)sent->label_sizes[i]);
            text += sent->label_sizes[i];
        }
    }
    if (sent->ends)
        row->end(row, &event, true);
    else if (PYROCTX_BIT(event.kind) & PYROCTX_SPANS)
        row->begin(row, &event);
    else
        row->mark(row, &event);
    event_drop(&event);
}

size_t pyroctx_bus_ring_deliver(tool *const *tools) {
    pyroctx_thread *thread = thread_self();
    uint64_t position = PEEK(ring->read), last = ACQUIRE(ring->written);
    size_t count = 0;
    thread_enter(thread);
    for (; position < last && count < BATCH && !thread->error; count++) {
        const record *sent = record_at(position);
        deliver(&tools[sent->tool]->public, sent, thread);
        position += sent->size;
    }
    thread_leave(thread);
    PUBLISH(ring->read, position);
    return count;
}
