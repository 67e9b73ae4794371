/* A stand-in for CUDA's driver and for CUPTI, with two devices on which work takes the time that
 * its launch names. Built with -DHIP and each function renamed, it stands in for HIP. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "gpu/cupti/abi.h"

enum { NOT_INITIALIZED = 3, NOT_READY = 600, IMPLICIT_CAPTURE = 906, RECORD_BYTES = 216 };
enum {
    LAUNCH = 1,
    LAUNCH_EX,
    GRAPH,
    COPY,
    SET,
    PEER,
    CAPTURE,
    END_CAPTURE,
    ALLOC,
    FREE,
    MAP,
    UNMAP,
    GET_CONTEXT,
    CAPTURE_MODE,
    LOAD,
    CALLS
};
static const char *const names[CALLS] = {NULL,
                                         "cuLaunchKernel",
                                         "cuLaunchKernelEx_ptsz",
                                         "cuGraphLaunch",
                                         "cuMemcpyHtoDAsync_v2",
                                         "cuMemsetD8Async",
                                         "cuMemcpyPeer",
                                         "cuStreamBeginCapture_v2",
                                         "cuStreamEndCapture",
                                         "cuMemAlloc_v2",
                                         "cuMemFree_v2",
                                         "cuMemMap",
                                         "cuMemUnmap",
                                         "cuCtxGetCurrent",
                                         "cuThreadExchangeStreamCaptureMode",
                                         "cuLibraryLoadData"};

/* What tests set and read. */
uint32_t next_id = 1;
int contexts, to_drop, to_swallow, to_leave_untimed, waits, violations, refusals;
int attached, detaches;    /* CUPTI is attached from its first call until cuptiFinalize */
int calls_of_work, slowed; /* all, and those made while it was attached */
uint64_t delay_ns;         /* until work that is launched from now on has finished */

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pid_t started_in, subscribed_in;
static bool capturing, active[2], watched[CALLS], enabled[64];
static __thread int *current, relaxed;
static int devices[2] = {0, 1};
static uint64_t device_ns, busy_until;
static callback_function *callback;
static buffer_request *request;
static buffer_return *give_back;
static uint64_t (*timestamp)(void);
static size_t dropped;
static bool graphs_used, graph_measured, graph_spoilt;
_Atomic int loading;
static _Atomic bool finalizing, was_disabled;
static uintptr_t subscription;
static _Atomic uintptr_t captured_stream;
static _Atomic int captured_launches; /* that the subscriber was told of */
static bool capture_was_known;        /* when the detach began */
static __thread int in_exit_callback;

typedef struct {
    uint8_t *bytes;
    size_t size, valid;
    uint64_t ready_at;
    pid_t owner;
} buffer;
static buffer buffers[4096];
static int buffer_count;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

/* As the real ones, which may hang or crash there. */
static void check_not_forked(void) {
    if ((started_in && started_in != getpid()) || (subscribed_in && subscribed_in != getpid()))
        abort();
}

/* ---- CUPTI ---- */

static void crash_if(bool wrong, const char *what) {
    if (wrong) {
        fprintf(stderr, "stand-in: %s\n", what);
        abort();
    }
}

static int cupti_version(void) {
    return atoi(getenv("STANDIN_CUPTI") ?: "130001");
}

int cuptiGetVersion(uint32_t *version) {
    return *version = cupti_version(), 0;
}

int cuptiSubscribe(void **subscriber, callback_function *function, void *user) {
    check_not_forked();
    subscribed_in = getpid();
    if (callback || getenv("STANDIN_PROFILER"))
        return refusals++, ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    crash_if(cupti_version() < 24 && graphs_used && detaches, "an old CUPTI came back to a graph");
    attached = true;
    callback = function;
    *subscriber = (void *)++subscription;
    return 0;
}

static void check_subscriber(void *subscriber) {
    check_not_forked();
    crash_if(!callback || (uintptr_t)subscriber != subscription, "that subscriber is gone");
}

int cuptiUnsubscribe(void *subscriber) {
    check_subscriber(subscriber);
    memset(watched, 0, sizeof watched);
    callback = NULL;
    return 0;
}

int cuptiEnableCallback(uint32_t enable, void *subscriber, uint32_t domain, uint32_t id) {
    check_subscriber(subscriber);
    watched[id] = enable;
    return 0;
}

int cuptiEnableDomain(uint32_t enable, void *subscriber, uint32_t domain) {
    check_subscriber(subscriber);
    pthread_mutex_lock(&lock);
    capture_was_known = captured_launches;
    pthread_mutex_unlock(&lock);
    memset(watched, enable, sizeof watched);
    return 0;
}

int cuptiFinalize(void) {
    check_not_forked();
    pthread_mutex_lock(&lock);
    crash_if(!in_exit_callback, "cuptiFinalize outside an exit callback");
    crash_if(capturing || capture_was_known, "cuptiFinalize during a capture");
    crash_if(loading, "cuptiFinalize while another thread loads code");
    finalizing = true;
    usleep(200);
    memset(buffers, 0, buffer_count * sizeof *buffers); /* with their records */
    memset(watched, 0, sizeof watched);
    memset(enabled, 0, sizeof enabled);
    request = NULL, give_back = NULL, timestamp = NULL;
    detaches += attached;
    attached = false;
    next_id = 1;
    finalizing = false;
    __atomic_store_n(&callback, NULL, __ATOMIC_SEQ_CST); /* last, since it frees the place */
    pthread_mutex_unlock(&lock);
    return 0;
}

int cuptiGetCallbackName(uint32_t domain, uint32_t id, const char **name) {
    return id < CALLS ? *name = names[id], 0 : 1;
}

int cuptiGetResultString(int result, const char **text) {
    return *text = "CUPTI_ERROR_OTHER", 0;
}
int cuptiActivityRegisterCallbacks(buffer_request *a, buffer_return *b) {
    return request = a, give_back = b, 0;
}
int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)(void)) {
    return timestamp = clock, 0;
}
int cuptiActivityEnable(uint32_t kind) {
    was_disabled = false;
    return attached = enabled[kind] = true, 0;
}
int cuptiActivityDisable(uint32_t kind) {
    pthread_mutex_lock(&lock);
    attached = true;
    crash_if(cupti_version() < 130001 && captured_stream, "CUPTI 12 hangs here in a capture");
    was_disabled = true;
    enabled[kind] = false;
    pthread_mutex_unlock(&lock);
    return 0;
}

static void hand_back(buffer *full) {
    give_back(NULL, 0, full->bytes, full->size, full->valid);
    *full = (buffer){.owner = full->owner};
}

int cuptiActivityFlushAll(uint32_t flags) {
    check_not_forked();
    pthread_mutex_lock(&lock);
    attached = true;
    for (buffer *each = buffers; each < buffers + buffer_count; each++)
        if (each->bytes && (flags || each->ready_at <= now()))
            hand_back(each);
    pthread_mutex_unlock(&lock);
    return 0;
}

int cuptiActivityGetNextRecord(uint8_t *bytes, size_t valid, void **record) {
    *record = *record ? (uint8_t *)*record + RECORD_BYTES : bytes;
    return (uint8_t *)*record < bytes + valid ? 0 : 12;
}

int cuptiActivityGetNumDroppedRecords(void *context, uint32_t stream, size_t *count) {
    *count = __atomic_exchange_n(&dropped, 0, __ATOMIC_SEQ_CST);
    return 0;
}

/* Each thread fills a buffer of its own. */
static buffer *own_buffer(void) {
    static __thread pid_t self;
    self = self ?: gettid();
    buffer *found = NULL;
    for (buffer *each = buffers; each < buffers + buffer_count; each++)
        if (each->owner == self || (!found && !each->bytes))
            found = each;
    crash_if(!found && buffer_count == sizeof buffers / sizeof *buffers, "too many threads");
    found = found ?: &buffers[buffer_count++];
    found->owner = self;
    return found;
}

static void add_record(const void *record, size_t size) {
    buffer *own = own_buffer();
    if (own->bytes && own->valid + RECORD_BYTES > own->size)
        hand_back(own);
    size_t most;
    if (!own->bytes)
        request(&own->bytes, &own->size, &most);
    if (to_swallow) {
        to_swallow--;
    } else if (to_drop || !own->bytes) {
        to_drop -= to_drop > 0;
        __atomic_add_fetch(&dropped, 1, __ATOMIC_SEQ_CST);
    } else {
        memcpy(own->bytes + own->valid, record, size);
        own->valid += RECORD_BYTES;
        own->ready_at = busy_until;
    }
}

static void run(uint32_t kind, uint32_t id, const char *name, uint64_t ns, uintptr_t stream) {
    pthread_mutex_lock(&lock);
    bool captured = capturing || (stream && stream == captured_stream);
    device_ns += captured ? 0 : ns;
    busy_until = now() + delay_ns;
    if (enabled[kind] && !captured) {
        uint64_t start = to_leave_untimed ? 0 : timestamp(), end = start ? start + ns : 0;
        to_leave_untimed -= to_leave_untimed > 0;
        int device = current ? *current : 0;
        kernel_record kernel = {kind,
                                .start = start,
                                end,
                                .deviceId = device,
                                .streamId = stream,
                                .correlationId = id,
                                .name = name};
        copy_record copy = {kind, 1, 8 * ns, start, end, device, 1, stream, id};
        peer_copy_record peer = {kind, 10, 8 * ns, start, end, device, 1, stream, {0}, id};
        if (kind == ACTIVITY_KIND_CONCURRENT_KERNEL)
            add_record(&kernel, sizeof kernel);
        else if (kind == ACTIVITY_KIND_MEMCPY2)
            add_record(&peer, sizeof peer);
        else
            add_record(&copy, sizeof copy);
    }
    pthread_mutex_unlock(&lock);
}

/* ---- The driver ---- */

static bool tell(int call, const callback_data *data) {
    callback_function *subscriber = watched[call] ? callback : NULL;
    if (subscriber)
        subscriber(NULL, CB_DOMAIN_DRIVER_API, call, data);
    return subscriber;
}

static callback_data enter(int call, const void *parameters) {
    callback_data data = {API_ENTER, names[call], parameters, .context = current ?: devices};
    data.correlationId = __atomic_fetch_add(&next_id, 3, __ATOMIC_SEQ_CST);
    if (call <= PEER) {
        __atomic_add_fetch(&calls_of_work, 1, __ATOMIC_SEQ_CST);
        __atomic_add_fetch(&slowed, attached, __ATOMIC_SEQ_CST);
    }
    data.contextUid = tell(call, &data);
    return data;
}

static int leave(int call, callback_data data, int result) {
    data.callbackSite = 1;
    data.functionReturnValue = &result;
    in_exit_callback++;
    if (data.contextUid) /* it was told of the entry */
        tell(call, &data);
    in_exit_callback--;
    return result;
}

int cuInit(unsigned flags) {
    const char *injection = getenv("CUDA_INJECTION64_PATH");
    void *library = injection && !started_in ? dlopen(injection, RTLD_NOW) : NULL;
    if (library)
        ((int (*)(void))dlsym(library, "InitializeInjection"))();
    started_in = started_in ? started_in : getpid();
    return 0;
}

int started(void) {
    return started_in != 0;
}
int cuDriverGetVersion(int *version) {
    return *version = atoi(getenv("STANDIN_VERSION") ?: "13000"), 0;
}
int cuDeviceGetCount(int *count) {
    return *count = 2, 0;
}
int cuDeviceGetName(char *name, int size, int device) {
    return snprintf(name, size, "Stand-in %d", device), 0;
}
int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    return *bytes = (size_t)(80 + device) << 30, 0;
}
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    return *value = attribute << 10, 0;
}
int cuGetErrorName(int error, const char **name) {
    return *name = "CUDA_ERROR_OTHER", 0;
}
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *on) {
    return *on = active[device], 0;
}
int cuCtxSetCurrent(int *context) {
    return current = context, 0;
}
int cuCtxGetDevice(int *device) {
    return *device = current ? *current : 0, 0;
}

int cuDevicePrimaryCtxRetain(int **context, int device) {
    contexts++;
    active[device] = true;
    return *context = &devices[device], 0;
}

int cuCtxGetCurrent(int **context) {
#ifdef HIP
    cuInit(0);
    current = current ? current : devices;
#endif
    *context = current;
    return started_in == getpid() ? leave(GET_CONTEXT, enter(GET_CONTEXT, NULL), 0)
                                  : NOT_INITIALIZED;
}

#ifdef HIP
int hsa_system_get_info(int attribute, void *value) {
    return started_in ? 0 : 0x100b;
}
const char *hipGetErrorName(int error) {
    return "hipErrorOther";
}

int hipGetDeviceProperties(char *properties, int device) {
    strcpy(properties, "A gfx000 in the name");
    strcpy(properties + 1160, "gfx90a:sramecc+:xnack-");
    return 0;
}

int hiprtcCreateProgram(void) {
    return 0;
}
int hiprtcCompileProgram(void *program, int count, char **flags) {
    return !strstr(flags[0], "=gfx90a");
}
int hiprtcGetCodeSize(void *program, size_t *size) {
    return *size = 8, 0;
}
int hiprtcGetCode(void) {
    return 0;
}
#endif

typedef struct {
    uint64_t device_ns, ready_at;
} event;

int cuEventCreate(event **made, unsigned flags) {
    return *made = calloc(1, sizeof **made), 0;
}

int cuEventRecord(event *at, void *stream) {
    check_not_forked();
    violations += capturing;
    return *at = (event){device_ns, busy_until}, 0;
}

int cuEventQuery(event *at) {
    violations += capturing && !relaxed;
    return at->ready_at <= now() ? 0 : NOT_READY;
}

int cuEventElapsedTime(float *ms, event *begin, event *end) {
    *ms = (end->device_ns - begin->device_ns) / 1e6;
    return cuEventQuery(end);
}

int cuStreamIsCapturing(void *stream, int *status) {
    return *status = stream && (uintptr_t)stream == captured_stream,
           capturing ? IMPLICIT_CAPTURE : 0;
}
int cuThreadExchangeStreamCaptureMode(int *mode) {
    int before = relaxed ? 2 : 0;
    relaxed = *mode == 2;
    *mode = before;
    return leave(CAPTURE_MODE, enter(CAPTURE_MODE, NULL), 0);
}
int cuStreamSynchronize(void *stream) {
    return waits++, 0;
}

typedef struct {
    const char *name;
    uint64_t ns;
} function;

int cuModuleLoadData(void **module, const void *code) {
    return *module = devices, 0;
}

int cuModuleGetFunction(function **made, void *module, const char *name) {
    *made = malloc(sizeof **made);
    return **made = (function){strdup(name), 5000}, 0;
}

/* ---- Work, by its name and time ---- */

/* No name makes the launch fail. */
int launch(const char *name, int ns, int stream) {
    launch_config config = {.hStream = (void *)(uintptr_t)stream};
    launch_params plain = {.hStream = config.hStream};
    launch_ex_params extended = {&config};
    int call = ns % 2 ? LAUNCH_EX : LAUNCH;
    callback_data data = enter(call, call == LAUNCH ? (void *)&plain : &extended);
    if (stream && stream == captured_stream)
        captured_launches += data.contextUid;
    if (name)
        run(ACTIVITY_KIND_CONCURRENT_KERNEL, data.correlationId, strdup(name), ns, stream);
    return leave(call, data, !name);
}

void launch_many(const char *name, int ns, int count) {
    while (count--)
        launch(name, ns, 0);
}

/* A first launch takes longer. */
int cuLaunchKernel(function *kernel, unsigned x, unsigned y, unsigned z, unsigned threads) {
    int result = x * y * z == 1 && threads == 1024 ? launch(kernel->name, kernel->ns, 0) : 1;
    kernel->ns = 800;
    return result;
}

void launch_unseen(const char *name, int ns) {
    run(ACTIVITY_KIND_CONCURRENT_KERNEL, next_id++, strdup(name), ns, 0);
}

void launch_graph(int kernels, int ns) {
    callback_data data = enter(GRAPH, NULL);
    graphs_used = true;
    /* As CUPTI 13 on an H100, where the context ends. */
    crash_if(graph_spoilt && !attached, "a graph was launched that a detach has spoilt");
    graph_measured |= enabled[ACTIVITY_KIND_CONCURRENT_KERNEL];
    graph_spoilt |= graph_measured && (finalizing || (attached && was_disabled));
    while (kernels--)
        run(ACTIVITY_KIND_CONCURRENT_KERNEL, data.correlationId, "node", ns, 0);
    leave(GRAPH, data, 0);
}

static void transfer(int call, uint32_t kind, int ns) {
    callback_data data = enter(call, NULL);
    run(kind, data.correlationId, NULL, ns, 0);
    leave(call, data, 0);
}

void copy(int ns) {
    transfer(COPY, ACTIVITY_KIND_MEMCPY, ns);
}
void fill(int ns) {
    transfer(SET, ACTIVITY_KIND_MEMSET, ns);
}
void copy_to_peer(int ns) {
    transfer(PEER, ACTIVITY_KIND_MEMCPY2, ns);
}

void capture(int on) {
    int call = on ? CAPTURE : END_CAPTURE;
    callback_data data = enter(call, NULL);
    capturing = on;
    leave(call, data, 0);
}

/* Of one stream that blocks no other. 0 ends it. */
void capture_stream(int stream) {
    int call = stream ? CAPTURE : END_CAPTURE;
    callback_data data = enter(call, NULL);
    pthread_mutex_lock(&lock);
    captured_stream = stream;
    captured_launches = capture_was_known = 0;
    pthread_mutex_unlock(&lock);
    leave(call, data, 0);
}

/* It takes until `loaded` is set. */
_Atomic int loaded;
void load_code(void) {
    callback_data data = enter(LOAD, NULL);
    for (loading += attached; !loaded;)
        usleep(1000);
    loading = 0;
    leave(LOAD, data, 0);
}

void allocate(int address, int bytes) {
    leave(ALLOC, enter(ALLOC, &(alloc_params){&(uint64_t){address}, bytes}), 0);
}

void release(int address) {
    leave(FREE, enter(FREE, &(map_params){address}), 0);
}
void map(int address, int bytes) {
    leave(MAP, enter(MAP, &(map_params){address, bytes}), 0);
}
void unmap(int address, int bytes) {
    leave(UNMAP, enter(UNMAP, &(map_params){address, bytes}), 0);
}

void use_device(int device) {
    int *context;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, device);
    cuCtxSetCurrent(context);
}

void name_thread(const char *name) {
    pthread_setname_np(pthread_self(), name);
}

static void *copy_there(void *ns) {
    return copy(*(int *)ns), NULL;
}

void copy_on_pool(int ns) {
    pthread_t thread;
    pthread_create(&thread, NULL, copy_there, &ns);
    pthread_join(thread, NULL);
}
