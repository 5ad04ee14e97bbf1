/* The rows of hip_hooks.h for the entry points that take, return or describe device memory. */
#pragma once

#include "base/cuda_abi.h"
#include "base/hip_abi.h"
#include "base/util.h"

struct hip_extent {
    size_t width, height, depth;
};

struct hip_pitched {
    void *address;
    size_t pitch, width, height;
};

struct hip_channels {
    int bits[4];
    unsigned kind;
};

/* The leading members of hipDeviceProp_t in HIP 6 and later. */
struct hip_properties_6 {
    char name[256];
    char identity[28];
    size_t memory_bytes;
};

static inline size_t hip_texel_bytes(const struct hip_channels *channels)
{
    size_t bits = 0;

    for (size_t i = 0; channels && i < ARRAY_SIZE(channels->bits); i++)
        bits += (unsigned)channels->bits[i];
    return bits / 8;
}

/* clang-format off */
#define HIP_MEMORY_HOOKS(X) \
    HIP_ONE(X, hipMalloc, (void **address, size_t bytes), (address, bytes), \
        ALLOCATE_CALL(ALLOCATION_LINEAR, address, bytes)) \
    HIP_ONE(X, hipExtMallocWithFlags, (void **address, size_t bytes, unsigned flags), \
        (address, bytes, flags), ALLOCATE_CALL(ALLOCATION_LINEAR, address, bytes)) \
    HIP_ONE(X, hipMallocManaged, (void **address, size_t bytes, unsigned flags), \
        (address, bytes, flags), ALLOCATE_CALL(ALLOCATION_MANAGED, address, bytes)) \
    HIP_ONE(X, hipMallocPitch, (void **address, size_t *pitch, size_t width, size_t height), \
        (address, pitch, width, height), PITCHED_CALL(address, pitch, width, height)) \
    HIP_ONE(X, hipMemAllocPitch, \
        (void **address, size_t *pitch, size_t width, size_t height, unsigned element_bytes), \
        (address, pitch, width, height, element_bytes), \
        PITCHED_CALL(address, pitch, width, height)) \
    HIP_ONE(X, hipMalloc3D, (struct hip_pitched *made, struct hip_extent extent), (made, extent), \
        PITCHED_CALL(made, made ? &made->pitch : NULL, extent.width, \
                     size_product(extent.height, extent.depth))) \
    HIP_ONE(X, hipFree, (void *address), (address), FREE_CALL(ALLOCATION_LINEAR, address)) \
    \
    HIP_ONE(X, hipMallocAsync, (void **address, size_t bytes, hip_stream stream), \
        (address, bytes, stream), \
        STREAM_MEMORY_CALL(pool_allocate, .out = address, .bytes = bytes)) \
    HIP_ONE(X, hipMallocFromPoolAsync, \
        (void **address, size_t bytes, hip_pool pool, hip_stream stream), \
        (address, bytes, pool, stream), \
        STREAM_MEMORY_CALL(pool_allocate, .out = address, .bytes = bytes, \
                           .object = (uintptr_t)pool)) \
    HIP_ONE(X, hipFreeAsync, (void *address, hip_stream stream), (address, stream), \
        FREE_CALL(ALLOCATION_LINEAR, address)) \
    HIP_ONE(X, hipMemPoolCreate, (hip_pool *pool, const struct hip_pool_properties *properties), \
        (pool, properties), MEMORY_CALL(pool_note, .out = pool, .device = DEVICE_IN(properties))) \
    HIP_POOL_OF_DEVICE(X, hipDeviceGetDefaultMemPool) \
    HIP_POOL_OF_DEVICE(X, hipDeviceGetMemPool) \
    HIP_ONE(X, hipMemPoolTrimTo, (hip_pool pool, size_t keep), (pool, keep), \
        MEMORY_CALL(pools_trim)) \
    HIP_ONE(X, hipMemPoolDestroy, (hip_pool pool), (pool), \
        MEMORY_CALL(pool_destroy, .object = (uintptr_t)pool)) \
    \
    HIP_ONE(X, hipMemCreate, \
        (hip_allocation *handle, size_t bytes, const struct hip_allocation_properties *properties, \
         unsigned long long flags), \
        (handle, bytes, properties, flags), \
        MEMORY_CALL(memory_allocate, .kind = ALLOCATION_PHYSICAL, .device = DEVICE_IN(properties), \
                    .out = handle, .bytes = bytes)) \
    HIP_ONE(X, hipMemRelease, (hip_allocation handle), (handle), \
        FREE_CALL(ALLOCATION_PHYSICAL, handle)) \
    HIP_ONE(X, hipMemMap, \
        (void *address, size_t bytes, size_t offset, hip_allocation handle, \
         unsigned long long flags), \
        (address, bytes, offset, handle, flags), \
        MEMORY_CALL(memory_map, .address = (uintptr_t)address, .bytes = bytes, \
                    .object = (uintptr_t)handle)) \
    HIP_ONE(X, hipMemUnmap, (void *address, size_t bytes), (address, bytes), \
        MEMORY_CALL(memory_unmap, .address = (uintptr_t)address, .bytes = bytes)) \
    HIP_ONE(X, hipMemRetainAllocationHandle, (hip_allocation *handle, void *address), \
        (handle, address), MEMORY_CALL(memory_retain, .out = handle, .address = (uintptr_t)address)) \
    \
    HIP_ONE(X, hipModuleLoad, (hip_module *module, const char *path), (module, path), \
        LOAD_MODULE_CALL) \
    HIP_ONE(X, hipModuleLoadData, (hip_module *module, const void *image), (module, image), \
        LOAD_MODULE_CALL) \
    HIP_ONE(X, hipModuleLoadDataEx, \
        (hip_module *module, const void *image, unsigned count, unsigned *options, void **values), \
        (module, image, count, options, values), LOAD_MODULE_CALL) \
    \
    HIP_ONE(X, hipMemGetInfo, (size_t *free_bytes, size_t *total), (free_bytes, total), \
        MEMORY_CALL(size_query, .device = CURRENT_DEVICE, .free = free_bytes, .total = total)) \
    HIP_ONE(X, hipDeviceTotalMem, (size_t *total, int device), (total, device), \
        MEMORY_CALL(size_query, .device = device, .total = total)) \
    HIP_PROPERTIES(X, hipGetDeviceProperties, hip_properties)

/* These are later than HIP 5.2, or their types have other names in each release. */
#define HIP_OTHER_MEMORY_HOOKS(X) \
    HIP_PROPERTIES(X, hipGetDevicePropertiesR0000, hip_properties) \
    HIP_PROPERTIES(X, hipGetDevicePropertiesR0600, hip_properties_6) \
    HIP_ONE(X, hipDeviceSetLimit, (unsigned limit, size_t value), (limit, value), \
        MEMORY_CALL(limit_set, .object = limit)) \
    \
    HIP_ONE(X, hipMallocArray, \
        (void **array, const struct hip_channels *channels, size_t width, size_t height, \
         unsigned flags), \
        (array, channels, width, height, flags), \
        ALLOCATE_CALL(ALLOCATION_ARRAY, array, \
                      array_bytes(width, height, 1, hip_texel_bytes(channels), 1, flags))) \
    HIP_ONE(X, hipMalloc3DArray, \
        (void **array, const struct hip_channels *channels, struct hip_extent extent, \
         unsigned flags), \
        (array, channels, extent, flags), HIP_EXTENT_ARRAY_CALL(1)) \
    HIP_ONE(X, hipMallocMipmappedArray, \
        (void **array, const struct hip_channels *channels, struct hip_extent extent, \
         unsigned levels, unsigned flags), \
        (array, channels, extent, levels, flags), HIP_EXTENT_ARRAY_CALL(levels)) \
    HIP_ONE(X, hipArrayCreate, (void **array, const struct cuda_array_2d *shape), (array, shape), \
        ALLOCATE_CALL(ALLOCATION_ARRAY, array, ARRAY_2D_BYTES(shape))) \
    HIP_ONE(X, hipArray3DCreate, (void **array, const struct cuda_array_3d *shape), (array, shape), \
        ALLOCATE_CALL(ALLOCATION_ARRAY, array, ARRAY_3D_BYTES(shape, 1))) \
    HIP_ONE(X, hipMipmappedArrayCreate, \
        (void **array, const struct cuda_array_3d *shape, unsigned levels), (array, shape, levels), \
        ALLOCATE_CALL(ALLOCATION_ARRAY, array, ARRAY_3D_BYTES(shape, levels))) \
    HIP_FREE_ARRAY(X, hipFreeArray) \
    HIP_FREE_ARRAY(X, hipArrayDestroy) \
    HIP_FREE_ARRAY(X, hipFreeMipmappedArray) \
    HIP_FREE_ARRAY(X, hipMipmappedArrayDestroy) \
    \
    HIP_ONE(X, hipGraphAddMemAllocNode, \
        (void **node, void *graph, const void *after, size_t count, void *parameters), \
        (node, graph, after, count, parameters), MEMORY_CALL(graph_note_allocation)) \
    HIP_ONE(X, hipGraphAddNode, \
        (void **node, void *graph, const void *after, size_t count, void *parameters), \
        (node, graph, after, count, parameters), GRAPH_NODE_CALL(parameters)) \
    HIP_ONE(X, hipGraphExecDestroy, (void *graph), (graph), \
        MEMORY_CALL(graph_destroy, .object = (uintptr_t)graph)) \
    HIP_ONE(X, hipDeviceGraphMemTrim, (int device), (device), MEMORY_CALL(pools_trim))

#define HIP_POOL_OF_DEVICE(X, name) \
    HIP_ONE(X, name, (hip_pool *pool, int device), (pool, device), \
        MEMORY_CALL(pool_note, .out = pool, .device = device))
#define HIP_PROPERTIES(X, name, Properties) \
    HIP_ONE(X, name, (struct Properties *properties, int device), (properties, device), \
        MEMORY_CALL(size_query, .device = device, \
                    .total = properties ? &properties->memory_bytes : NULL))
#define HIP_EXTENT_ARRAY_CALL(levels) \
    ALLOCATE_CALL(ALLOCATION_ARRAY, array, \
                  array_bytes(extent.width, extent.height, extent.depth, hip_texel_bytes(channels), \
                              levels, flags))
#define HIP_FREE_ARRAY(X, name) \
    HIP_ONE(X, name, (void *array), (array), FREE_CALL(ALLOCATION_ARRAY, array))
/* clang-format on */
