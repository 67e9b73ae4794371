/* NVTX's interface for profilers, as nvtxTypes.h, nvtxExtTypes.h and nvToolsExtPayload.h define it.
 * Each struct ends at the last field that we read. Any thread may call the functions. */
#ifndef PYROCTX_NVTX_H
#define PYROCTX_NVTX_H

#include "marks.h"

typedef void nvtx_function(void);

enum { NVTX_CALLBACKS_TABLE = 1 };
enum { NVTX_CORE = 1, NVTX_CORE2 = 5 }; /* modules */

typedef struct {
    size_t size;
    int (*module_table)(int module, nvtx_function ****table, unsigned *count);
} nvtx_callbacks;

enum { NVTX_ASCII = 1, NVTX_WIDE, NVTX_REGISTERED };

typedef struct {
    uint16_t version, size;
    uint32_t category, color_type, color, payload_type, reserved;
    uint64_t payload;
    int32_t message_type;
    const void *message;
} nvtx_attributes;

enum { NVTX_PAYLOAD_MODULE = 2 };

typedef struct {
    uint16_t version, size, module, compatibility;
    size_t segment_count;
    struct {
        size_t id, slot_count;
        nvtx_function **slots;
    } *segments;
} nvtx_extension;

typedef struct {
    uint64_t schema;
    size_t size;
    const char *bytes;
} nvtx_payload;

enum { NVTX_STRING = 75, NVTX_UTF8 = 76, NVTX_STRING_HANDLE = 80 }; /* types of entries */
enum {
    NVTX_IS_POINTER = 1 << 1,
    NVTX_IS_OFFSET = 3 << 2,
    NVTX_ARRAY_FORM = 7 << 4,
    NVTX_FIXED_ARRAY = 1 << 4,
    NVTX_ZERO_TERMINATED = 2 << 4,
    NVTX_ROLE = 3 << 10,
    NVTX_MESSAGE = 1 << 10,
};

typedef struct {
    uint64_t flags, type;
    const char *name, *description;
    uint64_t length, offset;
    const void *semantics, *reserved;
} nvtx_entry;

enum { NVTX_HAS_NAME = 1 << 1, NVTX_HAS_ENTRIES = 1 << 4, NVTX_HAS_COUNT = 1 << 5 };
enum { NVTX_HAS_ID = 1 << 8 };
#define NVTX_FIRST_DYNAMIC_SCHEMA ((uint64_t)1 << 32)

typedef struct {
    uint64_t fields;
    const char *name;
    uint64_t type, flags;
    const nvtx_entry *entries;
    size_t entry_count, size, alignment;
    uint64_t id;
} nvtx_schema;

/* ---- nvtx.c. A domain is its name from name_kept, or null for the default one ---- */

int nvtx_push(const char *domain, const char *name);
int nvtx_pop(const char *domain);
uint64_t nvtx_start(const char *name);
void nvtx_end(uint64_t id);

#endif
