/* standin.c as HIP, with what clr's hip_internal.hpp and hip_event.cpp do beyond CUDA's driver.
 * STANDIN_HIP is the major version:
 *
 *   7  A call that fails sets the thread's last error, which stays until hipGetLastError.
 *   6  Every call sets it, so one that succeeds erases it.
 *   5  As 6, and hipEventDisableSystemFence is refused, as on 5.2. */
#undef cuCtxGetCurrent
#undef cuCtxSetCurrent
#undef cuCtxGetDevice
#undef cuDevicePrimaryCtxGetState
#undef cuEventCreate
#undef cuEventRecord
#undef cuEventQuery
#undef cuEventElapsedTime
#undef cuStreamIsCapturing
#include "standin.c"

enum { INVALID_VALUE = 1, INVALID_DEVICE = 101, DISABLE_SYSTEM_FENCE = 0x20000000 };

int system_fences; /* for tests: the records that flushed the caches */
static __thread int last_error;

typedef struct {
    event *inner;
    unsigned flags;
} hip_event;

static int major_version(void) {
    return atoi(getenv("STANDIN_HIP") ?: "7");
}

/* Tests call it too, for a call of the program's that failed. */
int hip_return(int result) {
    if (major_version() < 7 || (result && result != NOT_READY))
        last_error = result;
    return result;
}

int hipPeekAtLastError(void) {
    cuInit(0);
    return last_error;
}

int hipGetLastError(void) {
    int error = hipPeekAtLastError();
    return last_error = 0, error;
}

int hipCtxGetCurrent(int **context) {
    return hip_return(cuCtxGetCurrent(context));
}
int hipCtxSetCurrent(int *context) {
    return hip_return(cuCtxSetCurrent(context));
}
int hipGetDevice(int *device) {
    return hip_return(cuCtxGetDevice(device));
}
int hipStreamIsCapturing(void *stream, int *status) {
    return hip_return(cuStreamIsCapturing(stream, status));
}
int hipEventQuery(hip_event *at) {
    return hip_return(cuEventQuery(at->inner));
}
int hipEventElapsedTime(float *ms, hip_event *begin, hip_event *end) {
    return hip_return(cuEventElapsedTime(ms, begin->inner, end->inner));
}

int hipDevicePrimaryCtxGetState(int device, unsigned *flags, int *on) {
    return hip_return((unsigned)device < 2 ? cuDevicePrimaryCtxGetState(device, flags, on)
                                           : INVALID_DEVICE);
}

int hipEventCreateWithFlags(hip_event **made, unsigned flags) {
    if (flags & ~(major_version() > 5 ? DISABLE_SYSTEM_FENCE : 0))
        return hip_return(INVALID_VALUE);
    *made = malloc(sizeof **made);
    (*made)->flags = flags;
    return hip_return(cuEventCreate(&(*made)->inner, 0));
}

int hipEventRecord(hip_event *at, void *stream) {
    system_fences += !(at->flags & DISABLE_SYSTEM_FENCE);
    return hip_return(cuEventRecord(at->inner, stream));
}
