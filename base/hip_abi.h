/*
 * The part of HIP's ABI that gpuarb uses, declared here so that a build needs no ROCm. It holds for
 * libamdhip64.so.5 (from 5.2), .6 and .7, and tests/hip/abi.c compares it with AMD's headers.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/reason.h"

/* Encodes a release as hipRuntimeGetVersion() does. */
#define HIP_RELEASE(major, minor) ((major) * 10000000 + (minor) * 100000)

/* The runtime does not report a context's size. This is an allowance, and has not been measured. */
#define HIP_CONTEXT_BYTES (UINT64_C(128) << 20)

typedef unsigned hip_error;
typedef struct ihipStream_t *hip_stream;
typedef struct ihipEvent_t *hip_event;
typedef struct ihipModule_t *hip_module;
typedef struct ihipModuleSymbol_t *hip_function;
typedef struct ihipMemPoolHandle_t *hip_pool;
typedef struct ihipMemGenericAllocationHandle *hip_allocation;
typedef void (*hip_callback)(hip_stream stream, hip_error status, void *data);

/* The other error codes differ between releases, so gpuarb only prints them. */
enum {
    HIP_OK = 0,
    HIP_OUT_OF_MEMORY = 2,
    HIP_NOT_READY = 600,
};

enum {
    HIP_SCHEDULE_BLOCKING_SYNC = 0x4,
    HIP_STREAM_NON_BLOCKING = 0x1,
    HIP_EVENT_DISABLE_TIMING = 0x2,
    HIP_REGISTER_MAPPED = 0x2,
    HIP_COPY_DEFAULT = 4,
    HIP_ATTRIBUTE_VIRTUAL_MEMORY = 89,
    HIP_ALLOCATION_PINNED = 1,
    HIP_HANDLE_POSIX_FD = 1,
    HIP_LOCATION_DEVICE = 1,
    HIP_ACCESS_READ_WRITE = 3,
};

#define HIP_EVENT_RELEASE_TO_SYSTEM 0x80000000U

/* A launch's `extra` is exactly { POINTER, arguments, SIZE, &bytes, END }. */
#define HIP_EXTRA_POINTER ((void *)1)
#define HIP_EXTRA_SIZE ((void *)2)
#define HIP_EXTRA_END ((void *)3)

/* HIP 5's layout, which the unsuffixed hipGetDeviceProperties keeps in later releases. */
struct hip_properties {
    char name[256];
    size_t memory_bytes;
    size_t shared_bytes;
    int unused1[3];
    int max_block[3];
    int max_grid[3];
    int unused2[7];
    int multiprocessors; /* pairs of CUs on RDNA */
    int unused3[6];
    int pci_domain;
    int pci_bus;
    int pci_device;
    int unused4[5];
    char target[256]; /* "gfx90a:sramecc+:xnack-" */
    int unused5[35];
};

struct hip_uuid {
    char digits[16];
};

struct hip_dim3 {
    uint32_t x, y, z;
};

struct hip_location {
    unsigned type;
    int id;
};

struct hip_pool_properties {
    unsigned type;
    unsigned handle_types;
    struct hip_location location;
    void *win32_attributes;
    unsigned char reserved[64];
};

/* The layout in HIP 6 and later. */
struct hip_allocation_properties {
    unsigned type;
    unsigned handle_type;
    struct hip_location location;
    void *win32_metadata;
    unsigned char flags[4];
};

struct hip_access {
    struct hip_location location;
    unsigned flags;
};

/* X(name, parameters) for each function that returns a hip_error. */
/* clang-format off */
#define HIP_FUNCTIONS(X)                                                                           \
    X(hipRuntimeGetVersion, (int *version))                                                        \
    X(hipGetDeviceCount, (int *count))                                                             \
    X(hipGetDeviceProperties, (struct hip_properties *properties, int device))                     \
    X(hipDeviceGetAttribute, (int *value, unsigned attribute, int device))                         \
    X(hipDeviceGetUuid, (struct hip_uuid *uuid, int device))                                       \
    X(hipDeviceGetPCIBusId, (char *address, int size, int device))                                 \
    X(hipDeviceGetStreamPriorityRange, (int *least, int *greatest))                                \
    X(hipSetDevice, (int device))                                                                  \
    X(hipSetDeviceFlags, (unsigned flags))                                                         \
    X(hipStreamCreateWithPriority, (hip_stream *stream, unsigned flags, int priority))             \
    X(hipExtStreamCreateWithCUMask, (hip_stream *stream, uint32_t words, const uint32_t *mask))    \
    X(hipStreamAddCallback, (hip_stream stream, hip_callback call, void *data, unsigned flags))    \
    X(hipStreamSynchronize, (hip_stream stream))                                                   \
    X(hipStreamDestroy, (hip_stream stream))                                                       \
    X(hipEventCreateWithFlags, (hip_event *event, unsigned flags))                                 \
    X(hipEventRecord, (hip_event event, hip_stream stream))                                        \
    X(hipEventQuery, (hip_event event))                                                            \
    X(hipEventElapsedTime, (float *ms, hip_event from, hip_event to))                              \
    X(hipEventDestroy, (hip_event event))                                                          \
    X(hipModuleLoadData, (hip_module *module, const void *image))                                  \
    X(hipModuleGetFunction, (hip_function *function, hip_module module, const char *name))         \
    X(hipModuleUnload, (hip_module module))                                                        \
    X(hipModuleLaunchKernel, (hip_function function, unsigned grid_x, unsigned grid_y,             \
        unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,                     \
        unsigned shared_bytes, hip_stream stream, void **parameters, void **extra))                \
    X(hipMemcpyAsync, (void *to, const void *from, size_t bytes, unsigned kind,                    \
        hip_stream stream))                                                                        \
    X(hipMemsetAsync, (void *to, int value, size_t bytes, hip_stream stream))                      \
    X(hipHostRegister, (void *host, size_t bytes, unsigned flags))                                 \
    X(hipHostGetDevicePointer, (void **address, void *host, unsigned flags))                       \
    X(hipHostUnregister, (void *host))                                                             \
    X(hipMalloc, (void **address, size_t bytes))                                                   \
    X(hipMemPoolCreate, (hip_pool *pool, const struct hip_pool_properties *properties))            \
    X(hipMemPoolTrimTo, (hip_pool pool, size_t keep_bytes))                                        \
    X(hipMallocFromPoolAsync, (void **address, size_t bytes, hip_pool pool, hip_stream stream))    \
    X(hipFreeAsync, (void *address, hip_stream stream))                                            \
    X(hipMemCreate, (hip_allocation *allocation, size_t bytes,                                     \
        const struct hip_allocation_properties *properties, unsigned long long flags))             \
    X(hipMemRelease, (hip_allocation allocation))                                                  \
    X(hipMemExportToShareableHandle, (void *fd, hip_allocation allocation, unsigned type,          \
        unsigned long long flags))                                                                 \
    X(hipMemImportFromShareableHandle, (hip_allocation *allocation, void *fd, unsigned type))      \
    X(hipMemAddressReserve, (void **address, size_t bytes, size_t alignment, void *wanted,         \
        unsigned long long flags))                                                                 \
    X(hipMemAddressFree, (void *address, size_t bytes))                                            \
    X(hipMemMap, (void *address, size_t bytes, size_t offset, hip_allocation allocation,           \
        unsigned long long flags))                                                                 \
    X(hipMemUnmap, (void *address, size_t bytes))                                                  \
    X(hipMemSetAccess, (void *address, size_t bytes, const struct hip_access *access, size_t count))
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member. */
#define HIP_MEMBER(name, parameters) hip_error(*name) parameters;
struct hip_api {
    HIP_FUNCTIONS(HIP_MEMBER)
    const char *(*hipGetErrorName)(hip_error error);
    int version;
};
#undef HIP_MEMBER

extern struct hip_api hip;

/* Loads $GPUARB_HIP_LIBRARY, or else the newest libamdhip64. Returns -ENOENT if there is none. */
int hip_load(struct reason *why);

/*
 * Names a GPU by its UUID's digits, as rocminfo does. Some Radeons have no digits, and get their
 * PCI address, such as "0000:03:00.0". The partitions of an MI300 may all have the same digits, but
 * the driver gives each its own PCI function, so a function other than 0 ends the name:
 * "GPU-digits.3".
 */
void hip_name_gpu(const char *digits, const char *pci_address, char *text, size_t size);

/* Asks HIP for what hip_name_gpu() needs. Returns false if HIP does not know the device. */
bool hip_uuid_format(hip_error (*get_uuid)(struct hip_uuid *uuid, int device),
                     hip_error (*get_pci_address)(char *address, int size, int device), int device,
                     char *text, size_t size);

/* Returns 0 for HIP_OK. Otherwise returns -ENOMEM or -EIO, and names the call in why. */
int hip_result(hip_error error, const char *call, struct reason *why);
#define hip_call(why, function, ...) hip_result(hip.function(__VA_ARGS__), #function, why)
