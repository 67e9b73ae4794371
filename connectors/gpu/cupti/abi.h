/* The declarations that we need from CUPTI 12 and 13, so that the build needs no CUPTI headers.
 * Each struct is a prefix of CUPTI's struct, which later versions only extend.
 * tests/connectors/gpu/test_headers.py checks all of it against the real headers. */
#ifndef PYROCTX_CUPTI_ABI_H
#define PYROCTX_CUPTI_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
    ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39,
    API_ENTER = 0,
    CB_DOMAIN_DRIVER_API = 1,
    ACTIVITY_KIND_MEMCPY = 1,
    ACTIVITY_KIND_MEMSET = 2,
    ACTIVITY_KIND_CONCURRENT_KERNEL = 10,
    ACTIVITY_KIND_MEMCPY2 = 22,
    ACTIVITY_FLAG_FLUSH_FORCED = 1,
    ACTIVITY_MEMCPY_KIND_PTOP = 10,
};

typedef struct {
    uint32_t callbackSite;
    const char *functionName;
    const void *functionParams;
    const int *functionReturnValue;
    const char *symbolName;
    void *context;
    uint32_t contextUid;
    uint64_t *correlationData;
    uint32_t correlationId;
} callback_data;

typedef struct {
    uint32_t kind, unused[3];
    uint64_t start, end, completed;
    uint32_t deviceId, contextId, streamId, shape[10], correlationId;
    int64_t gridId;
    const char *name;
} kernel_record;

/* Also used for a memset's record, where copyKind overlays part of the value. */
typedef struct {
    uint32_t kind;
    uint8_t copyKind;
    uint64_t bytes, start, end;
    uint32_t deviceId, contextId, streamId, correlationId;
} copy_record;

typedef struct {
    uint32_t kind;
    uint8_t copyKind;
    uint64_t bytes, start, end;
    uint32_t deviceId, contextId, streamId, peers[4], correlationId;
} peer_copy_record;

/* The arguments of driver calls. */
typedef struct {
    void *f;
    unsigned shape[7];
    void *hStream;
} launch_params;

typedef struct {
    unsigned shape[7];
    void *hStream;
} launch_config;

typedef struct {
    const launch_config *config;
} launch_ex_params;

typedef struct {
    uint64_t *dptr;
    size_t bytesize;
} alloc_params;

typedef struct {
    uint64_t *dptr;
    size_t *pPitch, WidthInBytes, Height;
} alloc_pitch_params;

/* The arguments of a free have only `ptr`. */
typedef struct {
    uint64_t ptr;
    size_t size;
} map_params;

typedef void callback_function(void *user, uint32_t domain, uint32_t id, const void *data);
typedef void buffer_request(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void buffer_return(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                           size_t valid);

/* Each member is the CUPTI function of that name, less the prefix "cupti". 0 means success. */
typedef struct {
    int (*Subscribe)(void **subscriber, callback_function *callback, void *user);
    int (*Unsubscribe)(void *subscriber);
    int (*EnableCallback)(uint32_t enable, void *subscriber, uint32_t domain, uint32_t id);
    int (*EnableDomain)(uint32_t enable, void *subscriber, uint32_t domain);
    int (*Finalize)(void);
    int (*GetVersion)(uint32_t *version);
    int (*GetCallbackName)(uint32_t domain, uint32_t id, const char **name);
    int (*GetResultString)(int result, const char **text);
    int (*ActivityRegisterCallbacks)(buffer_request *request, buffer_return *give_back);
    int (*ActivityRegisterTimestampCallback)(uint64_t (*now)(void));
    int (*ActivityEnable)(uint32_t kind);
    int (*ActivityDisable)(uint32_t kind);
    int (*ActivityFlushAll)(uint32_t flags);
    int (*ActivityGetNextRecord)(uint8_t *buffer, size_t valid, void **record);
    int (*ActivityGetNumDroppedRecords)(void *context, uint32_t stream, size_t *dropped);
} cupti_calls;

#endif
