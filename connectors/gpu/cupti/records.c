/* CUPTI's records of finished work, joined with their launches and sent to the bus. */
#include "../background.h"
#include "parts.h"

enum { GRACE_NS = 200000000 };

/* Guards the reading of buffers and all below. CUPTI's callbacks never take it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t named_devices, dropped_so_far;
static bool any_arrived;
/* With a duty, records are held until their window ends, when its covered calls are known. */
static bool in_windows;

void records_start(bool windows) {
    in_windows = windows;
    named_devices = 0;
}

static void send_lost(uint64_t count) {
    pyroctx_event lost = {
        .kind = PYROCTX_LOST, .id = PYROCTX_GPU, .nbytes = count, .time_ns = pyroctx_now()};
    if (count)
        pyroctx_emit(&lost);
}

static void send_work(pyroctx_event *work, uint32_t id, uint64_t end_ns) {
    launch from = {.heard = true};
    launches_finish(id, &from);
    any_arrived = true;
    /* A launch that was in progress at the attach has a record, but we got no callback for it. */
    if (from.outside || (in_windows && !from.thread_id && calls_came_back()))
        return;
    if (!work->time_ns || end_ns < work->time_ns) {
        send_lost(from.heard);
        return;
    }
    work->kind = from.heard ? PYROCTX_GPU : PYROCTX_DEVICE_BUSY;
    work->elapsed_ns = end_ns - work->time_ns;
    work->path = from.path;
    work->parent = in_windows ? coverage_outside(from.call, from.path) : PYROCTX_ROOT;
    work->thread_id = from.thread_id;
    driver_declare(&cuda, work->device - 1, &named_devices);
    pyroctx_emit(work);
}

static void send(uint32_t flush_flags) {
    size_t dropped = 0;
    uint64_t began = pyroctx_now();
    cupti.ActivityFlushAll(flush_flags);
    cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped);
    pthread_mutex_lock(&lock);
    buffers_read(send_work);
    send_lost(dropped);
    dropped_so_far += dropped;
    pyroctx_emit(&(pyroctx_event){.kind = PYROCTX_CAUGHT_UP, .time_ns = buffers_read_until(began)});
    pthread_mutex_unlock(&lock);
}

void records_send_finished(void) {
    send(0);
}

static void discard(pyroctx_event *work, uint32_t id, uint64_t end_ns) {
    (void)work, (void)end_ns;
    launches_finish(id, &(launch){0});
}

void records_discard(bool forced) {
    cupti.ActivityFlushAll(forced ? ACTIVITY_FLAG_FLUSH_FORCED : 0);
    pthread_mutex_lock(&lock);
    buffers_read(discard);
    pthread_mutex_unlock(&lock);
}

bool records_have_arrived(uint64_t before_ns) {
    if (in_windows)
        cupti.ActivityFlushAll(0);
    else
        send(0);
    return !buffers_lent(before_ns);
}

/* Waits without a synchronising call, which could break a capture or hang on an endless kernel. */
void records_wait(void) {
    static uint32_t given_up_at; /* a launch's id: we wait only once for an endless kernel */
    uint64_t began = pyroctx_now();
    uint32_t last = launches_last();
    while (!records_have_arrived(UINT64_MAX)) {
        /* Wait only briefly while another thread keeps launching, since the work may never end. */
        bool patient = launches_last() == last && (!last || last != given_up_at);
        if (driver_faulted(&cuda) ||
            pyroctx_now() - began > (patient ? BACKGROUND_PATIENCE_NS : GRACE_NS)) {
            given_up_at = last;
            return;
        }
        background_nap();
    }
}

void records_name_devices_again(void) {
    pthread_mutex_lock(&lock);
    driver_declare_again(&cuda, named_devices);
    pthread_mutex_unlock(&lock);
}

void records_finish(bool forced) {
    send(forced ? ACTIVITY_FLAG_FLUSH_FORCED : 0);
    /* This also finds losses that CUPTI does not count, as when another profiler took the
     * buffers. */
    uint64_t missing = launches_take_missing();
    pthread_mutex_lock(&lock);
    send_lost(missing > dropped_so_far ? missing - dropped_so_far : 0);
    if (missing > dropped_so_far && !any_arrived)
        attachment_stay("another profiler takes CUPTI's records");
    dropped_so_far = 0;
    any_arrived = false;
    pthread_mutex_unlock(&lock);
}

void records_forked(void) {
    pthread_mutex_init(&lock, NULL);
}
