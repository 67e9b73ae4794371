/* Hooks autograd's engine through PyTorch's private C++ names, and is not compiled against PyTorch.
 * A mangled name includes the argument types, so a changed function is not found. */
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "../../elf_redirect.h"
#include "parts.h"

/* A std::shared_ptr to a ReadyQueue, which holds the nodes that one thread is to run. */
typedef struct {
    struct {
        pthread_cond_t not_empty;
        pthread_mutex_t mutex;
        void *_Atomic first, *_Atomic end;
    } *queue;
    void *counts;
} shared_queue;

/* The padding makes C return this through a hidden pointer, as C++ does for any shared_ptr. */
typedef struct {
    shared_queue found;
    void *padding;
} returned_queue;

/* Offsets in words. A Node has its sequence number near its start, and the id of the thread that
 * created it a little later. */
enum { WORDS_SEARCHED = 8, NUMBER_TO_THREAD = 3 };
static int number_word;

static uint64_t (*_Atomic peek_number)(void), (*current_thread)(void);
static returned_queue (*queue_of_device)(void *engine, shared_queue *of_cpu, int device);
static elf_hook evaluate_hook;

uint64_t engine_next_number(void) {
    return PEEK(peek_number) ? peek_number() : 0;
}

uint64_t engine_thread(void) {
    return peek_number ? current_thread() : 0;
}

/* A device thread's queue lasts as long as the engine. For any other thread, `queue` is null. */
static const shared_queue *own_queue(void *engine) {
    static __thread shared_queue own;
    static __thread bool asked;
    if (!asked) {
        char name[16] = "";
        int device;
        prctl(PR_GET_NAME, name);
        if (sscanf(name, "pt_autograd_%d", &device) == 1 && device >= 0)
            own = queue_of_device(engine, &(shared_queue){0}, device).found;
        asked = true;
    }
    return &own;
}

typedef struct {
    node_call call;
    bool entered, more;
} evaluation;

static void finish(const evaluation *done) {
    if (done->entered)
        node_leave(&done->call, done->more);
}

/* The original runs a node and its hooks, and accumulates the results. Exceptions unwind
 * through. */
static void evaluate(void *engine, void *task, const uint64_t *node, void *inputs,
                     const shared_queue *of_cpu) {
    evaluation now __attribute__((cleanup(finish))) = {0};
    now.entered = node_enter(&now.call, node[number_word + NUMBER_TO_THREAD], node[number_word]);
    ((__typeof__(&evaluate))evaluate_hook.original)(engine, task, node, inputs, of_cpu);
    if (now.entered) {
        /* Only this thread takes from its queue, so a non-empty queue stays non-empty. */
        const shared_queue *own = calls_the_engine() ? of_cpu : own_queue(engine);
        now.more = own->queue && PEEK(own->queue->first) != PEEK(own->queue->end);
    }
}

static elf_hook evaluate_hook = {
    "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_"
    "11InputBufferERKS2_INS0_10ReadyQueueEE",
    evaluate, NULL};

/* False if the linker bound the calls inside the library, where they cannot be redirected. */
static bool is_called_through_link(const elf_library *in, const char *name) {
    uint64_t symbol = (uint64_t)(elf_symbol(in, name) - in->symbols);
    for (int table = 0; table < 2; table++)
        for (size_t i = 0; in->links[table] && i < in->link_counts[table]; i++)
            if (ELF64_R_SYM(in->links[table][i].r_info) == symbol)
                return true;
    return false;
}

const char *engine_attach(const uint64_t *node, uint64_t number) {
    if (peek_number)
        return NULL;
    elf_library library;
    if (!elf_find(evaluate_hook.name, &library))
        return "its engine is not the one that pyroctx knows";
    void *peek = elf_function(&library, "_ZN2at15sequence_number4peekEv");
    current_thread = elf_function(&library, "_ZN2at14RecordFunction15currentThreadIdEv");
    queue_of_device = elf_function(
        &library,
        "_ZN5torch8autograd6Engine20ready_queue_by_indexESt10shared_ptrINS0_10ReadyQueueEEi");
    if (!peek || !current_thread || !queue_of_device)
        return "its engine lacks a function that pyroctx needs";
    if (!is_called_through_link(&library, evaluate_hook.name))
        return "it was linked in a way that hides its engine's calls";
    for (number_word = 0; number_word < WORDS_SEARCHED && node[number_word] != number;)
        number_word++;
    if (number_word == WORDS_SEARCHED || node[number_word + NUMBER_TO_THREAD] != current_thread())
        return "its nodes are not laid out as pyroctx expects";
    peek_number = peek;
    if (!elf_redirect(&library, &evaluate_hook, 1))
        return "the system does not let pyroctx change the links to its engine";
    return NULL;
}
