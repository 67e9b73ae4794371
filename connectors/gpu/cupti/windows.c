/* Switches the measuring on and off: for the windows of a duty, and for a long pause.
 *
 * CUPTI waits for all work on the device when it attaches and when it detaches, and holds back
 * every launch meanwhile. In the middle of a step that could wait for ever, as for a receive whose
 * peer needs our next send. So it happens at the begin of a step, or in pause() and resume(), while
 * the program's thread stands still. A background thread does it, and the program's thread gives
 * up after a while, since it may hold a lock that the device's work needs, such as the GIL. */
#include "../background.h"
#include "parts.h"

enum {
    READ_MS = 250,              /* for readers of a running job, and for a job that is killed */
    PAUSE_WAITS_NS = 250000000, /* for the device; if that is still busy, CUPTI stays */
    STANDS_STILL_NS = 1000000000,
    MAX_LAUNCHES = 200000, /* fewer than launches.c can hold */
};

#define ENDLESS "some device work has not ended, and a detach would wait for it"

enum {
    STOPPED,   /* the driver has not started, or the source has finished */
    MEASURING, /* without a duty, this is one long window */
    DRAINING,  /* the window has closed, and the device may still be at its work */
    RESTING,   /* all is sent, and CUPTI is detached as soon as that is safe */
};

/* What a thread of the program waits for. */
enum { NOTHING, OPEN, DETACH, CLOSE_AND_DETACH };

/* Guards all that is not atomic, and each change of the state but that from MEASURING. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int state, wish;
static _Atomic bool sampling; /* by a duty */
static _Atomic uint64_t closed_ns, launch_count;
static windows_options options;
static uint64_t opened_ns, rests_since_ns, number, attach_ns;
static bool announced, said_stays, said_taken;
static _Atomic bool locked_out; /* by another profiler, until the next resume */
static background worker;

bool windows_prepare(windows_options given) {
    sampling = false;
    if (given.duty < 1 && !(steps_prepare() && coverage_prepare(given.hears_all_calls)))
        return false;
    options = given;
    number = launch_count = attach_ns = 0;
    wish = NOTHING;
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

/* Without the lock, so that a step never waits for it. */
static void close_window(void) {
    static pthread_mutex_t closing = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&closing);
    if (state == MEASURING) {
        closed_ns = pyroctx_now();
        if (sampling) {
            coverage_close();
            schedule_closed(closed_ns);
        }
        state = DRAINING;
        background_wake(&worker);
    }
    pthread_mutex_unlock(&closing);
}

static void open_window(void) {
    uint64_t began = pyroctx_now();
    if (state == RESTING)
        launches_clear(); /* a CUPTI that comes back may number them afresh */
    const char *error = attachment_record(true);
    opened_ns = pyroctx_now();
    schedule_opened(opened_ns);
    if (error) {
        if (!said_taken)
            pyroctx_warn("gpu misses device work until it can attach again: %s.", error);
        said_taken = locked_out = true;
        if (sampling)
            schedule_closed(opened_ns + schedule_window_ns());
        return;
    }
    attach_ns = opened_ns - began;
    launch_count = 0;
    if (sampling)
        coverage_open();
    else /* an attach waits for the device, so this can end long after the pause */
        pyroctx_emit(&(pyroctx_event){.kind = PYROCTX_LOST,
                                      .id = PYROCTX_DEVICE_BUSY,
                                      .time_ns = closed_ns,
                                      .elapsed_ns = opened_ns - closed_ns});
    state = MEASURING;
}

/* Null if we may detach. Else the sentence that says why not, which a window takes to the report.
 * With no windows it is printed, once. */
static const char *say_why_attached(void) {
    static char text[256];
    const char *why = attachment_why_stay();
    if (!why)
        return NULL;
    snprintf(text, sizeof text, "gpu stays attached %s, so launches stay slower: %s.",
             sampling ? "between its windows" : "during pause()", why);
    if (!said_stays && !sampling)
        pyroctx_warn("%s", text);
    said_stays = true;
    return text;
}

/* A job that is killed early, or a session between two windows, has unknown times and not zeros. */
static void announce(void) {
    pyroctx_emit(
        &(pyroctx_event){.kind = PYROCTX_WINDOW, .time_ns = pyroctx_now(), .amount = options.duty});
    announced = true;
}

static void send_window(void) {
    if (sampling) {
        const char *stays = say_why_attached();
        pyroctx_emit(
            &(pyroctx_event){.kind = PYROCTX_WINDOW,
                             .time_ns = opened_ns,
                             .elapsed_ns = closed_ns > opened_ns ? closed_ns - opened_ns : 1,
                             .id = ++number,
                             .amount = options.duty,
                             .space = stays ? buffers_label(stays) : NULL});
        coverage_send();
    }
    records_finish();
    rests_since_ns = pyroctx_now();
    state = RESTING;
}

static void drain(void) {
    attachment_stop_recording();
    bool arrived = records_have_arrived();
    if (!arrived && pyroctx_now() - closed_ns < LONGEST_STEP_NS)
        return;
    if (!arrived)
        attachment_stay(ENDLESS);
    send_window();
}

static void detach(void) {
    uint64_t began = pyroctx_now();
    if (state == RESTING && attachment_detach() && attach_ns)
        schedule_switch_took(attach_ns + pyroctx_now() - began);
}

static void close_and_detach(void) {
    close_window();
    uint64_t until = pyroctx_now() + PAUSE_WAITS_NS;
    for (; state == DRAINING && pyroctx_now() < until; background_nap())
        drain();
    detach();
}

static void grant(int what) {
    /* With no duty, nothing may be missed, so a resume cuts a drain short. */
    if (what == OPEN && (state == RESTING || (state == DRAINING && !sampling)))
        open_window();
    else if (what == DETACH)
        detach();
    else if (what == CLOSE_AND_DETACH && !pyroctx_enabled())
        close_and_detach();
}

/* For a program that has no steps, or has left them. */
static void go_by_the_clock(uint64_t now) {
    if (state == MEASURING) {
        if (pauses_in_long_one(now) || buffers_half_used() || schedule_closes_by_clock(now))
            close_window();
    } else if (state == RESTING && schedule_no_step_came(rests_since_ns, now)) {
        detach();
        if (pyroctx_enabled() && schedule_opens_by_clock(now))
            open_window();
    }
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
    int what = wish;
    if (what) {
        grant(what);
        wish = NOTHING;
    } else if (sampling) {
        go_by_the_clock(pyroctx_now());
    } else if (state == MEASURING) {
        records_send_finished();
        if (pauses_in_long_one(pyroctx_now()))
            say_why_attached();
    } else if (pyroctx_enabled() && !locked_out) {
        grant(OPEN); /* another process has resumed us, which sends no event */
    }
    if (state == DRAINING)
        drain();
    worker.period_ms = next_look_ms();
    pthread_mutex_unlock(&lock);
}

/* On a thread of the program. It does not queue behind another's wish, but waits for that. */
static void ask(int what, uint64_t until_ns) {
    atomic_compare_exchange_strong(&wish, &(int){NOTHING}, what);
    background_wake(&worker);
    while (wish && worker.running && pyroctx_now() < until_ns)
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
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
    bool waits = !sampling && pauses_in_own_one() && !attachment_why_stay();
    const char *error = waits ? NULL : attachment_record(false);
    if (!error) {
        opened_ns = pyroctx_now();
        state = waits ? RESTING : MEASURING;
        background_start(&worker, look, NULL, next_look_ms());
    }
    pthread_mutex_unlock(&lock);
    return error;
}

void windows_watch_allocations(void) {
    pthread_mutex_lock(&lock);
    attachment_watch_allocations();
    grant(OPEN);
    pthread_mutex_unlock(&lock);
}

void windows_pause(void) {
    bool looks_long = pauses_begin();
    if (looks_long && !sampling && state != STOPPED && attachment_may_detach())
        ask(CLOSE_AND_DETACH, pyroctx_now() + STANDS_STILL_NS);
}

/* With no duty, no launch may come before CUPTI is back. */
static void wait_until_measuring(void) {
    uint64_t until = pyroctx_now() + BACKGROUND_PATIENCE_NS;
    while ((state > MEASURING || wish) && !locked_out && worker.running && pyroctx_now() < until)
        ask(OPEN, until);
}

void windows_resume(void) {
    pauses_end();
    locked_out = false;
    if (!sampling)
        wait_until_measuring();
}

static void at_step(const pyroctx_event *span, step_sort sort) {
    uint64_t now = span->time_ns;
    int found = state;
    if (sort == NEW_STEP)
        schedule_new_step(span->path, found <= MEASURING, now);
    if (found == MEASURING && schedule_closes_at_step(span->path, now))
        close_window();
    else if (found != RESTING || wish)
        return;
    else if (!schedule_is_owed() && attachment_may_detach())
        ask(DETACH, now + STANDS_STILL_NS);
    else if (schedule_opens_at_step(now))
        ask(OPEN, now + STANDS_STILL_NS);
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
    steps_end(span);
    if (token)
        coverage_end(span, token);
}

void windows_launch(launch *made, uint32_t owner_id) {
    made->outside = sampling && state != MEASURING;
    made->heard = !made->outside && pyroctx_enabled();
    if (!sampling || !made->heard)
        return;
    schedule_launched();
    made->call = coverage_of_launch(made->path, owner_id);
    if (++launch_count == MAX_LAUNCHES)
        close_window();
}

/* Sends all that has been measured. */
static void finish_window(void) {
    close_window();
    if (state != DRAINING)
        return;
    if (sampling)
        attachment_stop_recording();
    if (!records_wait())
        attachment_stay(ENDLESS);
    attachment_stop_recording();
    send_window();
}

void windows_flush(void) {
    pthread_mutex_lock(&lock);
    if (state != STOPPED)
        records_name_devices_again();
    if (sampling && state != STOPPED) {
        announce();
        finish_window();
    } else if (state == MEASURING || state == DRAINING) {
        records_wait();
    }
    pthread_mutex_unlock(&lock);
}

void windows_stop(bool process_exits) {
    background_stop(&worker);
    pthread_mutex_lock(&lock);
    said_stays = true;
    finish_window();
    state = STOPPED;
    if (sampling && !process_exits)
        attachment_detach();
    attachment_release();
    pthread_mutex_unlock(&lock);
}

void windows_forked(bool usable) {
    pthread_mutex_init(&lock, NULL);
    coverage_forked();
    worker = (background){0};
    state = STOPPED;
    if (usable && sampling)
        windows_prepare(options);
    else
        sampling = false;
}
