/* The rows of cuda_hooks.h for the entry points that take, return or describe device memory. */
#pragma once

#include "base/cuda_abi.h"

struct cuda_affinity;
struct cuda_allocation_node;
struct cuda_context_parameters;
struct cuda_node;

/* clang-format off */
#define CUDA_MEMORY_HOOKS(X) \
    CUDA_ONE(X, cuMemAlloc, _v2, 3020, (CUdeviceptr *address, size_t bytes), (address, bytes), \
        MEMORY_CALL(linear_allocate, .kind = ALLOCATION_LINEAR, .device = CURRENT_DEVICE, \
                    .out = address, .bytes = bytes)) \
    CUDA_ONE(X, cuMemAllocPitch, _v2, 3020, \
        (CUdeviceptr *address, size_t *pitch, size_t width, size_t height, unsigned element_bytes), \
        (address, pitch, width, height, element_bytes), \
        PITCHED_CALL(address, pitch, width, height)) \
    CUDA_ONE(X, cuMemAllocManaged, , 6000, (CUdeviceptr *address, size_t bytes, unsigned flags), \
        (address, bytes, flags), ALLOCATE_CALL(ALLOCATION_MANAGED, address, bytes)) \
    CUDA_ONE(X, cuMemFree, _v2, 3020, (CUdeviceptr address), (address), \
        MEMORY_CALL(linear_free, .kind = ALLOCATION_LINEAR, .object = address)) \
    \
    CUDA_PTSZ(X, cuMemAllocAsync, , 11020, (CUdeviceptr *address, size_t bytes, CUstream stream), \
        (address, bytes, stream), \
        STREAM_MEMORY_CALL(pool_allocate, .out = address, .bytes = bytes, .wanted_bytes = bytes)) \
    CUDA_PTSZ(X, cuMemAllocFromPoolAsync, , 11020, \
        (CUdeviceptr *address, size_t bytes, CUmemoryPool pool, CUstream stream), \
        (address, bytes, pool, stream), \
        STREAM_MEMORY_CALL(pool_allocate, .out = address, .bytes = bytes, .wanted_bytes = bytes, \
                           .object = (uintptr_t)pool)) \
    CUDA_PTSZ(X, cuMemFreeAsync, , 11020, (CUdeviceptr address, CUstream stream), \
        (address, stream), MEMORY_CALL(linear_free, .kind = ALLOCATION_LINEAR, .object = address)) \
    CUDA_ONE(X, cuMemPoolCreate, , 11020, \
        (CUmemoryPool *pool, const struct cuda_pool_properties *properties), (pool, properties), \
        MEMORY_CALL(pool_note, .out = pool, .device = DEVICE_IN(properties))) \
    CUDA_POOL_OF_DEVICE(X, cuDeviceGetDefaultMemPool) \
    CUDA_POOL_OF_DEVICE(X, cuDeviceGetMemPool) \
    CUDA_POOL_AT_LOCATION(X, cuMemGetDefaultMemPool) \
    CUDA_POOL_AT_LOCATION(X, cuMemGetMemPool) \
    CUDA_ONE(X, cuMemPoolTrimTo, , 11020, (CUmemoryPool pool, size_t keep), (pool, keep), \
        MEMORY_CALL(pools_trim)) \
    CUDA_ONE(X, cuMemPoolDestroy, , 11020, (CUmemoryPool pool), (pool), \
        MEMORY_CALL(pool_destroy, .object = (uintptr_t)pool)) \
    \
    CUDA_ONE(X, cuMemCreate, , 10020, \
        (CUmemGenericAllocationHandle *handle, size_t bytes, \
         const struct cuda_allocation *properties, unsigned long long flags), \
        (handle, bytes, properties, flags), \
        MEMORY_CALL(virtual_create, .kind = ALLOCATION_PHYSICAL, .device = DEVICE_IN(properties), \
                    .out = handle, .bytes = bytes, .properties = properties, .object = flags)) \
    CUDA_ONE(X, cuMemRelease, , 10020, (CUmemGenericAllocationHandle handle), (handle), \
        MEMORY_CALL(virtual_release, .kind = ALLOCATION_PHYSICAL, .object = handle)) \
    CUDA_ONE(X, cuMemMap, , 10020, \
        (CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle, \
         unsigned long long flags), \
        (address, bytes, offset, virtual_driver_handle(handle), flags), \
        touching(MEMORY_CALL(virtual_map, .address = address, .bytes = bytes, .object = handle))) \
    CUDA_ONE(X, cuMemUnmap, , 10020, (CUdeviceptr address, size_t bytes), (address, bytes), \
        MEMORY_CALL(virtual_unmap, .address = address, .bytes = bytes)) \
    CUDA_ONE(X, cuMemRetainAllocationHandle, , 11000, \
        (CUmemGenericAllocationHandle *handle, void *address), (handle, address), \
        MEMORY_CALL(virtual_retain, .out = handle, .address = (uintptr_t)address)) \
    \
    CUDA_ONE(X, cuArrayCreate, _v2, 3020, (CUarray *array, const struct cuda_array_2d *shape), \
        (array, shape), ALLOCATE_CALL(ALLOCATION_ARRAY, array, ARRAY_2D_BYTES(shape))) \
    CUDA_ONE(X, cuArray3DCreate, _v2, 3020, (CUarray *array, const struct cuda_array_3d *shape), \
        (array, shape), ALLOCATE_CALL(ALLOCATION_ARRAY, array, ARRAY_3D_BYTES(shape, 1))) \
    CUDA_ONE(X, cuMipmappedArrayCreate, , 5000, \
        (CUmipmappedArray *array, const struct cuda_array_3d *shape, unsigned levels), \
        (array, shape, levels), \
        ALLOCATE_CALL(ALLOCATION_ARRAY, array, ARRAY_3D_BYTES(shape, levels))) \
    CUDA_ONE(X, cuArrayDestroy, , 2000, (CUarray array), (array), \
        FREE_CALL(ALLOCATION_ARRAY, array)) \
    CUDA_ONE(X, cuMipmappedArrayDestroy, , 5000, (CUmipmappedArray array), (array), \
        FREE_CALL(ALLOCATION_ARRAY, array)) \
    \
    CUDA_ONE(X, cuGraphAddMemAllocNode, , 11040, \
        (CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, \
         struct cuda_allocation_node *parameters), \
        (node, graph, after, count, parameters), MEMORY_CALL(graph_note_allocation)) \
    CUDA_ONE(X, cuGraphAddNode, , 12020, \
        (CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, \
         struct cuda_node *parameters), \
        (node, graph, after, count, parameters), touching(GRAPH_NODE_CALL(parameters))) \
    CUDA_ONE(X, cuGraphAddNode, _v2, 12030, \
        (CUgraphNode *node, CUgraph graph, const CUgraphNode *after, const struct cuda_edge *edges, \
         size_t count, struct cuda_node *parameters), \
        (node, graph, after, edges, count, parameters), touching(GRAPH_NODE_CALL(parameters))) \
    CUDA_PTSZ(X, cuGraphUpload, , 11010, (CUgraphExec graph, CUstream stream), (graph, stream), \
        touching(STREAM_MEMORY_CALL(graph_launch, .object = (uintptr_t)graph))) \
    CUDA_ONE(X, cuGraphExecDestroy, , 10000, (CUgraphExec graph), (graph), \
        MEMORY_CALL(graph_destroy, .object = (uintptr_t)graph)) \
    CUDA_ONE(X, cuDeviceGraphMemTrim, , 11040, (CUdevice device), (device), \
        MEMORY_CALL(pools_trim)) \
    \
    CUDA_ONE(X, cuDevicePrimaryCtxRetain, , 7000, (CUcontext *context, CUdevice device), \
        (context, device), MEMORY_CALL(primary_retain, .out = context, .device = device)) \
    CUDA_ONE(X, cuCtxCreate, _v2, 3020, (CUcontext *context, unsigned flags, CUdevice device), \
        (context, flags, device), CREATE_CONTEXT_CALL) \
    CUDA_ONE(X, cuCtxCreate, _v3, 11040, \
        (CUcontext *context, struct cuda_affinity *affinities, int count, unsigned flags, \
         CUdevice device), \
        (context, affinities, count, flags, device), CREATE_CONTEXT_CALL) \
    CUDA_ONE(X, cuCtxCreate, _v4, 12050, \
        (CUcontext *context, struct cuda_context_parameters *parameters, unsigned flags, \
         CUdevice device), \
        (context, parameters, flags, device), CREATE_CONTEXT_CALL) \
    CUDA_ONE(X, cuCtxSetLimit, , 3010, (unsigned limit, size_t value), (limit, value), \
        MEMORY_CALL(limit_set, .object = limit)) \
    CUDA_ONE(X, cuModuleLoad, , 2000, (CUmodule *module, const char *path), (module, path), \
        LOAD_MODULE_CALL) \
    CUDA_ONE(X, cuModuleLoadData, , 2000, (CUmodule *module, const void *image), (module, image), \
        LOAD_MODULE_CALL) \
    CUDA_ONE(X, cuModuleLoadFatBinary, , 2000, (CUmodule *module, const void *image), \
        (module, image), LOAD_MODULE_CALL) \
    CUDA_ONE(X, cuModuleLoadDataEx, , 2010, \
        (CUmodule *module, const void *image, unsigned count, unsigned *options, void **values), \
        (module, image, count, options, values), LOAD_MODULE_CALL) \
    \
    CUDA_ONE(X, cuMemGetInfo, _v2, 3020, (size_t *free_bytes, size_t *total), (free_bytes, total), \
        MEMORY_CALL(size_query, .device = CURRENT_DEVICE, .free = free_bytes, .total = total)) \
    CUDA_ONE(X, cuDeviceTotalMem, _v2, 3020, (size_t *total, CUdevice device), (total, device), \
        MEMORY_CALL(size_query, .device = device, .total = total))

#define CUDA_POOL_OF_DEVICE(X, name) \
    CUDA_ONE(X, name, , 11020, (CUmemoryPool *pool, CUdevice device), (pool, device), \
        MEMORY_CALL(pool_note, .out = pool, .device = device))
#define CUDA_POOL_AT_LOCATION(X, name) \
    CUDA_ONE(X, name, , 13000, (CUmemoryPool *pool, struct cuda_location *place, unsigned type), \
        (pool, place, type), \
        MEMORY_CALL(pool_note, .out = pool, \
                    .device = place ? device_at(type, place->type, place->id) : NO_DEVICE))
#define CREATE_CONTEXT_CALL MEMORY_CALL(context_create, .out = context, .device = device)
/* clang-format on */
