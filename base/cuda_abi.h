/*
 * The part of the CUDA driver API that gpuarb uses, declared here so that building needs no
 * toolkit. tests/unit/cuda_abi.c compares all of it with NVIDIA's header, where that is installed.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/reason.h"

/*
 * The driver does not report a context's size. Much of it is local memory for every thread that can
 * be resident, so it grows with the SMs. A context on a GPU of 132 SMs was measured at 528 MiB.
 */
#define CUDA_CONTEXT_BYTES_PER_SM (UINT64_C(4) << 20)

typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef unsigned long long CUmemGenericAllocationHandle;
typedef struct CUarray_st *CUarray;
typedef struct CUctx_st *CUcontext;
typedef struct CUdevResourceDesc_st *CUdevResourceDesc;
typedef struct CUevent_st *CUevent;
typedef struct CUfunc_st *CUfunction;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct CUgraphNode_st *CUgraphNode;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgreenCtx_st *CUgreenCtx;
typedef struct CUkern_st *CUkernel;
typedef struct CUlib_st *CUlibrary;
typedef struct CUmemPoolHandle_st *CUmemoryPool;
typedef struct CUmipmappedArray_st *CUmipmappedArray;
typedef struct CUmod_st *CUmodule;
typedef struct CUstream_st *CUstream;
typedef struct CUtexref_st *CUtexref;

struct cuda_uuid {
    unsigned char bytes[16];
};

struct cuda_location {
    unsigned type;
    int id;
};

struct cuda_allocation {
    unsigned type;
    unsigned handle_types;
    struct cuda_location location;
    void *windows_only;
    unsigned char flags[8];
};

/* Indexes into cuda_allocation.flags. */
enum {
    CUDA_ALLOCATION_FLAG_RDMA = 1,
    CUDA_ALLOCATION_FLAG_USAGE = 2,
};

struct cuda_access {
    struct cuda_location location;
    unsigned flags;
};

struct cuda_pool_properties {
    unsigned type;
    unsigned handle_types;
    struct cuda_location location;
    void *windows_only;
    unsigned char rest[64];
};

struct cuda_array_2d {
    size_t width, height;
    unsigned format, channels;
};

struct cuda_array_3d {
    size_t width, height, depth;
    unsigned format, channels, flags;
};

struct cuda_resource {
    unsigned type;
    unsigned char private_head[92];
    unsigned sm_count;
    unsigned char private_tail[44];
};

struct cuda_kernel_node {
    CUfunction function;
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    void **parameters;
    void **extra;
    CUkernel kernel;
    CUcontext context;
};

struct cuda_launch_config {
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    CUstream stream;
    void *attributes;
    unsigned attribute_count;
};

struct cuda_copy_2d {
    unsigned char places[112];
    size_t width_bytes, height;
};

/* The parameters of a 3D copy between peer devices have the same layout. */
struct cuda_copy_3d {
    unsigned char places[176];
    size_t width_bytes, height, depth;
};

struct cuda_edge;

/* clang-format off */
#define CUDA_RESULTS(X) \
    X(CUDA_SUCCESS, 0) \
    X(CUDA_ERROR_INVALID_VALUE, 1) \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2) \
    X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46) \
    X(CUDA_ERROR_NO_DEVICE, 100) \
    X(CUDA_ERROR_NOT_READY, 600) \
    X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701) \
    X(CUDA_ERROR_NOT_SUPPORTED, 801) \
    X(CUDA_ERROR_MPS_CONNECTION_FAILED, 805) \
    X(CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED, 809)

#define CUDA_CONSTANTS(X) \
    X(CU_COMPUTEMODE_EXCLUSIVE_PROCESS, 3) \
    X(CU_CTX_SYNC_MEMOPS, 0x80) \
    X(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 2) \
    X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5) \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 20) \
    X(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 36) \
    X(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 37) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
    X(CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED, 78) \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
    X(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 102) \
    X(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 103) \
    X(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 110) \
    X(CU_DEVICE_ATTRIBUTE_MPS_ENABLED, 133) \
    X(CU_DEV_RESOURCE_TYPE_SM, 1) \
    X(CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING, 1) \
    X(CU_EVENT_DEFAULT, 0) \
    X(CU_EVENT_DISABLE_TIMING, 2) \
    X(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0) \
    X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1) \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
    X(CU_GREEN_CTX_DEFAULT_STREAM, 1) \
    X(CU_GET_PROC_ADDRESS_LEGACY_STREAM, 1) \
    X(CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, 2) \
    X(CU_JIT_ERROR_LOG_BUFFER, 5) \
    X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6) \
    X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3) \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1) \
    X(CU_MEM_ALLOC_GRANULARITY_RECOMMENDED, 1) \
    X(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 1) \
    X(CU_MEM_LOCATION_TYPE_DEVICE, 1) \
    X(CU_POINTER_ATTRIBUTE_CONTEXT, 1) \
    X(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6) \
    X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12) \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
    X(CU_STREAM_NON_BLOCKING, 1)

/* The constants that NVIDIA's header defines as macros, not as enumerators. */
#define CUDA_MACRO_CONSTANTS(X) \
    X(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, 1) \
    X(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, 2) \
    X(CU_MEMHOSTALLOC_DEVICEMAP, 2) \
    X(CU_MEMHOSTREGISTER_DEVICEMAP, 2)

/* X(name, the version suffix of its symbol, parameters). Each returns a CUresult. */
#define CUDA_REQUIRED_FUNCTIONS(X) \
    X(cuInit, , (unsigned)) \
    X(cuDriverGetVersion, , (int *)) \
    X(cuGetErrorString, , (unsigned, const char **)) \
    X(cuDeviceGet, , (CUdevice *, int)) \
    X(cuDeviceGetAttribute, , (int *, unsigned, CUdevice)) \
    X(cuDeviceGetCount, , (int *)) \
    X(cuDeviceGetName, , (char *, int, CUdevice)) \
    X(cuDeviceGetUuid, _v2, (struct cuda_uuid *, CUdevice)) \
    X(cuDeviceTotalMem, _v2, (size_t *, CUdevice)) \
    X(cuDevicePrimaryCtxRetain, , (CUcontext *, CUdevice)) \
    X(cuDevicePrimaryCtxRelease, _v2, (CUdevice)) \
    X(cuCtxSetCurrent, , (CUcontext)) \
    X(cuCtxGetStreamPriorityRange, , (int *, int *)) \
    X(cuMemAlloc, _v2, (CUdeviceptr *, size_t)) \
    X(cuMemFree, _v2, (CUdeviceptr)) \
    X(cuMemGetAllocationGranularity, , (size_t *, const struct cuda_allocation *, unsigned)) \
    X(cuMemCreate, , (CUmemGenericAllocationHandle *, size_t, const struct cuda_allocation *, \
                      unsigned long long)) \
    X(cuMemRelease, , (CUmemGenericAllocationHandle)) \
    X(cuMemExportToShareableHandle, , (void *, CUmemGenericAllocationHandle, unsigned, \
                                       unsigned long long)) \
    X(cuMemImportFromShareableHandle, , (CUmemGenericAllocationHandle *, void *, unsigned)) \
    X(cuMemAddressReserve, , (CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long)) \
    X(cuMemAddressFree, , (CUdeviceptr, size_t)) \
    X(cuMemMap, , (CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long)) \
    X(cuMemUnmap, , (CUdeviceptr, size_t)) \
    X(cuMemSetAccess, , (CUdeviceptr, size_t, const struct cuda_access *, size_t)) \
    X(cuMemHostAlloc, , (void **, size_t, unsigned)) \
    X(cuMemHostRegister, _v2, (void *, size_t, unsigned)) \
    X(cuMemHostUnregister, , (void *)) \
    X(cuMemHostGetDevicePointer, _v2, (CUdeviceptr *, void *, unsigned)) \
    X(cuMemcpyAsync, , (CUdeviceptr, CUdeviceptr, size_t, CUstream)) \
    X(cuMemsetD8Async, , (CUdeviceptr, unsigned char, size_t, CUstream)) \
    X(cuModuleLoadDataEx, , (CUmodule *, const void *, unsigned, unsigned *, void **)) \
    X(cuModuleUnload, , (CUmodule)) \
    X(cuModuleGetFunction, , (CUfunction *, CUmodule, const char *)) \
    X(cuFuncGetAttribute, , (int *, unsigned, CUfunction)) \
    X(cuFuncSetAttribute, , (CUfunction, unsigned, int)) \
    X(cuLaunchKernel, , (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
                         unsigned, CUstream, void **, void **)) \
    X(cuStreamCreateWithPriority, , (CUstream *, unsigned, int)) \
    X(cuStreamDestroy, _v2, (CUstream)) \
    X(cuStreamQuery, , (CUstream)) \
    X(cuStreamSynchronize, , (CUstream)) \
    X(cuStreamBeginCapture, _v2, (CUstream, unsigned)) \
    X(cuStreamEndCapture, , (CUstream, CUgraph *)) \
    X(cuEventCreate, , (CUevent *, unsigned)) \
    X(cuEventDestroy, _v2, (CUevent)) \
    X(cuEventRecord, , (CUevent, CUstream)) \
    X(cuEventQuery, , (CUevent)) \
    X(cuEventSynchronize, , (CUevent)) \
    X(cuEventElapsedTime, , (float *, CUevent, CUevent)) \
    X(cuGraphInstantiateWithFlags, , (CUgraphExec *, CUgraph, unsigned long long)) \
    X(cuGraphLaunch, , (CUgraphExec, CUstream)) \
    X(cuGraphExecKernelNodeSetParams, _v2, (CUgraphExec, CUgraphNode, \
                                            const struct cuda_kernel_node *)) \
    X(cuGraphExecDestroy, , (CUgraphExec)) \
    X(cuGraphDestroy, , (CUgraph))

/* What hosted jobs need of CUDA 12.3 and 12.4. */
#define CUDA_HOSTING_FUNCTIONS(X) \
    X(cuModuleGetFunctionCount, , (unsigned *, CUmodule)) \
    X(cuModuleEnumerateFunctions, , (CUfunction *, unsigned, CUmodule)) \
    X(cuFuncLoad, , (CUfunction)) \
    X(cuFuncGetName, , (const char **, CUfunction)) \
    X(cuFuncGetParamInfo, , (CUfunction, size_t, size_t *, size_t *)) \
    X(cuStreamGetCaptureInfo, _v3, (CUstream, unsigned *, uint64_t *, CUgraph *, \
                                    const CUgraphNode **, const struct cuda_edge **, size_t *))

/* Green contexts. A driver that has cuGreenCtxStreamCreate (CUDA 12.5) has them all. */
#define CUDA_OPTIONAL_FUNCTIONS(X) \
    X(cuDeviceGetDevResource, , (CUdevice, struct cuda_resource *, unsigned)) \
    X(cuDevSmResourceSplitByCount, , (struct cuda_resource *, unsigned *, \
                                      const struct cuda_resource *, struct cuda_resource *, \
                                      unsigned, unsigned)) \
    X(cuDevResourceGenerateDesc, , (CUdevResourceDesc *, struct cuda_resource *, unsigned)) \
    X(cuGreenCtxCreate, , (CUgreenCtx *, CUdevResourceDesc, CUdevice, unsigned)) \
    X(cuGreenCtxDestroy, , (CUgreenCtx)) \
    X(cuGreenCtxStreamCreate, , (CUstream *, CUgreenCtx, unsigned, int)) \
    X(cuCtxFromGreenCtx, , (CUcontext *, CUgreenCtx))
/* clang-format on */

#ifndef CUDA_VERSION /* defined by NVIDIA's header, which only the ABI test includes */
typedef unsigned CUresult;

#define CUDA_ENUMERATOR(name, value) name = (value),
enum {
    CUDA_RESULTS(CUDA_ENUMERATOR)
    CUDA_CONSTANTS(CUDA_ENUMERATOR) CUDA_MACRO_CONSTANTS(CUDA_ENUMERATOR)
};
#endif

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments make a declarator. */
#define CUDA_MEMBER(name, suffix, parameters) CUresult(*name) parameters;

struct cuda_driver {
    CUDA_REQUIRED_FUNCTIONS(CUDA_MEMBER)
    CUDA_HOSTING_FUNCTIONS(CUDA_MEMBER)
    CUDA_OPTIONAL_FUNCTIONS(CUDA_MEMBER)
};

extern struct cuda_driver cuda;

/*
 * Fills in `cuda` and initialises the driver. Returns -ENODEV if the driver is absent or too old,
 * or has no GPU.
 */
int cuda_load(struct reason *why);

/* Fails if the loaded driver lacks CUDA_HOSTING_FUNCTIONS, whose pointers are then NULL. */
int cuda_check_hosting(struct reason *why);

/* Formats a UUID as nvidia-smi prints that of a whole GPU, even if it is a MIG instance's. */
void cuda_uuid_format(const struct cuda_uuid *uuid, char *text, size_t size);

/* Puts the call's name and the driver's message in why. Returns the nearest negative errno. */
int cuda_failure(CUresult result, const char *call, struct reason *why);

static inline int cuda_result(CUresult result, const char *call, struct reason *why)
{
    return result == CUDA_SUCCESS ? 0 : surely_negative(cuda_failure(result, call, why));
}

/* Calls the driver, and returns 0 or a negative errno: cuda_call(why, cuEventQuery, event). */
#define cuda_call(why, function, ...) cuda_result(cuda.function(__VA_ARGS__), #function, why)
