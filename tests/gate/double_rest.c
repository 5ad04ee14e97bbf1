/* Just enough more of the double for gpuarbd to list its GPUs. */
#include <stdio.h>

#include "tests/gate/double_internal.h"

CUresult cuInit(unsigned flags)
{
    channels_open_device();
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = DOUBLE_FUTURE;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(unsigned result, const char **text)
{
    *text = "the double cannot do that";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = DOUBLE_GPUS;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    snprintf(name, (size_t)size, "Double");
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    *bytes = GIB;
    return CUDA_SUCCESS;
}
