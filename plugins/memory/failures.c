#include "failures.h"

/* Writes the paths that hold memory into `record`, if given. Returns how many there are. */
static uint32_t list_holders(ledger *book, failure *record) {
    uint32_t count = 0;
    for (uint32_t path = 0; book && path < book->path_limit; path++) {
        const account *each = ledger_find(book, path);
        if (!each || !each->held)
            continue;
        if (record) {
            record->holders[count].path = path;
            record->holders[count].held = each->held;
        }
        count++;
    }
    return count;
}

/* A space's record is reused while it is large enough, since a search for the largest batch size
 * fails many times. */
void failures_add(pyroctx_tool *tool, failures *all, ledger *book, const pyroctx_event *event) {
    failure **last = all->last;
    while (*last && (*last)->space != event->space->id)
        if (++last == all->last + FAILING_SPACES)
            return;
    pyroctx_define_label(tool, event->space->id);
    pyroctx_define_path(tool, event->path);
    uint64_t earlier = *last ? (*last)->count : 0;
    uint32_t holders = list_holders(book, NULL);
    if (!*last || (*last)->capacity < holders) {
        size_t size = sizeof **last + 2 * holders * sizeof *(*last)->holders;
        failure *larger = pyroctx_append(tool, FAILURE_RECORD, size);
        if (!larger)
            return;
        larger->capacity = 2 * holders;
        *last = larger;
    }
    failure *record = *last;
    record->count = 0;
    atomic_signal_fence(memory_order_release); /* a kill may come between any two stores */
    record->space = event->space->id;
    record->path = event->path;
    record->time_ns = event->time_ns;
    record->nbytes = event->nbytes;
    record->holder_count = list_holders(book, record);
    atomic_signal_fence(memory_order_release);
    record->count = earlier + 1;
}
