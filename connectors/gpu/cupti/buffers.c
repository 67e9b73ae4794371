/* Manages the buffers that CUPTI fills, and reads their records. CUPTI may return a buffer on any
 * thread and with its locks held, so that callback only queues the buffer. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "../../demangle.h"
#include "parts.h"

/* A buffer holds about 4,800 kernels. Past the limit CUPTI drops records, and counts them. */
enum { BUFFER_BYTES = 1 << 20, MAX_BUFFERS = 256 };

typedef struct {
    uint8_t *bytes;
    size_t valid;
    uint64_t turn; /* the order in which CUPTI returned the buffers */
    enum { FREE, LENT, FULL } state;
    uint64_t lent_ns;
} buffer;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static buffer buffers[MAX_BUFFERS];
static size_t count;
static uint64_t turns;

/* With the lock held. Returns the first buffer in this state; for FULL, the first to be
 * returned. */
static buffer *first(unsigned state) {
    buffer *found = NULL;
    for (buffer *each = buffers; each < buffers + count; each++)
        if (each->state == state && (!found || (state == FULL && each->turn < found->turn)))
            found = each;
    return found;
}

void buffers_lend(uint8_t **bytes, size_t *size, size_t *most_records) {
    pthread_mutex_lock(&lock);
    buffer *lent = first(FREE);
    if (!lent && count < MAX_BUFFERS && (buffers[count].bytes = malloc(BUFFER_BYTES)))
        lent = &buffers[count++];
    if (lent) {
        lent->state = LENT;
        lent->lent_ns = pyroctx_now();
    }
    pthread_mutex_unlock(&lock);
    *bytes = lent ? lent->bytes : NULL;
    *size = lent ? BUFFER_BYTES : 0;
    *most_records = 0;
}

/* A buffer that is not ours was lent by an earlier profiler, and is left alone. */
void buffers_take_back(void *context, uint32_t stream, uint8_t *bytes, size_t size, size_t valid) {
    (void)context, (void)stream, (void)size;
    pthread_mutex_lock(&lock);
    for (buffer *each = buffers; each < buffers + count; each++)
        if (each->bytes == bytes)
            *each = (buffer){bytes, valid, turns++, FULL, each->lent_ns};
    pthread_mutex_unlock(&lock);
}

bool buffers_lent(uint64_t before_ns) {
    bool any = false;
    pthread_mutex_lock(&lock);
    for (const buffer *each = buffers; each < buffers + count; each++)
        any |= each->state == LENT && each->lent_ns <= before_ns;
    pthread_mutex_unlock(&lock);
    return any;
}

bool buffers_half_used(void) {
    size_t used = 0;
    pthread_mutex_lock(&lock);
    for (const buffer *each = buffers; each < buffers + count; each++)
        used += each->state != FREE;
    pthread_mutex_unlock(&lock);
    return used > MAX_BUFFERS / 2;
}

void buffers_give_up(void) {
    size_t kept = 0;
    pthread_mutex_lock(&lock);
    for (const buffer *each = buffers; each < buffers + count; each++)
        if (each->state != LENT)
            buffers[kept++] = (buffer){.bytes = each->bytes, .state = FREE};
    count = kept;
    pthread_mutex_unlock(&lock);
}

uint64_t buffers_read_until(uint64_t now) {
    pthread_mutex_lock(&lock);
    for (const buffer *each = buffers; each < buffers + count; each++)
        if (each->state != FREE && each->lent_ns < now)
            now = each->lent_ns;
    pthread_mutex_unlock(&lock);
    return now;
}

const pyroctx_label *buffers_label(const char *text) {
    const pyroctx_label *label = pyroctx_intern(text, strlen(text));
    uint32_t id = label->id;
    pyroctx_release(label);
    return pyroctx_label_of(id);
}

static const pyroctx_label *kernel_name(const char *symbol) {
    if (!symbol)
        return buffers_label("(unnamed kernel)");
    return buffers_label(strncmp(symbol, "_Z", 2) == 0 ? demangled(symbol) : symbol);
}

static const pyroctx_label *copy_name(const copy_record *copy) {
    static const char *const names[ACTIVITY_MEMCPY_KIND_PTOP + 1] = {
        "Memcpy",      "Memcpy HtoD", "Memcpy DtoH", "Memcpy HtoA", "Memcpy AtoH", "Memcpy AtoA",
        "Memcpy AtoD", "Memcpy DtoA", "Memcpy DtoD", "Memcpy HtoH", "Memcpy PtoP"};
    if (copy->kind == ACTIVITY_KIND_MEMSET)
        return buffers_label("Memset");
    return buffers_label(names[copy->copyKind <= ACTIVITY_MEMCPY_KIND_PTOP ? copy->copyKind : 0]);
}

static void read_record(const void *record, void (*each)(pyroctx_event *, uint32_t, uint64_t)) {
    const kernel_record *kernel = record;
    const copy_record *copy = record;
    const peer_copy_record *peer_copy = record;
    uint32_t kind = *(const uint32_t *)record;
    pyroctx_event work = {.kind = PYROCTX_GPU};
    if (kind == ACTIVITY_KIND_CONCURRENT_KERNEL) {
        work.name = kernel_name(kernel->name);
        work.time_ns = kernel->start;
        work.device = kernel->deviceId + 1;
        work.track = kernel->streamId;
        each(&work, kernel->correlationId, kernel->end);
    } else if (kind == ACTIVITY_KIND_MEMCPY || kind == ACTIVITY_KIND_MEMSET ||
               kind == ACTIVITY_KIND_MEMCPY2) {
        work.name = copy_name(copy);
        work.time_ns = copy->start;
        work.device = copy->deviceId + 1;
        work.track = copy->streamId;
        work.nbytes = copy->bytes;
        bool peer = kind == ACTIVITY_KIND_MEMCPY2;
        each(&work, peer ? peer_copy->correlationId : copy->correlationId, copy->end);
    }
}

void buffers_read(void (*each)(pyroctx_event *work, uint32_t id, uint64_t end_ns)) {
    pthread_mutex_lock(&lock);
    /* Skip buffers that are returned during the loop, or it might never end. */
    uint64_t until = turns;
    for (buffer *full; (full = first(FULL)) && full->turn < until; full->state = FREE) {
        pthread_mutex_unlock(&lock);
        void *record = NULL;
        while (full->valid && cupti.ActivityGetNextRecord(full->bytes, full->valid, &record) == 0)
            read_record(record, each);
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
}
