/* Attaching CUPTI to the driver, and detaching it.
 *
 * CUPTI slows every launch until cuptiFinalize, even with nothing enabled. Its header allows that
 * call only from the exit callback of a driver call, where it can hold the other threads back. */
#include "../background.h"
#include "parts.h"

/* Versions of CUPTI's API. Before 12.6, a program with CUDA graphs may crash when CUPTI comes back,
 * and nobody sees a graph that is made while it is away. 13.0.0 may hang in ActivityDisable. */
enum { CUPTI_12_6 = 24, CUPTI_13_0_0 = 130000 };

static const uint32_t kinds[] = {ACTIVITY_KIND_CONCURRENT_KERNEL, ACTIVITY_KIND_MEMCPY,
                                 ACTIVITY_KIND_MEMSET, ACTIVITY_KIND_MEMCPY2};

static void *subscriber;
static _Atomic bool attached, finalize_wanted;
static _Atomic int finalizing; /* threads that may be in cuptiFinalize */
static bool recording, allocations;
static uint32_t version;
static __thread bool finalizes_here;
static const char *_Atomic why_stay;
static _Atomic clockid_t clock_id;

/* CUPTI keeps this function for good, so it falls back to CUPTI's own clock when we leave. */
static uint64_t timestamp(void) {
    struct timespec now;
    clock_gettime(clock_id, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

static const char *explain(int result) {
    if (result == ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        return "another profiler holds CUPTI, which takes one at a time";
    const char *text = "CUPTI gave an unknown error";
    cupti.GetResultString(result, &text);
    return text;
}

void attachment_prepare(void) {
    cupti.GetVersion(&version);
    allocations = false;
    why_stay = NULL;
    if (version < CUPTI_12_6)
        attachment_stay("a CUPTI before 12.6 may crash a program that uses CUDA graphs");
    else if (version == CUPTI_13_0_0)
        attachment_stay("CUPTI 13.0.0 may hang when it stops recording; 13.0 update 1 does not");
}

void attachment_stay(const char *why) {
    atomic_compare_exchange_strong(&why_stay, &(const char *){NULL}, why);
}

const char *attachment_why_stay(void) {
    return why_stay;
}

void attachment_watch_allocations(void) {
    allocations = true;
    attachment_stay("PYROCTX_GPU_ALLOCATIONS must see every allocation");
    if (attached)
        calls_watch(subscriber, true);
}

bool attachment_may_detach(void) {
    return attached && !why_stay && !calls_capturing();
}

void attachment_saw_graph(void) {
    if (version >= CUPTI_13_0_0)
        attachment_stay("with CUPTI 13, a CUDA graph that was measured fails after a detach");
}

static const char *subscribe(void) {
    int result = cupti.Subscribe(&subscriber, calls_callback, NULL);
    if (result)
        return explain(result);
    attached = true;
    calls_start();
    calls_watch(subscriber, allocations);
    clock_id = CLOCK_MONOTONIC;
    result = cupti.ActivityRegisterTimestampCallback(timestamp);
    result = result ? result : cupti.ActivityRegisterCallbacks(buffers_lend, buffers_take_back);
    return result ? explain(result) : NULL;
}

/* In the relaxed mode, what CUPTI asks of the driver on this thread breaks no stream's capture. */
static int swap_capture_mode(int mode) {
    cuda.capture_mode(&mode);
    return mode;
}

static const char *record(void) {
    bool was_attached = attached;
    const char *error = attached ? NULL : subscribe();
    for (size_t i = 0; !error && !recording && i < sizeof kinds / sizeof *kinds; i++) {
        int result = cupti.ActivityEnable(kinds[i]);
        error = result ? explain(result) : NULL;
    }
    recording = attached;
    if (attached && !was_attached)
        subscription_watch_exit();
    return error;
}

const char *attachment_record(bool driver_runs) {
    int mode = driver_runs ? swap_capture_mode(DRIVER_CAPTURE_RELAXED) : 0;
    const char *error = record();
    if (driver_runs)
        swap_capture_mode(mode);
    if (error) {
        attachment_stop_recording();
        attachment_release();
    }
    return error;
}

void attachment_stop_recording(void) {
    if (!recording)
        return;
    int mode = swap_capture_mode(DRIVER_CAPTURE_RELAXED);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        cupti.ActivityDisable(kinds[i]);
    swap_capture_mode(mode);
    recording = false;
}

void attachment_call_returns(void) {
    if (!atomic_load_explicit(&finalize_wanted, memory_order_relaxed) || finalizes_here)
        return;
    finalizes_here = true;
    finalizing++;
    if (finalize_wanted && !why_stay && !calls_capturing()) {
        int mode = swap_capture_mode(DRIVER_CAPTURE_RELAXED);
        if (cupti.Finalize())
            attachment_stay("cuptiFinalize failed");
        else
            attached = false;
        finalize_wanted = false;
        swap_capture_mode(mode);
    }
    finalizing--;
    finalizes_here = false;
}

bool attachment_detach(void) {
    if (!attachment_may_detach())
        return false;
    void *context;
    cupti.EnableDomain(1, subscriber, CB_DOMAIN_DRIVER_API);
    finalize_wanted = true;
    cuda.current_context(&context); /* any call, for its exit callback */
    finalize_wanted = false;
    while (finalizing)
        background_nap();
    if (attached) {
        cupti.EnableDomain(0, subscriber, CB_DOMAIN_DRIVER_API);
        calls_watch(subscriber, allocations);
        return false;
    }
    clock_id = CLOCK_REALTIME;
    buffers_reclaim();
    return true;
}

void attachment_release(void) {
    if (attached)
        cupti.Unsubscribe(subscriber);
    attached = false;
    clock_id = CLOCK_REALTIME;
}
