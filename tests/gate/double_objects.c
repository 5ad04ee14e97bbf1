/* Other things that take device memory: arrays, modules, and the stacks of a context's threads. */
#include <stdlib.h>

#include "tests/gate/double_internal.h"

enum {
    THREADS_ON_GPU = 1024,
};

static size_t stack_bytes;

static CUresult make(void *handle, uint64_t bytes)
{
    return cuMemAlloc_v2(handle, bytes);
}

/* Every texel has four bytes. */
CUresult cuArrayCreate_v2(CUarray *array, const struct cuda_array_2d *shape)
{
    return make((void *)array, shape->width * shape->height * 4);
}

CUresult cuArray3DCreate_v2(CUarray *array, const struct cuda_array_3d *shape)
{
    return make((void *)array, shape->width * shape->height * shape->depth * 4);
}

/* The levels after the first take nothing. */
CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const struct cuda_array_3d *shape,
                                unsigned levels)
{
    return cuArray3DCreate_v2((CUarray *)array, shape);
}

CUresult cuArrayDestroy(CUarray array)
{
    return cuMemFree_v2((CUdeviceptr)array);
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array)
{
    return cuMemFree_v2((CUdeviceptr)array);
}

/* The image is the module's size in bytes. */
CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    return make((void *)module, *(const size_t *)image);
}

CUresult cuModuleUnload(CUmodule module)
{
    cuMemFree_v2((CUdeviceptr)module); /* fails for the worker's modules, which have no memory */
    return CUDA_SUCCESS;
}

/* The only limit is the size of a thread's stack, on GPU 0. */
CUresult cuCtxSetLimit(unsigned limit, size_t value)
{
    if (value > stack_bytes && !double_take_memory(0, (value - stack_bytes) * THREADS_ON_GPU))
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (value < stack_bytes)
        double_return_memory(0, (stack_bytes - value) * THREADS_ON_GPU);
    stack_bytes = value;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *value, unsigned limit)
{
    *value = stack_bytes;
    return CUDA_SUCCESS;
}
