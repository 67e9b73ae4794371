/* Attaches CUPTI to the driver, and detaches it.
 *
 * CUPTI slows every launch until cuptiFinalize, even with nothing enabled. Its header says to make
 * that call in the exit callback of a driver call, where CUPTI can block the other threads.
 *
 * Recording stays on until then, since cuptiActivityDisable is not safe in a running program. On an
 * H100, CUPTI 12 hung in cuptiActivityDisable while another thread captured a graph. With CUPTI 13,
 * a graph launched between cuptiActivityDisable and cuptiFinalize kills the context at its next
 * launch. So does a graph that another thread launches during cuptiFinalize. */
#include "../background.h"
#include "parts.h"

/* Versions of CUPTI's API. Before 12.6, a program with CUDA graphs may crash when CUPTI attaches
 * again, and we cannot see a graph that is created while CUPTI is detached. */
enum { CUPTI_12_6 = 24, CUPTI_13_0_1 = 130001 };

static const uint32_t kinds[] = {ACTIVITY_KIND_CONCURRENT_KERNEL, ACTIVITY_KIND_MEMCPY,
                                 ACTIVITY_KIND_MEMSET, ACTIVITY_KIND_MEMCPY2};

static void *subscriber;
static _Atomic bool attached, finalize_wanted;
static _Atomic int finalizing; /* threads that may be in cuptiFinalize */
static bool allocations;
static uint32_t version;
static const char *_Atomic why_stay;
static _Atomic pthread_t graph_thread; /* the thread that uses graphs, or 0 */
static _Atomic pthread_t standing_still;
static const char *why_never; /* like why_stay, but it also holds for later sessions */
static _Atomic clockid_t clock_id;

/* CUPTI keeps this callback for good. So when we leave, `clock_id` goes back to CUPTI's default. */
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
    why_stay = why_never;
    if (version < CUPTI_12_6)
        attachment_stay("a CUPTI before 12.6 may crash a program that uses CUDA graphs");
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

void attachment_saw_graph(bool launched) {
    pthread_t first = graph_thread, self = pthread_self();
    if (first == self || (!launched && version >= CUPTI_13_0_1))
        return;
    if (first || !atomic_compare_exchange_strong(&graph_thread, &first, self))
        attachment_stay("several threads use CUDA graphs, and one could launch during a detach");
}

bool attachment_held(void) {
    return attached;
}

bool attachment_needs_other_thread(pthread_t still) {
    return !why_stay && graph_thread && graph_thread != still;
}

bool attachment_may_detach(pthread_t still) {
    return attached && !why_stay && !calls_capturing() && !attachment_needs_other_thread(still);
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
    for (size_t i = 0; !result && i < sizeof kinds / sizeof *kinds; i++)
        result = cupti.ActivityEnable(kinds[i]);
    subscription_watch_exit();
    return result ? explain(result) : NULL;
}

/* In relaxed mode, CUPTI's driver calls on this thread cannot break a stream capture. */
static int swap_capture_mode(int mode) {
    cuda.capture_mode(&mode);
    return mode;
}

const char *attachment_attach(bool driver_runs) {
    if (attached)
        return NULL;
    int mode = driver_runs ? swap_capture_mode(DRIVER_CAPTURE_RELAXED) : 0;
    const char *error = subscribe();
    if (driver_runs)
        swap_capture_mode(mode);
    if (error) {
        attachment_stop_recording();
        attachment_release();
    }
    return error;
}

void attachment_call_returns(void) {
    static __thread bool here;
    if (!atomic_load_explicit(&finalize_wanted, memory_order_relaxed) || here)
        return;
    here = true;
    finalizing++;
    if (finalize_wanted && attachment_may_detach(standing_still)) {
        if (cupti.Finalize())
            attachment_stay("cuptiFinalize failed");
        else
            attached = false;
        finalize_wanted = false;
    }
    finalizing--;
    here = false;
}

bool attachment_detach(pthread_t still) {
    /* CUPTI 12.9 once aborted the process when several threads were in cuptiFinalize. */
    if (version < CUPTI_13_0_1 && standstill_held_any())
        attachment_stay("several threads launch at once, which needs CUPTI 13.0 update 1 or later");
    if (!attachment_may_detach(still))
        return false;
    void *context;
    int mode = swap_capture_mode(DRIVER_CAPTURE_RELAXED);
    cupti.EnableDomain(1, subscriber, CB_DOMAIN_DRIVER_API);
    standing_still = still;
    finalize_wanted = true;
    /* Release the other threads: they go on into cuptiFinalize, which waits for them. */
    standstill_hold_others(0);
    cuda.current_context(&context); /* any call will do: we need its exit callback */
    finalize_wanted = false;
    while (finalizing)
        background_nap();
    swap_capture_mode(mode);
    if (attached) {
        calls_watch_no_others(subscriber);
        return false;
    }
    clock_id = CLOCK_REALTIME;
    buffers_give_up();
    launches_clear(); /* CUPTI may restart its correlation ids */
    return true;
}

void attachment_stop_recording(void) {
    for (size_t i = 0; attached && i < sizeof kinds / sizeof *kinds; i++)
        cupti.ActivityDisable(kinds[i]);
    if (attached && graph_thread)
        why_never = "an earlier session has measured CUDA graphs, and has not detached";
}

void attachment_release(void) {
    if (attached)
        cupti.Unsubscribe(subscriber);
    attached = false;
    clock_id = CLOCK_REALTIME;
}
