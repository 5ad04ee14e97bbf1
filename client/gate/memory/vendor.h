/* The driver's functions that counting memory needs. CUDA's and HIP's take the same arguments. */
#pragma once

#include "base/cuda_abi.h"
#include "client/gate/library.h"

/* CUDA and HIP use the same numbers for these. */
enum {
    RESULT_OUT_OF_MEMORY = 2,
    RESULT_NOT_SUPPORTED = 801,
    ALLOCATION_TYPE_PINNED = 1,
    ALLOCATION_TYPE_MANAGED = 2,
    LOCATION_TYPE_DEVICE = 1,
    POOL_RESERVED_BYTES = 5,
    GRAPH_RESERVED_BYTES = 2,
    GRAPH_NODE_ALLOCATES = 10,
};

/* X(member, CUDA's symbol, HIP's symbol, parameters) */
/* clang-format off */
#define MEMORY_FUNCTIONS(X) \
    X(current_device, "cuCtxGetDevice", "hipGetDevice", (int *device)) \
    X(get_info, "cuMemGetInfo_v2", "hipMemGetInfo", (size_t *free, size_t *total)) \
    X(allocate, "cuMemAlloc_v2", "hipMalloc", (uint64_t *address, size_t bytes)) \
    X(free, "cuMemFree_v2", "hipFree", (uint64_t address)) \
    X(free_async, "cuMemFreeAsync", "hipFreeAsync", (uint64_t address, void *stream)) \
    X(synchronize, "cuStreamSynchronize", "hipStreamSynchronize", (void *stream)) \
    X(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode", \
      "hipThreadExchangeStreamCaptureMode", (unsigned *mode)) \
    X(current_pool, "cuDeviceGetMemPool", "hipDeviceGetMemPool", (void **pool, int device)) \
    X(pool_attribute, "cuMemPoolGetAttribute", "hipMemPoolGetAttribute", \
      (void *pool, unsigned attribute, uint64_t *value)) \
    X(trim_pool, "cuMemPoolTrimTo", "hipMemPoolTrimTo", (void *pool, size_t keep)) \
    X(graph_attribute, "cuDeviceGetGraphMemAttribute", "hipDeviceGetGraphMemAttribute", \
      (int device, unsigned attribute, uint64_t *value)) \
    X(trim_graphs, "cuDeviceGraphMemTrim", "hipDeviceGraphMemTrim", (int device)) \
    X(upload_graph, "cuGraphUpload", "hipGraphUpload", (void *graph, void *stream)) \
    X(unload_module, "cuModuleUnload", "hipModuleUnload", (void *module)) \
    X(get_limit, "cuCtxGetLimit", "hipDeviceGetLimit", (size_t *value, unsigned limit)) \
    X(set_limit, "cuCtxSetLimit", "hipDeviceSetLimit", (unsigned limit, size_t value)) \
    X(attribute, "cuDeviceGetAttribute", "hipDeviceGetAttribute", \
      (int *value, unsigned attribute, int device)) \
    X(create, "cuMemCreate", NULL, \
      (uint64_t *handle, size_t bytes, const struct cuda_allocation *, unsigned long long)) \
    X(release, "cuMemRelease", NULL, (uint64_t handle)) \
    X(granularity, "cuMemGetAllocationGranularity", NULL, \
      (size_t *bytes, const struct cuda_allocation *, unsigned option)) \
    X(reserve_addresses, "cuMemAddressReserve", NULL, \
      (CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr hint, unsigned long long)) \
    X(free_addresses, "cuMemAddressFree", NULL, (CUdeviceptr address, size_t bytes)) \
    X(map, "cuMemMap", NULL, \
      (CUdeviceptr address, size_t bytes, size_t offset, uint64_t handle, unsigned long long)) \
    X(unmap, "cuMemUnmap", NULL, (CUdeviceptr address, size_t bytes)) \
    X(set_access, "cuMemSetAccess", NULL, \
      (CUdeviceptr address, size_t bytes, const struct cuda_access *, size_t count)) \
    X(register_host, "cuMemHostRegister_v2", NULL, (void *memory, size_t bytes, unsigned flags)) \
    X(unregister_host, "cuMemHostUnregister", NULL, (void *memory)) \
    X(copy_to_host, "cuMemcpyDtoHAsync_v2", NULL, \
      (void *to, CUdeviceptr from, size_t bytes, void *stream)) \
    X(copy_to_device, "cuMemcpyHtoDAsync_v2", NULL, \
      (CUdeviceptr to, const void *from, size_t bytes, void *stream)) \
    X(synchronize_context, "cuCtxSynchronize", NULL, (void)) \
    X(get_context_flags, "cuCtxGetFlags", NULL, (unsigned *flags)) \
    X(set_context_flags, "cuCtxSetFlags", NULL, (unsigned flags)) \
    X(retain_primary, "cuDevicePrimaryCtxRetain", NULL, (void **context, int device)) \
    X(get_uuid, "cuDeviceGetUuid_v2", NULL, (struct cuda_uuid *uuid, int device)) \
    X(current_context, "cuCtxGetCurrent", NULL, (void **context)) \
    X(push_context, "cuCtxPushCurrent_v2", NULL, (void *context)) \
    X(pop_context, "cuCtxPopCurrent_v2", NULL, (void **context)) \
    X(destroy_context, "cuCtxDestroy_v2", NULL, (void *context)) \
    X(release_primary, "cuDevicePrimaryCtxRelease_v2", NULL, (int device)) \
    X(primary_state, "cuDevicePrimaryCtxGetState", NULL, (int device, unsigned *flags, int *active))
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments make a declarator. */
#define MEMORY_MEMBER(member, cuda, hip, parameters) unsigned(*member) parameters;

/* A function that the library lacks returns RESULT_NOT_SUPPORTED. */
struct memory_vendor {
    const struct gpu_runtime *runtime;
    bool is_cuda;
    MEMORY_FUNCTIONS(MEMORY_MEMBER)
};

/* Call without any lock. Returns NULL for NVML, and for a driver that the gate cannot use. */
const struct memory_vendor *vendor_of(struct hooked_library *library);

bool vendor_identify(const struct memory_vendor *vendor, int device, char uuid[UUID_BYTES]);

/* These return -1 if there is no such device. The context is as gpu_runtime's locate() gives it. */
int vendor_current_device(const struct memory_vendor *vendor);
int vendor_device_of(const struct memory_vendor *vendor, void *context);

/* Leaves the thread as the vendor's own failure to allocate would, and returns that result. */
unsigned vendor_out_of_memory(const struct memory_vendor *vendor);

/* Between these two, the thread's calls cannot invalidate a graph capture. */
unsigned vendor_relax_capture(const struct memory_vendor *vendor);
void vendor_restore_capture(const struct memory_vendor *vendor, unsigned mode);

struct context_use {
    const struct memory_vendor *vendor;
    bool is_current; /* false if the context is NULL, or the driver refused it */
    unsigned capture_mode;
};

/* Between these two, a CUDA context is current, and the thread cannot invalidate a capture. */
struct context_use vendor_use_context(const struct memory_vendor *vendor, void *context);
void vendor_leave_context(struct context_use use);
