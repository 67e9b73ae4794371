/* The proxy for a Python tool in a C program. It queues the tool's events for the helper
 * process. */
#include <stdlib.h>

#include "queue.h"
#include "standalone.h"

typedef struct {
    uint32_t begins, ends; /* the kinds for which the tool has a begin hook, and an end hook */
    uint32_t index;        /* among the helper's tools */
    bool needs_paths;
} proxy;

static queue to_helper;
static bool in_forked_child;
static proxy proxies[MAX_TOOLS];

bool proxies_connect(int file) {
    in_forked_child = false;
    return to_helper.counts || pyroctx_bus_queue_share(&to_helper, file, false);
}

void proxies_disconnect(void) {
    queue_unshare(&to_helper);
}

static uint64_t begin(pyroctx_tool *public, const pyroctx_event *event) {
    const proxy *self = public->context;
    if (in_forked_child)
        return 0;
    parcel what = {event, self->index, self->begins >> event->kind & 1,
                   self->ends >> event->kind & 1, self->needs_paths};
    uint64_t ticket = pyroctx_bus_queue_send(&to_helper, what);
    if (!ticket)
        pyroctx_bus_fault(FAULT_DROPPED, 1u << ((tool *)public)->slot);
    return what.end_later ? ticket : 0;
}

static void end(pyroctx_tool *public, const pyroctx_event *event, uint64_t ticket) {
    const proxy *self = public->context;
    if (ticket && !in_forked_child)
        pyroctx_bus_queue_send_end(&to_helper, (parcel){.event = event, .target = self->index},
                                   ticket);
}

static void mark(pyroctx_tool *public, const pyroctx_event *event) {
    begin(public, event);
}

/* A forked child sends nothing. The queue's lock is not shared, so only one process may write. */
static void forked(pyroctx_tool *public) {
    (void)public;
    in_forked_child = true;
}

static uint32_t number(const pyroctx_tool *public, const char *key) {
    return (uint32_t)strtoul(pyroctx_setting(public, key), NULL, 10);
}

const char *proxy_open(pyroctx_tool *public) {
    proxy *self = public->context = &proxies[((tool *)public)->slot];
    *self = (proxy){number(public, "begins"), number(public, "ends"), number(public, "index"),
                    number(public, "paths")};
    public->abi = PYROCTX_ABI;
    public->kinds = self->begins | self->ends;
    public->flags = number(public, "pyroctx.flags");
    public->begin = begin;
    public->end = end;
    public->mark = mark;
    public->forked = forked;
    return NULL;
}
