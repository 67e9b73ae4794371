/* Starting and stopping, and sending a call to the bus. docs/mpi.md describes the event. */
#include <pthread.h>

#include "source.h"

__thread bool in_call;
_Atomic int open_sources;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pyroctx_event blank;
static bool warns;

bool call_begin(const char *name, uint64_t sent_bytes, bool on_device) {
    pyroctx_event detail = blank;
    detail.nbytes = sent_bytes;
    detail.device = on_device;
    pyroctx_begin_named(PYROCTX_REGION, name, &detail, &blank, NULL);
    return in_call = true;
}

void call_end(const bool *begun) {
    if (*begun) {
        in_call = false;
        pyroctx_end_named(&blank, NULL);
    }
}

void warn(const char *text) {
    if (warns)
        pyroctx_warn("%s", text);
}

/* Python calls this whenever it has loaded a library. */
PYROCTX_API bool pyroctx_mpi_look(void) {
    static _Atomic bool asked;
    bool found = false;
    /* If the lock is taken, its holder sees `asked` and looks again. Waiting could deadlock: the
     * holder may be waiting for this thread's dlopen, if a library's constructor imports a
     * module. */
    for (asked = open_sources; asked && !pthread_mutex_trylock(&lock);) {
        asked = false;
        found |= mpi_look();
        found |= torch_look();
        pthread_mutex_unlock(&lock);
    }
    return found;
}

static void flush(pyroctx_tool *source) {
    (void)source;
    if (pyroctx_mpi_look())
        warn("mpi missed the calls of a library that the program loaded with its own dlopen. "
             "Load MPI or PyTorch before the tools start.");
}

static void close_source(pyroctx_tool *source) {
    (void)source;
    open_sources--;
}

const char *pyroctx_tool_open(pyroctx_tool *source) {
    static const char SPACE[] = "communication";
    const char *run = pyroctx_setting(source, "pyroctx.run");
    warns = !run || strstr(run, "\"rank\": 0,");
    if (!blank.space)
        blank.space = pyroctx_intern(SPACE, strlen(SPACE));
    source->abi = PYROCTX_ABI;
    source->flush = flush;
    source->close = close_source;
    open_sources++;
    pyroctx_mpi_look();
    return NULL;
}
