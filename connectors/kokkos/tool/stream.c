/* Turns the bus's events into calls that a Kokkos tool accepts: one at a time, on one stack, with
 * no kernel inside another. When spans of different threads or tasks overlap, the span that is in
 * the way is ended early. So every span is counted once, and no thread waits for another's span. */
#include <search.h>
#include <stdlib.h>
#include <strings.h>

#include "tool.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Upstream's tools abort on any other name. */
static const char *const known_spaces[] = {
    "Host",        "Cuda",          "CudaUVM",       "CudaHostPinned",
    "HIP",         "HIPHostPinned", "HIPManaged",    "OpenMPTargetSpace",
    "SYCLHostUSM", "SYCLSharedUSM", "SYCLDeviceUSM",
};
static const char *const space_by_prefix[][2] = {
    {"cuda", "Cuda"}, {"gpu", "Cuda"}, {"device", "Cuda"}, {"hip", "HIP"}, {"rocm", "HIP"},
};

static bool starts_with(const pyroctx_label *name, const char *prefix) {
    return strncasecmp(name->text, prefix, strlen(prefix)) == 0;
}

static const char *kokkos_name_of(const pyroctx_label *space) {
    for (size_t i = 0; space && i < COUNT(known_spaces); i++)
        if (strcasecmp(space->text, known_spaces[i]) == 0)
            return known_spaces[i];
    for (size_t i = 0; space && i < COUNT(space_by_prefix); i++)
        if (starts_with(space, space_by_prefix[i][0]))
            return space_by_prefix[i][1];
    return known_spaces[0];
}

static kokkos_space handle_of(const char *space) {
    kokkos_space handle = {0};
    strcpy(handle.name, space);
    return handle;
}

/* The Kokkos call that this event was made from; null for an event from another source. */
static const kokkos_call *call_of(const pyroctx_event *event) {
    return current_call && current_call->kind == event->kind ? current_call : NULL;
}

static uint32_t device_id(const pyroctx_event *event) {
    if (call_of(event))
        return current_call->device_id;
    uint32_t backend = event->device ? KOKKOS_CUDA : KOKKOS_SERIAL;
    /* The last match wins, so that OpenMPTarget is not taken for OpenMP. */
    for (uint32_t i = 0; event->space && i < KOKKOS_BACKENDS; i++)
        if (starts_with(event->space, kokkos_backends[i].name))
            backend = i;
    const char *colon = event->space ? strchr(event->space->text, ':') : NULL; /* "cuda:1" */
    uint32_t device = event->device ? event->device - 1 : colon ? (uint32_t)atoi(colon + 1) : 0;
    return backend << KOKKOS_BACKEND_SHIFT | device % KOKKOS_DEVICES << KOKKOS_DEVICE_SHIFT;
}

/* simple-kernel-timer exits on an empty name. */
static const char *name_of(const pyroctx_event *event) {
    return event->name && *event->name->text ? event->name->text : "(unnamed)";
}

static bool is_kernel(int kind) {
    return kind == PYROCTX_FOR || kind == PYROCTX_REDUCE || kind == PYROCTX_SCAN;
}

static void push(adapter *self, const pyroctx_event *event) {
    open_span *top = &self->stack[self->depth++];
    *top = (open_span){.serial = ++self->last_serial, .kind = event->kind};
    const kokkos_call *call = call_of(event);
    const char *name = call && call->name && *call->name ? call->name : name_of(event);
    switch (event->kind) {
    case PYROCTX_REGION:
        KOKKOS_CALL(self->calls, push_profile_region, name);
        break;
    case PYROCTX_FOR:
        KOKKOS_CALL(self->calls, begin_parallel_for, name, device_id(event), &top->id);
        break;
    case PYROCTX_REDUCE:
        KOKKOS_CALL(self->calls, begin_parallel_reduce, name, device_id(event), &top->id);
        break;
    case PYROCTX_SCAN:
        KOKKOS_CALL(self->calls, begin_parallel_scan, name, device_id(event), &top->id);
        break;
    case PYROCTX_FENCE:
        KOKKOS_CALL(self->calls, begin_fence, name, device_id(event), &top->id);
        break;
    case PYROCTX_DEEP_COPY:
        KOKKOS_CALL(self->calls, begin_deep_copy, handle_of(kokkos_name_of(event->space)), name,
                    call ? call->address : NULL, handle_of(kokkos_name_of(event->src_space)),
                    event->src_name ? event->src_name->text : "", call ? call->src_address : NULL,
                    event->nbytes);
    }
}

static void pop(adapter *self) {
    const open_span *top = &self->stack[--self->depth];
    switch (top->kind) {
    case PYROCTX_REGION:
        KOKKOS_CALL(self->calls, pop_profile_region);
        break;
    case PYROCTX_FOR:
        KOKKOS_CALL(self->calls, end_parallel_for, top->id);
        break;
    case PYROCTX_REDUCE:
        KOKKOS_CALL(self->calls, end_parallel_reduce, top->id);
        break;
    case PYROCTX_SCAN:
        KOKKOS_CALL(self->calls, end_parallel_scan, top->id);
        break;
    case PYROCTX_FENCE:
        KOKKOS_CALL(self->calls, end_fence, top->id);
        break;
    case PYROCTX_DEEP_COPY:
        KOKKOS_CALL(self->calls, end_deep_copy);
    }
}

static void end_early_down_to(adapter *self, int depth) {
    for (; self->depth > depth; self->ended_early++)
        pop(self);
}

static uint64_t begin_span(adapter *self, const pyroctx_event *event) {
    for (int i = 0; is_kernel(event->kind) && i < self->depth; i++)
        if (is_kernel(self->stack[i].kind))
            end_early_down_to(self, i);
    push(self, event);
    end_early_down_to(self, MAX_DEPTH);
    return self->last_serial;
}

static void end_span(adapter *self, uint64_t serial) {
    int at = self->depth;
    while (at && self->stack[at - 1].serial > serial)
        at--;
    if (at && self->stack[at - 1].serial == serial) {
        end_early_down_to(self, at);
        pop(self);
    }
}

static uint64_t begin(pyroctx_tool *tool, const pyroctx_event *event) {
    adapter *self = tool->context;
    if (self->forked)
        return 0;
    uint64_t data;
    pthread_mutex_lock(&self->lock);
    if (event->kind == PYROCTX_RANGE) {
        uint32_t section = 0;
        KOKKOS_CALL(self->calls, create_profile_section, name_of(event), &section);
        KOKKOS_CALL(self->calls, start_profile_section, section);
        data = section;
    } else {
        data = begin_span(self, event);
    }
    pthread_mutex_unlock(&self->lock);
    return data;
}

static void end(pyroctx_tool *tool, const pyroctx_event *event, uint64_t data) {
    adapter *self = tool->context;
    if (self->forked)
        return;
    pthread_mutex_lock(&self->lock);
    if (event->kind == PYROCTX_RANGE) {
        KOKKOS_CALL(self->calls, stop_profile_section, (uint32_t)data);
        KOKKOS_CALL(self->calls, destroy_profile_section, (uint32_t)data);
    } else {
        end_span(self, data);
    }
    pthread_mutex_unlock(&self->lock);
}

typedef struct {
    const char *space; /* the name that the tool sees */
    uint64_t address;
    uint32_t own_space;
} block;

static int by_place(const void *first, const void *second) {
    const block *a = first, *b = second;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return strcmp(a->space, b->space);
}

/* Two of our spaces may map to one Kokkos name, and space-time-stack aborts on a duplicate address.
 * So if two blocks have the same name and address, the tool receives only the first. */
static void send_block(adapter *self, const pyroctx_event *event) {
    block key = {kokkos_name_of(event->space), event->id, event->space->id}, *kept;
    block **found = tfind(&key, &self->blocks, by_place);
    const void *address = (const void *)(uintptr_t)event->id;
    if (event->kind == PYROCTX_ALLOCATE) {
        if (found || !(kept = malloc(sizeof key)))
            return;
        if (tsearch(memcpy(kept, &key, sizeof key), &self->blocks, by_place))
            KOKKOS_CALL(self->calls, allocate_data, handle_of(key.space), name_of(event), address,
                        event->nbytes);
        else
            free(kept);
    } else if (found && (kept = *found)->own_space == key.own_space) {
        tdelete(&key, &self->blocks, by_place);
        free(kept);
        KOKKOS_CALL(self->calls, deallocate_data, handle_of(key.space), name_of(event), address,
                    event->nbytes);
    }
}

/* A DualView call is a mark on the bus. A tool with no DualView callback receives it as a mark. */
static void send_mark(adapter *self, const pyroctx_event *event) {
    const kokkos_call *call = call_of(event);
    void (*dual_view)(const char *, const void *, bool) = NULL;
    if (call)
        dual_view = call->is_sync ? self->calls.dual_view_sync : self->calls.dual_view_modify;
    if (dual_view)
        dual_view(call->name, call->address, call->on_device);
    else
        KOKKOS_CALL(self->calls, profile_event, name_of(event));
}

static void mark(pyroctx_tool *tool, const pyroctx_event *event) {
    adapter *self = tool->context;
    if (self->forked)
        return;
    pthread_mutex_lock(&self->lock);
    if (event->kind == PYROCTX_MARK)
        send_mark(self, event);
    else if (event->kind == PYROCTX_METADATA)
        KOKKOS_CALL(self->calls, declare_metadata, event->name->text, event->space->text);
    else if (event->kind == PYROCTX_ALLOCATE || event->kind == PYROCTX_DEALLOCATE)
        send_block(self, event);
    pthread_mutex_unlock(&self->lock);
}

void stream_connect(pyroctx_tool *tool) {
    const kokkos_tool *calls = &((adapter *)tool->context)->calls;
    /* Kokkos has no call for any other kind. */
    const bool hears[PYROCTX_KINDS] = {
        [PYROCTX_REGION] = calls->push_profile_region || calls->pop_profile_region,
        [PYROCTX_RANGE] = calls->create_profile_section || calls->start_profile_section,
        [PYROCTX_FOR] = calls->begin_parallel_for || calls->end_parallel_for,
        [PYROCTX_REDUCE] = calls->begin_parallel_reduce || calls->end_parallel_reduce,
        [PYROCTX_SCAN] = calls->begin_parallel_scan || calls->end_parallel_scan,
        [PYROCTX_FENCE] = calls->begin_fence || calls->end_fence,
        [PYROCTX_DEEP_COPY] = calls->begin_deep_copy || calls->end_deep_copy,
        [PYROCTX_MARK] = calls->profile_event || calls->dual_view_sync || calls->dual_view_modify,
        [PYROCTX_ALLOCATE] = calls->allocate_data || calls->deallocate_data,
        [PYROCTX_DEALLOCATE] = calls->allocate_data || calls->deallocate_data,
        [PYROCTX_METADATA] = calls->declare_metadata,
    };
    for (int kind = 0; kind < PYROCTX_KINDS; kind++)
        tool->kinds |= (uint32_t)hears[kind] << kind;
    tool->begin = begin;
    tool->end = end;
    tool->mark = mark;
}
