/* Calls that share or describe device memory, and a call that is newer than the gate. */
#include <string.h>

#include "tests/gate/double_internal.h"

struct cuda_ipc_handle;

/* The driver can export only the memory of its own cuMemAlloc(), and no mapping. */
CUresult cuIpcGetMemHandle(struct cuda_ipc_handle *handle, CUdeviceptr address)
{
    CUdeviceptr start;
    size_t bytes;

    return double_find_mapping(address, &start, &bytes) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *bytes, CUdeviceptr address)
{
    return double_find_mapping(address, start, bytes) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags)
{
    return CUDA_SUCCESS;
}

CUresult cuFutureCopy(void *to, CUdeviceptr from, size_t bytes)
{
    memcpy(to, (const void *)from, bytes);
    return CUDA_SUCCESS;
}
