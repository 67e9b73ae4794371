/* Events on their way to Python tools, from threads that cannot run Python: those of a C library in
 * a Python program, and all threads of a C program, whose Python tools run in a helper process.
 *
 * It is a ring of records. Any thread may write, in turns, and none waits for the reader: what does
 * not fit is dropped. One thread at a time may read. */
#ifndef PYROCTX_QUEUE_H
#define PYROCTX_QUEUE_H

#include "bus.h"

enum { QUEUE_BYTES = 32 << 20 };

/* These count bytes, and only grow. */
typedef struct {
    _Alignas(128) _Atomic uint64_t written;
    _Atomic uint64_t restart; /* the writer found the ring empty, and went on from here */
    _Alignas(128) _Atomic uint64_t read;
} queue_counts;

typedef struct {
    queue_counts *counts;
    char *ring;
    pthread_mutex_t lock;
    uint64_t promised; /* the room that is kept for the ends of open spans */
    /* Only between two processes, by the writer's path id. For the writer, whether it has sent the
     * path; for the reader, its own id for it. */
    uint32_t *paths;
} queue;

/* What to send. `target` says for which tool, in whatever way writer and reader agree on. */
typedef struct {
    const pyroctx_event *event;
    uint64_t target;
    bool now;       /* the event itself, a begin or an instant */
    bool end_later; /* keep room for its end, so that the stream stays balanced */
    bool with_path;
} parcel;

/* Maps a queue that two processes share through `file`. The reader goes first, and gives the file
 * its size. Returns false and sets errno on failure. */
PYROCTX_API bool pyroctx_bus_queue_share(queue *queue, int file, bool reads);
void queue_unshare(queue *queue);

/* Returns 0 if there was no room. Otherwise, give the result to one of the next two if
 * `end_later` was set. */
PYROCTX_API uint64_t pyroctx_bus_queue_send(queue *queue, parcel what);
/* `ticket` may be QUEUE_NO_TICKET, and only then can the end fail to fit. */
PYROCTX_API bool pyroctx_bus_queue_send_end(queue *queue, parcel what, uint64_t ticket);
PYROCTX_API void pyroctx_bus_queue_cancel_end(queue *queue, uint64_t ticket);
enum { QUEUE_NO_TICKET = 1 };

/* Gets each event, whose labels last for that call. Returns false to stop after this one. */
typedef bool queue_reader(uint64_t target, bool ends, pyroctx_event *event, void *context);
/* Reads what is there now, up to `most` records, and returns how many. */
PYROCTX_API size_t pyroctx_bus_queue_read(queue *queue, size_t most, queue_reader *reader,
                                          void *context);

/* Also true while the last events are being read. */
static inline bool queue_has_events(queue_counts *counts) {
    return PEEK(counts->written) != PEEK(counts->read);
}

#endif
