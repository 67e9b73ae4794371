/* Kokkos's calls that are not bus events, and so come straight from the source. */
#include <stdlib.h>
#include <unistd.h>

#include "tool.h"

/* A tool's library has global state, so only one adapter at a time may use it. Adapters are never
 * freed, and a removed one keeps its `next`, so the list can be walked with no lock. */
static pthread_mutex_t running_lock = PTHREAD_MUTEX_INITIALIZER;
static adapter *_Atomic running;
/* Never changes once set, since a tuner keeps its own data in each variable that Kokkos
 * declares. */
static adapter *_Atomic tuner;
static bool kokkos_has_started;
static atomic_uint kokkos_threads; /* the number of threads that have made a call */

__thread const kokkos_call *current_call;

static void pass_over(adapter *self, const char *cause) {
    self->passed_over = true;
    pyroctx_warn("%s is a tuner, but Kokkos will not ask it: %s.", self->name, cause);
}

bool adapter_join(adapter *self) {
    pthread_mutex_lock(&running_lock);
    adapter *_Atomic *link = &running, *other;
    while ((other = *link) && other->library != self->library)
        link = &other->next;
    if (!other) {
        *link = self;
        pyroctx_kokkos_listeners.running++;
    }
    pthread_mutex_unlock(&running_lock);
    if (!other && self->calls.request_values && kokkos_has_started)
        pass_over(self, "it has to be running when Kokkos starts");
    return !other;
}

void adapter_leave(const adapter *self) {
    pthread_mutex_lock(&running_lock);
    adapter *_Atomic *link = &running;
    while (*link != self)
        link = &(*link)->next;
    *link = self->next;
    pyroctx_kokkos_listeners.running--;
    pthread_mutex_unlock(&running_lock);
}

void adapter_forked(adapter *self) {
    self->forked = true;
    pthread_mutex_init(&running_lock, NULL);
}

static bool pick_tuner(bool taken) {
    kokkos_has_started = true;
    adapter *best = NULL;
    for (adapter *each = running; each && !tuner && !taken; each = each->next)
        if (!each->passed_over &&
            kokkos_tuning_rank(&each->calls) > (best ? kokkos_tuning_rank(&best->calls) : 0))
            best = each;
    if (best)
        tuner = best;
    for (adapter *each = running; each; each = each->next)
        if (each != tuner && each->calls.request_values && !each->passed_over)
            pass_over(each, "it asks only one, and another is first");
    return tuner && tuner->calls.request_values;
}

/* The fence function that a listed tool calls, with its adapter locked. It fences only while a
 * single thread uses Kokkos: a second could be inside Kokkos waiting for that lock, and the fence
 * would wait for that thread. */
void fence_for_tool(uint32_t device_id) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    void (*fence)(uint32_t) = pyroctx_kokkos_listeners.fence;
    if (!fence || !current_call)
        return;
    if (kokkos_threads == 1)
        fence(device_id);
    else if (!atomic_flag_test_and_set(&warned))
        pyroctx_warn("several threads call Kokkos, so a listed tool cannot fence by itself. For "
                     "true kernel times, set PYROCTX_KOKKOS_FENCE=1.");
}

static const kokkos_call *swap_call(const kokkos_call *call) {
    static __thread bool counted;
    if (!counted)
        kokkos_threads += counted = true;
    const kokkos_call *before = current_call;
    current_call = call;
    return before;
}

/* Locking fails only if this thread already holds the lock, as when a tool calls Kokkos. */
#define CALL_LOCKED(self, name, ...)                                                      \
    do {                                                                                  \
        adapter *called = (self);                                                         \
        if (!called || called->forked)                                                    \
            break;                                                                        \
        const kokkos_call *before = swap_call(&(kokkos_call){.kind = KOKKOS_OTHER_CALL}); \
        bool locked = pthread_mutex_lock(&called->lock) == 0;                             \
        KOKKOS_CALL(called->calls, name, __VA_ARGS__);                                    \
        if (locked)                                                                       \
            pthread_mutex_unlock(&called->lock);                                          \
        swap_call(before);                                                                \
    } while (0)

/* Gives the tool its own copy of the arguments and its own `optind`, since it may change both. */
void adapter_give_arguments(adapter *self, int count, char *const *arguments) {
    size_t size = ((size_t)count + 1) * sizeof(char *);
    for (int i = 0; i < count; i++)
        size += strlen(arguments[i]) + 1;
    char **copy = calloc(1, size);
    if (!copy)
        return;
    char *text = (char *)(copy + count + 1);
    for (int i = 0; i < count; i++)
        text = stpcpy(copy[i] = text, arguments[i]) + 1;
    int programs_place = optind;
    optind = self->getopt_place ? self->getopt_place : optind;
    CALL_LOCKED(self, parse_args, count, copy);
    self->getopt_place = optind;
    optind = programs_place;
    free(copy);
}

static void parse_args(int count, char **arguments) {
    for (adapter *each = running; each; each = each->next)
        if (each->takes_arguments == ALWAYS || (each->takes_arguments == IF_ANY && count > 1))
            adapter_give_arguments(each, count, arguments);
}

static void print_help(char *program) {
    for (adapter *each = running; each; each = each->next)
        CALL_LOCKED(each, print_help, program);
}

#define X(name, parameters, ...)               \
    static void name parameters {              \
        CALL_LOCKED(tuner, name, __VA_ARGS__); \
    }
KOKKOS_TUNING_CALLS(X)
#undef X

#define X(name, parameters, ...) .name = name,
PYROCTX_API kokkos_listeners pyroctx_kokkos_listeners = {
    .swap_call = swap_call,
    .pick_tuner = pick_tuner,
    .calls = {.parse_args = parse_args, .print_help = print_help, KOKKOS_TUNING_CALLS(X)},
};
