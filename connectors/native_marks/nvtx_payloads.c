/* NVTX's payload extension. NCCL pushes with a plain call but pops with a payload call, so without
 * these its ranges would stay open. We read only the message of a payload. */
#include <stdlib.h>
#include <string.h>

#include "nvtx.h"

typedef struct schema {
    const char *domain, *name;
    uint64_t id;
    nvtx_entry message; /* its type is 0 if we can find none */
    struct schema *next;
} schema;

static schema *_Atomic schemas; /* only ever added to, so readers need no lock */
static _Atomic uint64_t next_id = NVTX_FIRST_DYNAMIC_SCHEMA;

/* Skips a later entry with offset 0, which asks us to compute the struct's layout. We do not. */
static nvtx_entry find_message(const nvtx_schema *given) {
    nvtx_entry found = {0};
    size_t count = given->fields & NVTX_HAS_COUNT ? given->entry_count : SIZE_MAX;
    const nvtx_entry *entries = given->fields & NVTX_HAS_ENTRIES ? given->entries : NULL;
    for (size_t i = 0; entries && i < count && entries[i].type; i++)
        if ((entries[i].flags & NVTX_ROLE) == NVTX_MESSAGE && (i == 0 || entries[i].offset))
            found = entries[i];
    return found;
}

static uint64_t register_schema(const char *domain, const nvtx_schema *given) {
    schema *made = given ? malloc(sizeof *made) : NULL;
    if (!made)
        return 0;
    made->domain = domain;
    made->name = given->fields & NVTX_HAS_NAME ? name_kept(given->name) : NULL;
    made->id = given->fields & NVTX_HAS_ID && given->id ? given->id : next_id++;
    made->message = find_message(given);
    for (made->next = schemas; !atomic_compare_exchange_weak(&schemas, &made->next, made);) {
    }
    return made->id;
}

static char *read_message(const nvtx_entry *entry, const nvtx_payload *payload) {
    uint64_t form = entry->flags & NVTX_ARRAY_FORM;
    bool is_text = entry->type == NVTX_STRING || entry->type == NVTX_UTF8;
    if (!(is_text || entry->type == NVTX_STRING_HANDLE) || entry->flags & NVTX_IS_OFFSET ||
        form > NVTX_ZERO_TERMINATED || entry->offset >= payload->size)
        return NULL;
    const char *text = payload->bytes + entry->offset;
    size_t room = payload->size - entry->offset;
    size_t length = is_text && entry->length && form <= NVTX_FIXED_ARRAY ? entry->length : SIZE_MAX;
    if (is_text && !(entry->flags & NVTX_IS_POINTER) && (form || entry->length))
        return strndup(text, length < room ? length : room);
    if (room < sizeof text)
        return NULL;
    memcpy(&text, payload->bytes + entry->offset, sizeof text);
    return text ? strndup(text, length) : NULL;
}

static char *name_in(const char *domain, const nvtx_payload *payload) {
    if (!payload->bytes)
        return NULL;
    if (payload->schema == NVTX_STRING || payload->schema == NVTX_UTF8)
        return strndup(payload->bytes, payload->size);
    const schema *its = schemas;
    while (its && (its->id != payload->schema || its->domain != domain))
        its = its->next;
    char *message = its ? read_message(&its->message, payload) : NULL;
    return message || !its || !its->name ? message : strdup(its->name);
}

static char *name_of(const char *domain, const nvtx_payload *payloads, size_t count) {
    char *name = NULL;
    for (size_t i = 0; payloads && i < count && !name; i++)
        name = name_in(domain, &payloads[i]);
    return name;
}

static void mark(const char *domain, const nvtx_payload *payloads, size_t count) {
    char *name = name_of(domain, payloads, count);
    send_mark(&nvtx, name);
    free(name);
}

static int push(const char *domain, const nvtx_payload *payloads, size_t count) {
    char *name = name_of(domain, payloads, count);
    int level = nvtx_push(domain, name);
    free(name);
    return level;
}

static int pop(const char *domain, const nvtx_payload *payloads, size_t count) {
    (void)payloads, (void)count;
    return nvtx_pop(domain);
}

static uint64_t start(const char *domain, const nvtx_payload *payloads, size_t count) {
    char *name = name_of(domain, payloads, count);
    uint64_t id = nvtx_start(name);
    free(name);
    return id;
}

static void end(const char *domain, uint64_t id, const nvtx_payload *payloads, size_t count) {
    (void)domain, (void)payloads, (void)count;
    nvtx_end(id);
}

static uint8_t is_enabled(const char *domain) {
    (void)domain;
    return 1;
}

/* Indexed by the NVTX3EXT_CBID_ constants. */
static void *const SLOTS[] = {
    [0] = register_schema, [2] = mark, [3] = push,       [4] = pop,
    [5] = start,           [6] = end,  [7] = is_enabled,
};

PYROCTX_API int InitializeInjectionNvtxExtension(nvtx_extension *extension) {
    if (extension->module != NVTX_PAYLOAD_MODULE || !extension->segment_count)
        return 1;
    for (size_t id = 0; id < sizeof SLOTS / sizeof *SLOTS; id++)
        if (SLOTS[id] && id < extension->segments->slot_count)
            extension->segments->slots[id] = (nvtx_function *)SLOTS[id];
    return 1;
}
