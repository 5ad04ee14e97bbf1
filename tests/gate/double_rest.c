/* Just enough more of the double for gpuarbd to list its GPUs. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/gate/double_internal.h"

int double_setting(const char *variable, int usual)
{
    const char *text = getenv(variable);

    return text ? (int)strtol(text, NULL, 10) : usual;
}

CUresult cuInit(unsigned flags)
{
    channels_open_device();
    return (CUresult)double_setting("DOUBLE_INIT_RESULT", CUDA_SUCCESS);
}

CUresult cuDriverGetVersion(int *version)
{
    *version = double_setting("DOUBLE_VERSION", DOUBLE_FUTURE);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(unsigned result, const char **text)
{
    *text = "the double cannot do that";
    return CUDA_SUCCESS;
}

bool double_has_lost_a_gpu(void)
{
    const char *path = getenv("DOUBLE_LOST");

    return path && access(path, F_OK) == 0;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = getenv("DOUBLE_MIG") || double_has_lost_a_gpu() ? 1 : DOUBLE_GPUS;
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
    *bytes = double_gpu_bytes();
    return double_setting("DOUBLE_BROKEN_MASK", 0) >> device & 1 ? CUDA_ERROR_NOT_SUPPORTED
                                                                 : CUDA_SUCCESS;
}
