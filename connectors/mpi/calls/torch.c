/* Wraps torch.distributed through private symbols of PyTorch's C++. All our assumptions about them
 * are in this file.
 *
 * Every back end creates a c10d::Work for each operation, whether it comes from Python, DDP or
 * compiled code, and the caller then waits on the Work. Only DDP waits on futures, at the end of
 * backward. A mangled name includes the parameter types, so a changed function is not found. */
#include "source.h"

#define WAIT "4waitENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"
#define GLOO "_ZN4c10d16ProcessGroupGloo"

/* Indexed by c10d::OpType. */
#define NAMED(name, sends) {"dist." name, "dist." name ".wait", sends}
static const struct {
    const char *name, *wait_name;
    bool sends;
} operations[] = {
    NAMED("broadcast", true),
    NAMED("all_reduce", true),
    NAMED("all_reduce", true), /* coalesced */
    NAMED("reduce", true),
    NAMED("all_gather", true),
    NAMED("all_gather", true), /* into one tensor */
    NAMED("all_gather", true), /* coalesced */
    NAMED("gather", true),
    NAMED("scatter", true),
    NAMED("reduce_scatter", true),
    NAMED("all_to_all", true), /* from one tensor */
    NAMED("all_to_all", true),
    NAMED("send", true),
    NAMED("recv", false),
    NAMED("recv", false), /* from any rank */
    NAMED("barrier", false),
    NAMED("reduce_scatter", true), /* from one tensor */
    NAMED("coalesced", true),
    NAMED("sparse_all_reduce", false), /* the tensor's shape does not say what is sent */
    NAMED("reduce_scatter", true),     /* coalesced */
};
enum { OPERATIONS = sizeof operations / sizeof *operations };

/* Indexed by c10::ScalarType. Every other type takes one byte. */
static const uint8_t ELEMENT_SIZES[] = {1,  1, 2, 4, 8, 2, 4,        8,        4, 8,
                                        16, 1, 1, 1, 4, 2, [22] = 2, [27] = 2, 4, 8};

/* std::optional<std::vector<at::Tensor>> in libstdc++. A tensor is one pointer. */
typedef struct {
    void **first, **end, **capacity;
    bool present;
} tensors;

enum {
    MAKE,
    WAIT_FOR_WORK,
    FINISH_BACKWARD,
    COPY_BUCKET,
    WAIT_FOR_SEND, /* the hooks from here on are optional */
    WAIT_FOR_RECV,
    MONITORED_BARRIER,
    EXECUTE,
    WAIT_FOR_NCCL,
    HOOKS
};
static elf_hook hooks[HOOKS];
#define ORIGINAL(hook, function) ((__typeof__(&function))hooks[hook].original)

static uint8_t (*operation_of)(const void *work);
/* From PyTorch's stable C interface. Each returns 0 if it went well. */
static int32_t (*get_numel)(void **tensor, int64_t *count),
    (*get_dtype)(void **tensor, int32_t *type);

static _Atomic bool last_was_on_device;
static __thread bool on_gloo_thread, ddp_waits;

static uint64_t bytes_of(const tensors *list) {
    uint64_t sum = 0;
    for (void **tensor = list->first; tensor < list->end; tensor++) {
        int64_t count;
        int32_t type;
        if (!get_numel(tensor, &count) && count > 0 && !get_dtype(tensor, &type)) {
            unsigned size = (uint32_t)type < sizeof ELEMENT_SIZES ? ELEMENT_SIZES[type] : 0;
            sum += (uint64_t)count * (size ? size : 1);
        }
    }
    return sum;
}

static void make_work(void *work, int rank, uint8_t type, const char *title,
                      const tensors *inputs) {
    /* NCCL copies each Work for its watchdog, with the rank and the type alone. */
    bool is_copy = rank >= 0 && !title && !inputs->present, begun ENDS_CALL = false;
    if (call_is_wanted() && type < OPERATIONS && !is_copy) {
        bool on_device = last_was_on_device = title && strstr(title, "ccl:");
        uint64_t bytes = operations[type].sends && inputs->present ? bytes_of(inputs) : 0;
        begun = call_begin(operations[type].name, bytes, on_device);
    }
    ORIGINAL(MAKE, make_work)(work, rank, type, title, inputs);
}

static bool wait_for(int hook, void *work, int64_t timeout) {
    uint8_t type = operation_of(work);
    bool begun ENDS_CALL =
        call_is_wanted() && !on_gloo_thread &&
        call_begin(type < OPERATIONS ? operations[type].wait_name : "dist.wait", 0, false);
    return ((bool (*)(void *, int64_t))hooks[hook].original)(work, timeout);
}

static bool wait_for_work(void *work, int64_t timeout) {
    return wait_for(WAIT_FOR_WORK, work, timeout);
}

static bool wait_for_send(void *work, int64_t timeout) {
    return wait_for(WAIT_FOR_SEND, work, timeout);
}

static bool wait_for_recv(void *work, int64_t timeout) {
    return wait_for(WAIT_FOR_RECV, work, timeout);
}

static bool wait_for_nccl(void *work, int64_t timeout) {
    return wait_for(WAIT_FOR_NCCL, work, timeout);
}

static void monitored_barrier(void *group, const void *options, bool for_all) {
    bool begun ENDS_CALL = call_is_wanted() && call_begin("dist.monitored_barrier", 0, false);
    ORIGINAL(MONITORED_BARRIER, monitored_barrier)(group, options, for_all);
}

/* Marks gloo's own threads. They wait too, as in a barrier, but that is not the program's
 * waiting. */
static void execute(void *work) {
    on_gloo_thread = true;
    ORIGINAL(EXECUTE, execute)(work);
    on_gloo_thread = false;
}

static void begin_ddp_wait(void) {
    ddp_waits = call_begin("DDP.wait", 0, false);
}

static void end_ddp_wait(const bool *unused) {
    (void)unused;
    call_end(&ddp_waits);
    ddp_waits = false;
}

/* For each bucket of gradients, the original waits for its all-reduce, then calls copy_bucket. */
static void finish_backward(void *reducer) {
    bool guard __attribute__((cleanup(end_ddp_wait), unused)) = false;
    if (call_is_wanted() && !last_was_on_device)
        begin_ddp_wait();
    ORIGINAL(FINISH_BACKWARD, finish_backward)(reducer);
}

static void copy_bucket(void *reducer, void *bucket) {
    bool waited = ddp_waits;
    end_ddp_wait(NULL);
    ORIGINAL(COPY_BUCKET, copy_bucket)(reducer, bucket);
    if (waited)
        begin_ddp_wait();
}

static elf_hook hooks[] = {
    [MAKE] = {"_ZN4c10d4WorkC2EiNS_6OpTypeEPKcRKSt8optionalISt6vectorIN2at6TensorESaIS7_EEE",
              make_work, NULL},
    [WAIT_FOR_WORK] = {"_ZN4c10d4Work" WAIT, wait_for_work, NULL},
    [FINISH_BACKWARD] = {"_ZN4c10d7Reducer17finalize_backwardEv", finish_backward, NULL},
    [COPY_BUCKET] = {"_ZN4c10d7Reducer21finalize_bucket_denseERNS0_6BucketE", copy_bucket, NULL},
    [WAIT_FOR_SEND] = {GLOO "8SendWork" WAIT, wait_for_send, NULL},
    [WAIT_FOR_RECV] = {GLOO "8RecvWork" WAIT, wait_for_recv, NULL},
    [MONITORED_BARRIER] = {GLOO "16monitoredBarrierERKNS_14BarrierOptionsEb", monitored_barrier,
                           NULL},
    [EXECUTE] = {GLOO "9AsyncWork7executeERKN3c1013intrusive_ptrIS1_NS2_6detail"
                      "34intrusive_target_default_null_typeIS1_EEEE",
                 execute, NULL},
    [WAIT_FOR_NCCL] = {"_ZN4c10d16ProcessGroupNCCL8WorkNCCL" WAIT, wait_for_nccl, NULL},
};

bool torch_look(void) {
    static bool found, usable, found_nccl;
    elf_library library;
    bool is_new = !found && elf_find("_ZN4c10d4Work11isCompletedEv", &library), whole = true;
    if (is_new) {
        found = true;
        operation_of = elf_function(&library, "_ZNK4c10d4Work14retrieveOpTypeEv");
        get_numel = elf_function(&library, "aoti_torch_get_numel");
        get_dtype = elf_function(&library, "aoti_torch_get_dtype");
        usable = operation_of && get_numel && get_dtype;
        for (int hook = 0; hook < WAIT_FOR_SEND; hook++)
            usable &= elf_symbol(&library, hooks[hook].name) != NULL;
        if (usable)
            whole = elf_redirect(&library, hooks, WAIT_FOR_NCCL);
        else
            warn("mpi stays out of torch.distributed: it does not know this version of PyTorch.");
    }
    /* NCCL's back end is in a library of its own. */
    if (usable && !found_nccl && (found_nccl = elf_find(hooks[WAIT_FOR_NCCL].name, &library)))
        whole &= elf_redirect(&library, &hooks[WAIT_FOR_NCCL], 1);
    if (!whole)
        warn("mpi will miss calls: the system does not let it change the links to PyTorch.");
    return is_new && usable;
}
