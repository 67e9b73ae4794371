/* Threads emit every sort of event while the main thread attaches and detaches tools.
 * Usage: threads PREFIX LIBRARY... Built with ThreadSanitizer by test_threads.py. */
#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tools.h"

enum { THREADS = 4, ROUNDS = 25 };

static _Atomic bool stop;
static _Atomic uint64_t handed_over;
static _Atomic long begins, ends, allocations, frees;

static uint64_t count_begin(pyroctx_tool *tool, const pyroctx_event *event) {
    (void)tool;
    atomic_fetch_add_explicit(&begins, 1, memory_order_relaxed);
    return event->name->size;
}

static void count_end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    (void)tool;
    assert(data == event->name->size);
    atomic_fetch_add_explicit(&ends, 1, memory_order_relaxed);
}

static void count_block(pyroctx_tool *tool, const pyroctx_event *event) {
    (void)tool;
    atomic_fetch_add_explicit(event->kind == PYROCTX_ALLOCATE ? &allocations : &frees, 1,
                              memory_order_relaxed);
}

static const char *open_counter(pyroctx_tool *tool) {
    *tool = (pyroctx_tool){
        .abi = PYROCTX_ABI,
        .kinds = PYROCTX_SPANS | PYROCTX_BIT(PYROCTX_ALLOCATE) | PYROCTX_BIT(PYROCTX_DEALLOCATE),
        .begin = count_begin,
        .end = count_end,
        .mark = count_block,
    };
    return NULL;
}

static void *leave_open(void *nothing) {
    pyroctx_push("left open");
    return nothing;
}

static void *emit(void *address) {
    const pyroctx_label *space = pyroctx_intern("Host", 4);
    for (unsigned turn = 0; !PEEK(stop); turn++) {
        char name[32];
        snprintf(name, sizeof name, "step %u", turn % 500);
        assert(pyroctx_push(name) == 0);
        pyroctx_begin(&(pyroctx_event){.kind = PYROCTX_FOR, .name = space}, name);
        pyroctx_allocate(space, space, (uintptr_t)address, 64);
        pyroctx_mark(name);
        pyroctx_stop(atomic_exchange(&handed_over, pyroctx_start(name)));
        pyroctx_deallocate(space, (uintptr_t)address, false);
        pyroctx_end(name);
        assert(pyroctx_pop() == 0);
        pthread_t brief;
        if (turn % 64 == 0 && pthread_create(&brief, NULL, leave_open, NULL) == 0)
            pthread_join(brief, NULL);
    }
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, emit, &threads[i]);
    for (int round = 0; round < ROUNDS; round++) {
        /* Every other round has a filter too. */
        const char *settings[] = {"pyroctx.prefix",
                                  arguments[1],
                                  "max_size",
                                  "200000",
                                  round % 2 ? "pyroctx.exclude" : NULL,
                                  "7$",
                                  NULL};
        char error[256];
        tool *tools[MAX_TOOLS] = {pyroctx_bus_load(NULL, open_counter, settings, error, 256)};
        for (int i = 2; i < count; i++)
            if (!(tools[i - 1] = pyroctx_bus_load(arguments[i], NULL, settings, error, 256)))
                return fprintf(stderr, "%s\n", error);
        long before = begins;
        assert(pyroctx_bus_attach(tools, count - 1, NULL));
        while (begins < before + 500)
            usleep(1000);
        pyroctx_pause();
        pyroctx_resume();
        assert(pyroctx_bus_detach(tools, count - 1));
        for (int i = 0; i < count - 1; i++)
            pyroctx_bus_unload(tools[i]);
        assert(begins == ends && frees <= allocations);
    }
    stop = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", (long)begins);
    return 0;
}
