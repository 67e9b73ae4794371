#include "counters.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pyroctx.h"

static const uint64_t RETRY_NS = 100000000;

void events_parse(const char *text, event_list *into) {
    memset(into, 0, sizeof *into);
    for (int size; text && into->count < MOST_EVENTS; text += size, into->count++) {
        __typeof__(&into->each[0]) event = &into->each[into->count];
        if (sscanf(text, "%u %" SCNu64 " %u %u%n", &event->type, &event->config,
                   &event->exclude_user, &event->exclude_kernel, &size) != 4)
            break;
    }
}

/* The leader starts disabled, since an event that joins a running group counts only from the
 * thread's next context switch. */
static int open_event(const event_list *events, unsigned index, int leader) {
    struct perf_event_attr wanted = {
        .size = PERF_ATTR_SIZE_VER0,
        .type = events->each[index].type,
        .config = events->each[index].config,
        .exclude_user = events->each[index].exclude_user,
        .exclude_kernel = events->each[index].exclude_kernel,
        .exclude_hv = events->each[index].exclude_user | events->each[index].exclude_kernel,
        .disabled = !index,
        .read_format =
            PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
    };
    return (int)syscall(SYS_perf_event_open, &wanted, 0, -1, index ? leader : -1,
                        PERF_FLAG_FD_CLOEXEC);
}

/* For events.py: 0 if this machine can count all these at once, or else the error. */
PYROCTX_API int pyroctx_resources_try(const char *text) {
    event_list events;
    events_parse(text, &events);
    int opened[MOST_EVENTS] = {0}, error = 0;
    unsigned count = 0;
    while (count < events.count && !error)
        if ((opened[count] = open_event(&events, count, opened[0])) < 0)
            error = errno;
        else
            count++;
    while (count--)
        syscall(SYS_close, opened[count]);
    return error;
}

/* 0, or the error. */
static int open_group(counters *group, const event_list *events) {
    for (unsigned i = 0; i < events->count; i++) {
        int opened = open_event(events, i, group->each[0].number);
        if (opened < 0)
            return errno;
        bool kept = descriptor_keep(&group->each[i], PERF_EVENT, opened);
        syscall(SYS_close, opened);
        if (!kept)
            return EMFILE;
    }
    group->openings++;
    return ioctl(group->each[0].number, PERF_EVENT_IOC_ENABLE, 0) ? errno : 0;
}

static bool read_group(counters *group, unsigned count, counts *into, uint64_t *own_bytes) {
    struct {
        uint64_t count, enabled_ns, running_ns, values[MOST_EVENTS];
    } got;
    /* Check before each read: if the number is now the program's pipe, a read would eat its
     * data. */
    if (!descriptor_check(&group->each[0]))
        return false;
    long size = syscall(SYS_read, group->each[0].number, &got, sizeof got);
    if (size <= 0)
        return false;
    *own_bytes += (uint64_t)size;
    into->opening = group->openings;
    into->idle_ns = got.enabled_ns - got.running_ns;
    memcpy(into->values, got.values, count * sizeof *got.values);
    return got.count == count;
}

bool counters_read(counters *group, const event_list *events, counts *into, uint64_t *own_bytes) {
    if (read_group(group, events->count, into, own_bytes))
        return true;
    if (pyroctx_now() < group->retry_ns)
        return false;
    counters_close(group);
    if (!(group->error = open_group(group, events)))
        return read_group(group, events->count, into, own_bytes);
    counters_close(group);
    group->retry_ns = pyroctx_now() + RETRY_NS;
    return false;
}

void counters_close(counters *group) {
    for (int i = MOST_EVENTS; i-- > 0;)
        descriptor_close(&group->each[i]);
}
