/* A profiler as NVTX sees one, for NVTX_INJECTION64_PATH. It prints each call. */
#include <stdint.h>
#include <stdio.h>

enum { CALLBACKS_TABLE = 1, CORE_MODULE = 1 };
enum { MARK = 2, START = 5, END = 7, PUSH = 9, POP = 11 };

typedef struct {
    size_t size;
    int (*module_table)(int module, void ****table, unsigned *count);
} callbacks;

static void mark(const char *name) {
    dprintf(1, "mark %s\n", name);
}

static uint64_t start(const char *name) {
    static uint64_t last = 100;
    dprintf(1, "start %s\n", name);
    return ++last;
}

static void end(uint64_t id) {
    dprintf(1, "end %d\n", (int)id);
}

/* Nsight gives no level either. */
static int push(const char *name) {
    dprintf(1, "push %s\n", name);
    return -1;
}

static int pop(void) {
    dprintf(1, "pop\n");
    return -1;
}

int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t id)) {
    void ***table;
    unsigned count;
    if (!((const callbacks *)export_table(CALLBACKS_TABLE))
             ->module_table(CORE_MODULE, &table, &count))
        return 0;
    *table[MARK] = mark;
    *table[START] = start;
    *table[END] = end;
    *table[PUSH] = push;
    *table[POP] = pop;
    return 1;
}
