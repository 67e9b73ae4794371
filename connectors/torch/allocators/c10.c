/* Sends PyTorch's tensors as allocate and deallocate events. It finds PyTorch's private C++
 * functions by mangled name, and is not compiled against PyTorch. A mangled name includes the
 * argument types, so a changed function is not found, and is never called wrongly.
 *
 * __init__.py calls the exported functions, one at a time. PyTorch calls the others on any thread,
 * with or without the GIL. Its exceptions unwind through them. */
#include <execinfo.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "../../elf_redirect.h"
#include "pyroctx.h"

#define PEEK(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define ORIGINAL(hook, ours) ((__typeof__(&ours))(hook).original)

/* c10::Device. ROCm's allocator is CUDA's with its names changed, and may give either type. */
typedef struct {
    int8_t type, index;
} device;
enum { CPU = 0, CUDA = 1, HIP = 6, MAX_DEVICES = INT8_MAX + 1 };

enum { ALLOC_CPU, FREE_CPU, CPU_FAILED, REPORT, DEVICE_FAILED, C10_HOOKS };
enum { BLAS_HANDLE, OLD_BLAS_HANDLE, BLAS_WORKSPACE, BLAS_HOOKS };
static elf_hook c10_hooks[C10_HOOKS], blas_hooks[BLAS_HOOKS], backward_hook;
static elf_library c10_cuda;

static const pyroctx_label *tensor, *earlier_tensor, *workspace, *host, *mapped;
static const pyroctx_label *_Atomic devices[MAX_DEVICES];
static _Atomic bool wanted, devices_wanted, saw_cpu;
/* The region of the latest call of backward() or grad(). */
static _Atomic uint32_t backward_path;
static __thread struct {
    enum { UNKNOWN, OTHER, BACKWARD } role;
    bool sets_up_blas;
} this_thread;

static const pyroctx_label *intern(const char *text) {
    return pyroctx_intern(text, strlen(text));
}

/* PyTorch calls these devices "cuda" on ROCm too. */
static const pyroctx_label *space_of(int index) {
    if (!devices[index]) {
        char text[16];
        sprintf(text, "cuda:%d", index);
        devices[index] = intern(text);
    }
    return devices[index];
}

static bool is_gpu(device where) {
    return (where.type == CUDA || where.type == HIP) && where.index >= 0;
}

/* A GPU's backward pass runs on a thread of PyTorch's, while the thread that asked for it waits. */
static inline bool is_backward_thread(void) {
    if (this_thread.role == UNKNOWN) {
        char name[16] = "";
        prctl(PR_GET_NAME, name);
        this_thread.role = strncmp(name, "pt_autograd", strlen("pt_autograd")) ? OTHER : BACKWARD;
    }
    return this_thread.role == BACKWARD;
}

static uint32_t billed_path(void) {
    uint32_t own = pyroctx_current_path();
    return own == PYROCTX_ROOT && is_backward_thread() ? PEEK(backward_path) : own;
}

static inline void allocated(const pyroctx_label *space, void *block, uint64_t nbytes) {
    if (this_thread.sets_up_blas)
        pyroctx_allocate_in(PYROCTX_ROOT, workspace, space, (uintptr_t)block, nbytes);
    else if (is_backward_thread())
        pyroctx_allocate_in(billed_path(), tensor, space, (uintptr_t)block, nbytes);
    else
        pyroctx_allocate(tensor, space, (uintptr_t)block, nbytes);
}

/* Sent even when no longer `wanted`: a tool that still runs may have received the allocation. */
static inline void freed(const pyroctx_label *space, void *block) {
    if (PEEK(wanted) && is_backward_thread())
        pyroctx_deallocate_in(billed_path(), space, (uintptr_t)block);
    else
        pyroctx_deallocate(space, (uintptr_t)block, false);
}

static void *on_alloc_cpu(size_t nbytes) {
    void *block = ORIGINAL(c10_hooks[ALLOC_CPU], on_alloc_cpu)(nbytes);
    if (block && PEEK(wanted))
        allocated(host, block, nbytes);
    else if (!PEEK(saw_cpu))
        saw_cpu = true;
    return block;
}

static void on_free_cpu(void *block) {
    if (block)
        freed(host, block);
    ORIGINAL(c10_hooks[FREE_CPU], on_free_cpu)(block);
}

static void on_cpu_failed(void *reporter, size_t nbytes) {
    if (PEEK(wanted))
        pyroctx_out_of_memory(billed_path(), host, nbytes);
    ORIGINAL(c10_hooks[CPU_FAILED], on_cpu_failed)(reporter, nbytes);
}

/* A GPU's allocator calls this under its lock, with or without a profiler, just as it changes the
 * figure that memory_allocated() returns. For the CPU, it is called for shared memory and mapped
 * files, with a `total` of 0. Under torch.profiler it also repeats what alloc_cpu has shown us. */
static void on_report(void *block, int64_t change, size_t total, size_t reserved, device where) {
    bool on_gpu = is_gpu(where);
    if (on_gpu || (where.type == CPU && !total)) {
        if (change > 0 && (on_gpu ? PEEK(devices_wanted) : PEEK(wanted)))
            allocated(on_gpu ? space_of(where.index) : mapped, block, (uint64_t)change);
        else if (change < 0)
            freed(on_gpu ? space_of(where.index) : mapped, block);
    }
    ORIGINAL(c10_hooks[REPORT], on_report)(block, change, total, reserved, where);
}

static void on_device_failed(int64_t nbytes, size_t total, size_t reserved, device where) {
    if (is_gpu(where) && PEEK(devices_wanted))
        pyroctx_out_of_memory(billed_path(), space_of(where.index), (uint64_t)nbytes);
    ORIGINAL(c10_hooks[DEVICE_FAILED], on_device_failed)(nbytes, total, reserved, where);
}

/* Hooks the engine's set-up of its threads, which runs at the start of each backward pass. Calls
 * from those threads are ignored: checkpointing starts a nested pass there. */
static void on_backward(void *engine) {
    if (PEEK(wanted) && !is_backward_thread())
        backward_path = pyroctx_current_path();
    ORIGINAL(backward_hook, on_backward)(engine);
}

static void restore(const bool *was) {
    this_thread.sets_up_blas = *was;
}

/* At a thread's first matrix product, cuBLAS takes about 100 MB and keeps it. That is charged to
 * the process, not to whichever module ran first. Only one of the three hooks has an argument. */
static inline void *set_up_blas(int hook, bool argument) {
    __attribute__((cleanup(restore))) bool was = this_thread.sets_up_blas;
    this_thread.sets_up_blas = true;
    return ((void *(*)(bool))blas_hooks[hook].original)(argument);
}

static void *on_blas_handle(bool set_up) {
    return set_up_blas(BLAS_HANDLE, set_up);
}

static void *on_old_blas_handle(void) {
    return set_up_blas(OLD_BLAS_HANDLE, false);
}

static void *on_blas_workspace(void) {
    return set_up_blas(BLAS_WORKSPACE, false);
}

static elf_hook blas_hooks[BLAS_HOOKS] = {
    [BLAS_HANDLE] = {"_ZN2at4cuda24getCurrentCUDABlasHandleEb", on_blas_handle, NULL},
    [OLD_BLAS_HANDLE] = {"_ZN2at4cuda24getCurrentCUDABlasHandleEv", on_old_blas_handle, NULL},
    [BLAS_WORKSPACE] = {"_ZN2at4cuda22getCUDABlasLtWorkspaceEv", on_blas_workspace, NULL},
};
static elf_hook c10_hooks[C10_HOOKS] = {
    [ALLOC_CPU] = {"_ZN3c109alloc_cpuEm", on_alloc_cpu, NULL},
    [FREE_CPU] = {"_ZN3c108free_cpuEPv", on_free_cpu, NULL},
    [CPU_FAILED] = {"_ZN3c1025ProfiledCPUMemoryReporter11OutOfMemoryEm", on_cpu_failed, NULL},
    [REPORT] = {"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", on_report, NULL},
    [DEVICE_FAILED] = {"_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE", on_device_failed,
                       NULL},
};
static elf_hook backward_hook = {"_ZN5torch8autograd6Engine30initialize_device_threads_poolEv",
                                 on_backward, NULL};

/* Call once per process; it cannot be undone. Returns 1 if GPUs report their tensors, plus 2 if
 * backward passes are seen. */
PYROCTX_API int pyroctx_torch_wrap(void) {
    tensor = intern("torch");
    earlier_tensor = intern("torch, from before the tool started");
    workspace = intern("cuBLAS workspace");
    host = intern("Host");
    mapped = intern("Host mapped");
    elf_library library;
    /* Give up if frees cannot be hooked, since every tensor would look like a leak. */
    if (!elf_find(c10_hooks[FREE_CPU].name, &library) ||
        !elf_redirect(&library, c10_hooks, C10_HOOKS))
        return 0;
    bool backward =
        elf_find(backward_hook.name, &library) && elf_redirect(&library, &backward_hook, 1);
    if (elf_find(blas_hooks[BLAS_HANDLE].name, &library) ||
        elf_find(blas_hooks[OLD_BLAS_HANDLE].name, &library))
        elf_redirect(&library, blas_hooks, BLAS_HOOKS);
    if (elf_find("_ZN3c104cuda12device_countEv", &library))
        c10_cuda = library;
    return (c10_hooks[REPORT].original != NULL) + 2 * backward;
}

/* Whether the hook has seen a CPU allocation while sending was off. */
PYROCTX_API int pyroctx_torch_saw_cpu(void) {
    return saw_cpu;
}

PYROCTX_API void pyroctx_torch_send(bool on, bool on_devices) {
    backward_path = PYROCTX_ROOT;
    wanted = on;
    devices_wanted = on_devices;
}

/* Sends a block that was on a GPU before the source started. */
PYROCTX_API void pyroctx_torch_held(int index, uint64_t address, uint64_t nbytes) {
    if (index >= 0 && index < MAX_DEVICES)
        pyroctx_allocate_in(PYROCTX_ROOT, earlier_tensor, space_of(index), address, nbytes);
}

/* Whether this allocation is a segment for PyTorch's cache. PyTorch requests segments in several
 * ways, but always from libc10_cuda. Such calls are rare and slow, so a backtrace adds little. */
static bool grows_the_cache(void) {
    void *callers[32];
    int count = backtrace(callers, sizeof callers / sizeof *callers);
    for (int i = 0; i < count; i++)
        if (elf_holds(&c10_cuda, callers[i]))
            return true;
    return false;
}

/* For the source `gpu`, from inside a call of the driver that has allocated a block. Returns true
 * if we account for it: a segment of PyTorch's cache counts as the tensors in it. */
PYROCTX_API bool pyroctx_torch_takes_over(const pyroctx_label *space, uint64_t address,
                                          uint64_t nbytes) {
    if (!devices_wanted)
        return false;
    if (grows_the_cache())
        return true;
    if (this_thread.sets_up_blas)
        pyroctx_allocate_in(PYROCTX_ROOT, workspace, space, address, nbytes);
    return this_thread.sets_up_blas;
}
