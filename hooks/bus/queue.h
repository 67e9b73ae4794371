/* A queue of events for Python tools, from threads that cannot run Python. Those are a C library's
 * threads in a Python program, and all threads of a C program, whose Python tools run in a helper
 * process.
 *
 * The queue is a ring of records. Any thread may write, under the queue's lock. A writer never
 * waits for the reader: an event that does not fit is dropped. One thread at a time may read. */
#ifndef PYROCTX_QUEUE_H
#define PYROCTX_QUEUE_H

#include "bus.h"

enum { QUEUE_BYTES = 32 << 20 };

/* Positions in bytes, which only increase. */
typedef struct {
    _Alignas(128) _Atomic uint64_t written;
    _Atomic uint64_t restart; /* the writer found the ring empty, and skipped ahead to here */
    _Alignas(128) _Atomic uint64_t read;
} queue_counts;

typedef struct {
    queue_counts *counts;
    char *ring;
    pthread_mutex_t lock;
    uint64_t promised; /* bytes reserved for the ends of open spans */
    /* Used only between two processes, and indexed by the writer's path id. In the writer, it says
     * whether the path has been sent. In the reader, it holds the reader's id for the path. */
    uint32_t *paths;
} queue;

/* What to send. `target` identifies the tool, in a way that the writer and the reader agree on. */
typedef struct {
    const pyroctx_event *event;
    uint64_t target;
    bool now;       /* send the event itself, a begin or an instant */
    bool end_later; /* reserve room for its end, so that the stream stays balanced */
    bool with_path;
} parcel;

/* Maps a queue that two processes share through `file`. The reader must call this first, since it
 * sets the file's size. Returns false and sets errno on failure. */
PYROCTX_API bool pyroctx_bus_queue_share(queue *queue, int file, bool reads);
void queue_unshare(queue *queue);

/* Returns 0 if there was no room, and otherwise a ticket. If `end_later` was set, pass the ticket
 * to one of the next two functions. */
PYROCTX_API uint64_t pyroctx_bus_queue_send(queue *queue, parcel what);
/* Sends a span's end. It can fail to fit only if `ticket` is QUEUE_NO_TICKET. */
PYROCTX_API bool pyroctx_bus_queue_send_end(queue *queue, parcel what, uint64_t ticket);
PYROCTX_API void pyroctx_bus_queue_cancel_end(queue *queue, uint64_t ticket);
enum { QUEUE_NO_TICKET = 1 };

/* The callback for each event. The labels are valid only during the call. Return false to stop
 * reading. */
typedef bool queue_reader(uint64_t target, bool ends, pyroctx_event *event, void *context);
/* Reads up to `most` of the records that are queued now. Returns how many it read. */
PYROCTX_API size_t pyroctx_bus_queue_read(queue *queue, size_t most, queue_reader *reader,
                                          void *context);

/* This stays true while the last events are being read. */
static inline bool queue_has_events(queue_counts *counts) {
    return PEEK(counts->written) != PEEK(counts->read);
}

#endif
