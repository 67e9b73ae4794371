/* The parts of the source `gpu` on CUPTI.
 *
 * A callback on each launch saves the region under the launch's correlation id. CUPTI later fills
 * buffers with records of finished work, which carry that id. All state is process-wide, since
 * CUPTI allows one subscriber. Any thread may call, unless a comment says otherwise. */
#ifndef PYROCTX_CUPTI_PARTS_H
#define PYROCTX_CUPTI_PARTS_H

#include <pthread.h>

#include "../driver/driver.h"
#include "abi.h"

enum { MAX_FOLLOWED_PATHS = 1 << 18 };
/* The longest call that a window waits for, and the longest wait for a window's work. */
#define LONGEST_STEP_NS 60000000000u

/* ---- subscription.c: the source's start and end ---- */

extern cupti_calls cupti;
extern driver cuda;
/* Call after each attach, so that at exit() the source stops before CUPTI's own handlers run. */
void subscription_watch_exit(void);

/* ---- attachment.c: attaching and detaching CUPTI ----
 * One thread at a time may call the functions up to attachment_release, and any thread the rest.
 * `still` is a thread that is sure to launch nothing, or 0. */

void attachment_prepare(void);
void attachment_watch_allocations(void);
/* Makes CUPTI record all work from now on. Returns null, or what failed. Pass false for
 * `driver_runs` if the driver may still be starting, and must not be called. */
const char *attachment_attach(bool driver_runs);
/* Call while the other threads are held. Unread records are lost. False if it did not detach. */
bool attachment_detach(pthread_t still);
/* These two free CUPTI for the next profiler without a detach. */
void attachment_stop_recording(void);
void attachment_release(void);
bool attachment_held(void);
/* Whether CUPTI is attached, and a detach would be safe now. */
bool attachment_may_detach(pthread_t still);
/* Whether a detach needs a thread other than `still` to wait, because that thread uses graphs. */
bool attachment_needs_other_thread(pthread_t still);
/* Notes that the calling thread launches or changes a graph (`launched`), or creates one. */
void attachment_saw_graph(bool launched);
/* From the exit callback of each driver call. */
void attachment_call_returns(void);
/* Forbids any later detach. The first reason is kept, and its text must stay valid. */
void attachment_stay(const char *why);
const char *attachment_why_stay(void);

/* ---- calls.c: the program's calls of the driver ---- */

callback_function calls_callback;
void calls_prepare(bool detaches);
/* After each attach. */
void calls_start(void);
void calls_watch(void *subscriber, bool allocations);
/* Call after a failed detach. Disables the extra callbacks, and leaves the watched ones on. */
void calls_watch_no_others(void *subscriber);
/* Whether CUPTI has been attached again since the source's first attach. */
bool calls_came_back(void);
/* Whether a thread is in a launch, or is loading code. */
bool calls_under_way(void);
/* Whether a stream is being captured into a graph. */
bool calls_capturing(void);

/* ---- attribution.c: the region that a launch belongs to ---- */

void attribution_prepare(void);
/* Says that the calling thread is now inside this path. */
void attribution_enter(uint32_t path);
/* Returns the path for a launch by the calling thread. `key` identifies its stream; 0 if unknown.
 * `owner_id` gets the thread that is in that path. */
uint32_t attribution_of_launch(uintptr_t key, uint32_t *thread_id, uint32_t *owner_id);
void attribution_forked(void);

/* ---- launches.c: launches by correlation id ---- */

typedef struct {
    uint32_t id, path, thread_id;
    uint32_t call;     /* as coverage.c numbers them */
    bool outside;      /* launched outside every window */
    bool heard;        /* launched neither outside a window nor during a pause */
    bool needs_record; /* if no record arrives, it counts as lost */
    bool done;         /* its record has come, or none will */
} launch;

void launches_add(launch made);
/* Marks the launch as done, and copies it to `found`. An unknown id leaves `found` unchanged. */
void launches_finish(uint32_t id, launch *found);
/* The id of the last launch. */
uint32_t launches_last(void);
/* How many needed records have not come, since the last call. */
uint64_t launches_take_missing(void);
void launches_clear(void);
void launches_forked(void);

/* ---- buffers.c: buffers of records ---- */

buffer_request buffers_lend;
buffer_return buffers_take_back;
/* Whether CUPTI still holds a buffer lent by `before_ns`. After a flush, that means work is
 * running. */
bool buffers_lent(uint64_t before_ns);
bool buffers_half_used(void);
/* Call after a detach. CUPTI may still write to a buffer that it has not returned, so such buffers
 * are neither reused nor freed. */
void buffers_give_up(void);
/* A label that needs no release. Once the table is full, it is the overflow label. */
const pyroctx_label *buffers_label(const char *text);
/* Returns `now`, or the time at which the oldest unread buffer was lent. CUPTI reserves a record's
 * space at the launch, so all work that started before that time has been read. */
uint64_t buffers_read_until(uint64_t now);
/* Reads the returned buffers. `work` has its name, device, stream and start. `end_ns` is 0 if CUPTI
 * could not time it. One thread at a time. */
void buffers_read(void (*each)(pyroctx_event *work, uint32_t id, uint64_t end_ns));

/* ---- records.c: sending finished work to the bus ---- */

/* With `windows`, only records_finish sends anything. */
void records_start(bool windows);
void records_send_finished(void);
/* Drops the records made between windows. `forced` also drops those of unfinished work. */
void records_discard(bool forced);
/* Whether all work that was launched before `before_ns` is done. */
bool records_have_arrived(uint64_t before_ns);
/* Waits for all work that is under way, for a limited time. One thread at a time. */
void records_wait(void);
/* Declares the names of the devices used so far again, for a tool that started later. */
void records_name_devices_again(void);
/* Sends what is left, and counts what never came. */
void records_finish(bool forced);
void records_forked(void);

/* ---- windows.c: switching the measuring on and off ---- */

typedef struct {
    double duty;          /* 1 to measure all the time */
    uint64_t window_ns;   /* the shortest window; 0 to choose it automatically */
    bool detaches;        /* false without a duty: CUPTI then stays attached even in a pause */
    bool hears_all_calls; /* no filter samples the source's spans */
} windows_options;

/* Before any span. False when out of memory. */
bool windows_prepare(windows_options options);
double windows_duty(void);
/* Once the driver has started. Null, or what failed. */
const char *windows_start(void);
void windows_watch_allocations(void);
/* Pass the result to windows_end. Its top bit is 0. */
uint64_t windows_begin(const pyroctx_event *span);
void windows_end(const pyroctx_event *span, uint64_t token);
/* Fills in `call`, `outside` and `heard`. */
void windows_launch(launch *made, uint32_t owner_id);
void windows_call_returns(void);
void windows_pause(void);
void windows_resume(void);
/* Sends all that has been measured so far. */
void windows_flush(void);
void windows_stop(bool process_exits);
void windows_forked(bool usable);

/* ---- standstill.c: blocking the program while the background thread attaches or detaches ---- */

struct background;
typedef enum { OPEN, DETACH } wish;
typedef struct {
    wish what;
    pthread_t thread;  /* the asking thread, if it waits with no time limit; or 0 */
    uint64_t until_ns; /* the deadline for waiting for the device */
} request;

void standstill_reset(void);
bool standstill_under_way(void);
/* Asks the worker, and waits until it is done. If another thread asked first, waits for that. */
void standstill_ask(struct background *worker, wish what, uint64_t until_ns);
/* These two for the background thread. */
bool standstill_asked(request *found);
void standstill_over(void);
/* Makes threads block in standstill_call_returns until `until_ns`, or until a call with 0. */
void standstill_hold_others(uint64_t until_ns);
bool standstill_held_any(void);
void standstill_call_returns(void);

/* ---- steps.c: which spans are the program's steps ---- */

typedef enum { NO_STEP, NEW_STEP, KNOWN_STEP } step_sort;

bool steps_prepare(void);
step_sort steps_begin(const pyroctx_event *span, uint64_t window_ns);
void steps_end(const pyroctx_event *span);
/* The number of a path's calls that have begun so far, and the number that are open. */
uint64_t steps_begun(uint32_t path);
int steps_open(uint32_t path);
uint64_t steps_last_ns(uint32_t path);
/* Whether an open step is still worth waiting for after `waited_ns`. `except` may be null. */
bool steps_under_way(uint64_t waited_ns, uint64_t window_ns, bool (*except)(uint32_t path));

/* ---- schedule.c: when windows open and close ---- */

void schedule_start(double duty, uint64_t window_ns);
uint64_t schedule_window_ns(void);
/* Reports the time that one attach and one detach took together. */
void schedule_switch_took(uint64_t ns);
/* The first window's time runs from the first launch. */
void schedule_launched(void);
uint64_t schedule_first_launch(uint64_t otherwise);
bool schedule_has_begun(void);
void schedule_new_step(uint32_t path, bool in_window, uint64_t now);
/* One thread at a time, for these two. */
void schedule_opened(uint64_t now);
void schedule_closed(uint64_t now, bool stays_attached);
/* Whether a newly found step has yet to get its first window. */
bool schedule_is_owed(void);
/* Whether to stop waiting for the begin of a step. */
bool schedule_no_step_came(uint64_t since, uint64_t now);
bool schedule_opens_at_step(uint64_t now);
bool schedule_closes_at_step(uint32_t path, uint64_t now);
bool schedule_opens_by_clock(uint64_t now);
bool schedule_closes_by_clock(uint64_t now);

/* ---- pauses.c: which pauses are long ---- */

void pauses_start(uint64_t least_ns);
/* Call these at the program's pause() and resume(). The first predicts whether it will be long. */
bool pauses_begin(void);
void pauses_end(void);
bool pauses_in_own_one(void);
bool pauses_in_long_one(uint64_t now);

/* ---- coverage.c: the calls that a window covers whole ---- */

bool coverage_prepare(bool hears_all_calls);
void coverage_open(void);
void coverage_close(void);
/* Call after steps_begin. Returns a token for the end, or 0. Sets `full` if no more calls fit. */
uint64_t coverage_begin(const pyroctx_event *span, bool *full);
void coverage_end(const pyroctx_event *span, uint64_t token);
/* The number of the call around a launch, or 0. */
uint32_t coverage_of_launch(uint32_t path, uint32_t thread_id);
/* Whether the window has a call of this path from begin to end, other than the path's first. */
bool coverage_has(uint32_t path);
bool coverage_any_open(void);
/* Call these two in this order, between a close and the next open. The second returns the `parent`
 * for work that was launched under `path` in that call. */
void coverage_send(void);
uint32_t coverage_outside(uint32_t call, uint32_t path);
void coverage_forked(void);

/* ---- memory.c: device allocations ---- */

/* Call once, before the others, with the path of the source `torch`'s library. */
void memory_prepare(const char *torch_source);
void memory_allocated(const char *call, uint64_t address, uint64_t nbytes);
void memory_freed(uint64_t address);
void memory_mapped(const char *call, uint64_t address, uint64_t nbytes);
void memory_unmapped(uint64_t address, uint64_t nbytes);
void memory_forked(void);

#endif
