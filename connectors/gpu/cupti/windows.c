/* Switches measuring on and off, for the windows of a duty and for a long pause. A background
 * thread does the switching, mostly while a thread of the program waits at the begin of a step, or
 * in pause() or resume(). */
#include "../background.h"
#include "parts.h"

enum {
    READ_MS = 250,              /* how often records are read, for live readers and killed jobs */
    PAUSE_WAITS_NS = 250000000, /* the wait for the device; if still busy, CUPTI stays attached */
    STANDS_STILL_NS = 1000000000,
    MAX_VAIN_WAITS = 3,
    MAX_LAUNCHES = 200000, /* fewer than launches.c can hold */
};

/* If no step has come for this long, the begin of any span serves as one. */
#define OVERDUE_NS 10000000000u

#define ENDLESS "some device work has not ended, and a detach would wait for it"

enum {
    STOPPED,   /* the driver has not started, or the source has finished */
    MEASURING, /* without a duty, this is one long window */
    DRAINING,  /* the window has closed, but its work may still be running */
    RESTING,   /* everything is sent; CUPTI is detached as soon as that is safe */
};

/* Guards the non-atomic variables, and every change of `state` except that from MEASURING. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int state;
static _Atomic bool sampling; /* true with a duty below 1 */
static _Atomic uint64_t closed_ns, launch_count;
static _Atomic bool tried_to_detach;
/* Launches of the window that have not returned, and so may have no record yet. */
static _Atomic int launching;
static __thread bool launches_here;
static windows_options options;
static uint64_t opened_ns, settled_ns, number, attach_ns;
/* The time since which a detach or an attach has been waiting for a step; or 0. */
static _Atomic uint64_t no_step_since_ns;
static _Atomic bool gave_up_waiting;
static int vain_waits; /* consecutive waits in which the device did not become idle */
static bool announced, said_stays, said_taken;
static _Atomic bool locked_out; /* by another profiler, until the next resume */
static background worker;

bool windows_prepare(windows_options given) {
    sampling = false;
    if (given.duty < 1 && !(steps_prepare() && coverage_prepare(given.hears_all_calls)))
        return false;
    options = given;
    number = launch_count = attach_ns = settled_ns = 0;
    tried_to_detach = false;
    launching = vain_waits = no_step_since_ns = gave_up_waiting = 0;
    standstill_reset();
    announced = said_stays = said_taken = locked_out = false;
    schedule_start(given.duty, given.window_ns);
    pauses_start(given.window_ns);
    /* The first window is open already, for the spans that start the driver. */
    if ((sampling = given.duty < 1))
        coverage_open();
    return true;
}

double windows_duty(void) {
    return options.duty;
}

static const char *why_attached(void) {
    const char *why = attachment_why_stay();
    if (!why && gave_up_waiting)
        return "it detaches at the begin of a region, on the thread that launches any CUDA graphs,"
               " and none came";
    return why;
}

/* Does not take `lock`, so that a step never waits for it. */
static void close_window(void) {
    static pthread_mutex_t closing = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&closing);
    if (state == MEASURING) {
        closed_ns = pyroctx_now();
        if (sampling) {
            coverage_close();
            schedule_closed(closed_ns, why_attached());
        }
        state = DRAINING;
        background_wake(&worker);
    }
    pthread_mutex_unlock(&closing);
}

static void open_window(void) {
    uint64_t began = pyroctx_now();
    bool attaches = !attachment_held();
    const char *error = attachment_attach(true);
    opened_ns = pyroctx_now();
    schedule_opened(opened_ns);
    if (error) {
        if (!said_taken)
            pyroctx_warn("gpu misses device work until it can attach again: %s.", error);
        said_taken = locked_out = true;
        if (sampling)
            schedule_closed(opened_ns + schedule_window_ns(), false);
        return;
    }
    if (attaches)
        no_step_since_ns = 0;
    attach_ns = attaches ? opened_ns - began : 0;
    launch_count = settled_ns = 0;
    tried_to_detach = false;
    if (sampling)
        coverage_open();
    else /* an attach waits for the device, so the lost time can end long after the pause */
        pyroctx_emit(&(pyroctx_event){.kind = PYROCTX_LOST,
                                      .id = PYROCTX_DEVICE_BUSY,
                                      .time_ns = closed_ns,
                                      .elapsed_ns = opened_ns - closed_ns});
    state = MEASURING;
}

/* Returns why CUPTI must stay attached, or null if it may detach. With a duty, the window's event
 * carries the text to the report. With no duty, it is printed once. */
static const char *say_why_attached(void) {
    static char text[256];
    const char *why = why_attached();
    if (!why)
        return NULL;
    snprintf(text, sizeof text, "gpu stays attached %s, at its full cost: %s.",
             sampling ? "between its windows" : "during pause()", why);
    if (!said_stays && !sampling)
        pyroctx_warn("%s", text);
    said_stays = true;
    return text;
}

/* Sends an empty window, so that a job killed early, or a session between two windows, reports
 * unknown times and not zeros. */
static void announce(void) {
    const char *stays = say_why_attached();
    pyroctx_emit(&(pyroctx_event){.kind = PYROCTX_WINDOW,
                                  .time_ns = pyroctx_now(),
                                  .amount = options.duty,
                                  .space = stays ? buffers_label(stays) : NULL});
    announced = true;
}

static void send_window(bool forced) {
    const char *stays = say_why_attached();
    uint64_t from = number ? opened_ns : schedule_first_launch(opened_ns);
    pyroctx_emit(&(pyroctx_event){.kind = PYROCTX_WINDOW,
                                  .time_ns = from,
                                  .elapsed_ns = closed_ns > from ? closed_ns - from : 1,
                                  .id = ++number,
                                  .amount = options.duty,
                                  .space = stays ? buffers_label(stays) : NULL});
    coverage_send();
    records_finish(forced);
    if (forced)
        attachment_stay(ENDLESS);
    state = RESTING;
}

/* Returns whether all records that must be sent have arrived. If so, it also sends a closed
 * window. */
static bool drain(void) {
    if (!sampling)
        return records_have_arrived(UINT64_MAX);
    if (state != DRAINING)
        return true;
    if (!settled_ns && launching <= 0)
        settled_ns = pyroctx_now();
    bool arrived = settled_ns && records_have_arrived(settled_ns);
    if (arrived || pyroctx_now() > closed_ns + LONGEST_STEP_NS)
        send_window(!arrived);
    return arrived;
}

/* Whether CUPTI has returned every buffer, and no thread is about to ask for another. */
static bool is_quiet(void) {
    if (!drain() || calls_under_way() || calls_capturing())
        return false;
    if (sampling)
        records_discard(false);
    return !buffers_lent(UINT64_MAX);
}

/* Blocks other threads' launches until `done` or the deadline. CUPTI returns a buffer only when all
 * its work is done, so new launches would delay that. */
static bool hold_others_until(bool (*done)(void), uint64_t until_ns) {
    bool is_done;
    standstill_hold_others(until_ns + STANDS_STILL_NS);
    do
        background_nap(); /* the first nap lets busy threads reach their stop */
    while (!(is_done = done()) && pyroctx_now() < until_ns);
    return is_done;
}

static void detach(request asked) {
    bool quiet = hold_others_until(is_quiet, asked.until_ns);
    uint64_t began = pyroctx_now();
    vain_waits = quiet ? 0 : vain_waits + 1;
    if (vain_waits == MAX_VAIN_WAITS && sampling)
        attachment_stay("the device does not fall idle between steps, and a detach waits for that");
    if (quiet && !sampling)
        records_finish(false);
    bool detached = quiet && attachment_detach(asked.thread);
    standstill_hold_others(0);
    if (!detached) {
        tried_to_detach = !quiet; /* if only a capture was in the way, retry: it ends soon */
        return;
    }
    if (!sampling)
        closed_ns = began;
    state = RESTING;
    no_step_since_ns = gave_up_waiting = 0;
    if (attach_ns)
        schedule_switch_took(attach_ns + pyroctx_now() - began);
}

static void grant(request asked) {
    bool unwanted = sampling ? state != MEASURING : !pyroctx_enabled();
    if (asked.what == OPEN && state == RESTING)
        open_window();
    else if (asked.what == DETACH && unwanted && attachment_may_detach(asked.thread))
        detach(asked);
}

/* Opens and closes windows by time, for a program that has no steps, or has left them. It never
 * attaches or detaches: on an H200, doing so while PyTorch was starting up on another thread
 * corrupted the heap. */
static void go_by_the_clock(uint64_t now) {
    if (state == MEASURING) {
        if (pauses_in_long_one(now) || buffers_half_used() || schedule_closes_by_clock(now))
            close_window();
        return;
    }
    bool held = attachment_held();
    bool due = state == RESTING && pyroctx_enabled() && schedule_opens_by_clock(now);
    if (!no_step_since_ns && (due || (held && schedule_no_step_came(closed_ns, now))))
        no_step_since_ns = now;
    if (held && no_step_since_ns && now > no_step_since_ns + LONGEST_STEP_NS)
        gave_up_waiting = true;
    if (held && due)
        open_window();
}

static long next_look_ms(void) {
    uint64_t ns = state == DRAINING ? (pyroctx_now() - closed_ns) / 4
                  : sampling        ? schedule_window_ns() / 2
                                    : UINT64_MAX;
    return ns < READ_MS * 1000000ull ? (long)(ns / 1000000) + 1 : READ_MS;
}

static void look(void *unused) {
    (void)unused;
    pthread_mutex_lock(&lock);
    if (sampling && !announced)
        announce();
    request asked;
    if (standstill_asked(&asked)) {
        grant(asked);
        standstill_over();
    } else if (sampling) {
        go_by_the_clock(pyroctx_now());
    } else if (state == MEASURING) {
        records_send_finished();
        if (options.detaches && pauses_in_long_one(pyroctx_now()))
            say_why_attached();
    } else if (pyroctx_enabled() && !locked_out) {
        open_window(); /* another process has resumed us, which sends no event */
    }
    if (state == DRAINING)
        drain();
    else if (state == RESTING && attachment_held())
        records_discard(false);
    worker.period_ms = next_look_ms();
    pthread_mutex_unlock(&lock);
}

const char *windows_start(void) {
    pthread_mutex_lock(&lock);
    if (sampling && attachment_why_stay()) {
        pyroctx_warn("gpu stays attached and measures all the time, whatever PYROCTX_GPU_DUTY"
                     " says, since it cannot detach: %s.",
                     attachment_why_stay());
        sampling = false;
        said_stays = true;
    }
    launches_clear();
    records_start(sampling);
    bool waits = options.detaches && pauses_in_own_one() && !attachment_why_stay();
    const char *error = waits ? NULL : attachment_attach(false);
    if (!error) {
        closed_ns = opened_ns = pyroctx_now();
        state = waits ? RESTING : MEASURING;
        background_start(&worker, look, NULL, next_look_ms());
    }
    pthread_mutex_unlock(&lock);
    return error;
}

void windows_watch_allocations(void) {
    pthread_mutex_lock(&lock);
    attachment_watch_allocations();
    if (state == RESTING)
        open_window();
    pthread_mutex_unlock(&lock);
}

void windows_pause(void) {
    bool looks_long = pauses_begin() && options.detaches;
    if (!looks_long || state == STOPPED || !attachment_may_detach(pthread_self()))
        return;
    if (sampling)
        close_window();
    standstill_ask(&worker, DETACH, pyroctx_now() + PAUSE_WAITS_NS);
}

/* With no duty, the program must not launch anything before CUPTI is attached again. */
static void wait_until_measuring(void) {
    uint64_t until = pyroctx_now() + BACKGROUND_PATIENCE_NS;
    while ((state > MEASURING || standstill_under_way()) && !locked_out && worker.running &&
           pyroctx_now() < until)
        standstill_ask(&worker, OPEN, until);
}

void windows_resume(void) {
    pauses_end();
    locked_out = false;
    uint64_t now = pyroctx_now();
    if (!sampling)
        wait_until_measuring();
    else if (state == RESTING && !attachment_held() && schedule_opens_at_step(now))
        standstill_ask(&worker, OPEN, now + STANDS_STILL_NS);
}

/* Requests a detach or a new window, if one is due. Call at the begin of a span between windows. */
static void switch_here(const pyroctx_event *span) {
    int found = state;
    if (found <= MEASURING || standstill_under_way() ||
        attachment_needs_other_thread(pthread_self()))
        return;
    /* Allow for a device that is a step or two behind. If that times out, the detach is not
     * retried. */
    uint64_t until = span->time_ns + STANDS_STILL_NS + 2 * steps_last_ns(span->path);
    if (!schedule_is_owed() && attachment_may_detach(pthread_self()) &&
        !atomic_exchange(&tried_to_detach, true))
        standstill_ask(&worker, DETACH, until);
    else if (found == RESTING && schedule_opens_at_step(span->time_ns))
        standstill_ask(&worker, OPEN, until);
}

static void at_step(const pyroctx_event *span, step_sort sort) {
    if (no_step_since_ns && !attachment_needs_other_thread(pthread_self()))
        no_step_since_ns = 0;
    if (sort == NEW_STEP)
        schedule_new_step(span->path, state <= MEASURING, span->time_ns);
    if (state != MEASURING)
        switch_here(span);
    else if (schedule_closes_at_step(span->path, span->time_ns))
        close_window();
}

static bool may_stand_in_for_a_step(const pyroctx_event *span) {
    uint64_t since = no_step_since_ns;
    return since && (span->parent == PYROCTX_ROOT || span->time_ns > since + OVERDUE_NS);
}

static bool is_followed(const pyroctx_event *span) {
    return span->path != PYROCTX_OVERFLOW && span->path < MAX_FOLLOWED_PATHS;
}

uint64_t windows_begin(const pyroctx_event *span) {
    if (!sampling) {
        if (state > MEASURING) /* another process has resumed us */
            wait_until_measuring();
        return 0;
    }
    if (!is_followed(span))
        return 0;
    step_sort sort = steps_begin(span, schedule_window_ns());
    if (sort != NO_STEP)
        at_step(span, sort);
    else if (may_stand_in_for_a_step(span))
        switch_here(span);
    bool full = false;
    uint64_t token = state <= MEASURING ? coverage_begin(span, &full) : 0;
    if (full && schedule_has_begun())
        close_window();
    else if (full)
        coverage_open();
    return token;
}

void windows_end(const pyroctx_event *span, uint64_t token) {
    if (!sampling || !is_followed(span))
        return;
    if (token)
        coverage_end(span, token);
    steps_end(span);
}

void windows_launch(launch *made, uint32_t owner_id) {
    made->heard = pyroctx_enabled();
    if (!sampling)
        return;
    launching += !launches_here; /* must come before `state` is read */
    launches_here = true;
    if ((made->outside = state != MEASURING)) {
        made->heard = false;
        windows_call_returns();
    }
    if (!made->heard)
        return;
    schedule_launched();
    made->call = coverage_of_launch(made->path, owner_id);
    if (++launch_count == MAX_LAUNCHES)
        close_window();
}

void windows_call_returns(void) {
    if (launches_here)
        launching--;
    launches_here = false;
}

/* Closes the current window if it is open, and sends it if it has not been sent. */
static void finish_window(void) {
    close_window();
    uint64_t until = pyroctx_now() + BACKGROUND_PATIENCE_NS;
    while (!hold_others_until(drain, pyroctx_now() + PAUSE_WAITS_NS) && state == DRAINING) {
        standstill_hold_others(0);
        if (pyroctx_now() > until || driver_faulted(&cuda))
            send_window(true);
        background_nap();
    }
    standstill_hold_others(0);
}

void windows_flush(void) {
    pthread_mutex_lock(&lock);
    if (state != STOPPED)
        records_name_devices_again();
    if (sampling && state != STOPPED) {
        /* Several windows have passed with no chance to detach, so the report should say so. */
        gave_up_waiting |= no_step_since_ns && number > 1 && attachment_held();
        announce();
        finish_window();
    } else if (state == MEASURING) {
        records_wait();
    }
    pthread_mutex_unlock(&lock);
}

void windows_stop(bool process_exits) {
    background_stop(&worker);
    pthread_mutex_lock(&lock);
    if (sampling)
        finish_window();
    else if (state == MEASURING)
        records_wait();
    if (sampling && !process_exits && attachment_may_detach(pthread_self()))
        detach((request){DETACH, pthread_self(), pyroctx_now() + STANDS_STILL_NS});
    state = STOPPED;
    if (attachment_held()) {
        attachment_stop_recording();
        sampling ? records_discard(true) : records_finish(true);
        attachment_release();
    }
    pthread_mutex_unlock(&lock);
}

void windows_forked(bool usable) {
    pthread_mutex_init(&lock, NULL);
    coverage_forked();
    standstill_reset();
    worker = (background){0};
    state = STOPPED;
    if (usable && sampling)
        windows_prepare(options);
    else
        sampling = false;
}
