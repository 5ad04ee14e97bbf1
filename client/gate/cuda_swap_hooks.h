/*
 * The rows of cuda_hooks.h that only swapping needs: entry points that read device memory or its
 * mappings, that share it, or that may need a little of it.
 */
#pragma once

#include "base/cuda_abi.h"

struct cuda_batch_node;
struct cuda_decompression;
struct cuda_fill_node;
struct cuda_instantiation;
struct cuda_ipc_handle;
struct cuda_node;
struct cuda_resource_place;
struct cuda_resource_view;
struct cuda_texture;
struct cuda_update_result;
union cuda_memory_operation;

/* clang-format off */
#define CUDA_SWAP_HOOKS(X) \
    CUDA_ARRAY_COPY(X, cuMemcpyAtoD, (CUdeviceptr to, CUarray from, size_t offset, size_t bytes), \
        (to, from, offset, bytes)) \
    CUDA_ARRAY_COPY(X, cuMemcpyDtoA, (CUarray to, size_t offset, CUdeviceptr from, size_t bytes), \
        (to, offset, from, bytes)) \
    CUDA_FILL_2D(X, cuMemsetD2D8, unsigned char) \
    CUDA_FILL_2D(X, cuMemsetD2D16, unsigned short) \
    CUDA_FILL_2D(X, cuMemsetD2D32, unsigned) \
    CUDA_STREAM_VALUES(X, , 8000, 9000) \
    CUDA_STREAM_VALUES(X, _v2, 11070, 11070) \
    CUDA_PTSZ(X, cuMemBatchDecompressAsync, , 12060, \
        (struct cuda_decompression *items, size_t count, unsigned flags, size_t *failed, \
         CUstream stream), \
        (items, count, flags, failed, stream), TOUCH_CALL) \
    CUDA_ONE(X, cuTexObjectCreate, , 5000, \
        (unsigned long long *texture, const struct cuda_resource_place *place, \
         const struct cuda_texture *sampling, const struct cuda_resource_view *view), \
        (texture, place, sampling, view), TOUCH_CALL) \
    CUDA_ONE(X, cuTexRefSetAddress, _v2, 3020, \
        (size_t *offset, CUtexref texture, CUdeviceptr address, size_t bytes), \
        (offset, texture, address, bytes), TOUCH_CALL) \
    CUDA_ONE(X, cuTexRefSetAddress2D, _v3, 4010, \
        (CUtexref texture, const struct cuda_array_2d *shape, CUdeviceptr address, size_t pitch), \
        (texture, shape, address, pitch), TOUCH_CALL) \
    \
    CUDA_COPYING_NODE(X, Memcpy, struct cuda_copy_3d) \
    CUDA_COPYING_NODE(X, Memset, struct cuda_fill_node) \
    CUDA_ONE(X, cuGraphAddBatchMemOpNode, , 11070, \
        (CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, \
         const struct cuda_batch_node *parameters), \
        (node, graph, after, count, parameters), TOUCH_CALL) \
    CUDA_NODE_CHANGES(X, BatchMemOpNode, 11070, const struct cuda_batch_node) \
    CUDA_NODE_CHANGES(X, Node, 12020, struct cuda_node) \
    CUDA_INSTANTIATE(X, , 10000) \
    CUDA_INSTANTIATE(X, _v2, 11000) \
    CUDA_ONE(X, cuGraphInstantiateWithFlags, , 11040, \
        (CUgraphExec *made, CUgraph graph, unsigned long long flags), (made, graph, flags), \
        TOUCH_CALL) \
    CUDA_PTSZ(X, cuGraphInstantiateWithParams, , 12000, \
        (CUgraphExec *made, CUgraph graph, struct cuda_instantiation *parameters), \
        (made, graph, parameters), TOUCH_CALL) \
    CUDA_ONE(X, cuGraphExecUpdate, , 10020, \
        (CUgraphExec old, CUgraph graph, CUgraphNode *failed, unsigned *outcome), \
        (old, graph, failed, outcome), TOUCH_CALL) \
    CUDA_ONE(X, cuGraphExecUpdate, _v2, 12000, \
        (CUgraphExec old, CUgraph graph, struct cuda_update_result *outcome), \
        (old, graph, outcome), TOUCH_CALL) \
    \
    CUDA_ONE(X, cuMemGetAddressRange, _v2, 3020, \
        (CUdeviceptr *start, size_t *bytes, CUdeviceptr address), (start, bytes, address), \
        SWAP_CALL(linear_find_range, .address = address, .out = start, .total = bytes)) \
    CUDA_ONE(X, cuPointerGetAttribute, , 4000, \
        (void *answer, unsigned attribute, CUdeviceptr address), (answer, attribute, address), \
        SWAP_CALL(linear_describe, .address = address, .attributes = &attribute, .rows = 1, \
                  .out = (void *)&answer)) \
    CUDA_ONE(X, cuPointerGetAttributes, , 7000, \
        (unsigned count, unsigned *attributes, void **answers, CUdeviceptr address), \
        (count, attributes, answers, address), \
        SWAP_CALL(linear_describe, .address = address, .attributes = attributes, .rows = count, \
                  .out = (void *)answers)) \
    CUDA_ONE(X, cuPointerSetAttribute, , 6000, \
        (const void *value, unsigned attribute, CUdeviceptr address), (value, attribute, address), \
        SWAP_CALL(linear_set_attribute, .address = address, .object = attribute)) \
    CUDA_ONE(X, cuMemSetAccess, , 10020, \
        (CUdeviceptr address, size_t bytes, const struct cuda_access *accesses, size_t count), \
        (address, bytes, accesses, count), \
        SWAP_CALL(virtual_set_access, .address = address, .bytes = bytes, .accesses = accesses, \
                  .rows = count)) \
    CUDA_ONE(X, cuMemGetAccess, , 10020, \
        (unsigned long long *flags, const struct cuda_location *place, CUdeviceptr address), \
        (flags, place, address), TOUCH_CALL) \
    CUDA_ONE(X, cuMemGetAllocationPropertiesFromHandle, , 10020, \
        (struct cuda_allocation *properties, CUmemGenericAllocationHandle handle), \
        (properties, virtual_driver_handle(handle)), TOUCH_CALL) \
    \
    CUDA_ONE(X, cuIpcGetMemHandle, , 4010, (struct cuda_ipc_handle *handle, CUdeviceptr address), \
        (handle, address), SWAP_CALL(linear_export, .address = address)) \
    CUDA_ONE(X, cuMemExportToShareableHandle, , 10020, \
        (void *shareable, CUmemGenericAllocationHandle handle, unsigned type, \
         unsigned long long flags), \
        (shareable, virtual_driver_handle(handle), type, flags), \
        SWAP_CALL(virtual_export, .object = handle)) \
    CUDA_ONE(X, cuCtxEnablePeerAccess, , 4000, (CUcontext peer, unsigned flags), (peer, flags), \
        SWAP_CALL(linear_share, .object = (uintptr_t)peer)) \
    CUDA_ONE(X, cuMemGetHandleForAddressRange, , 11070, \
        (void *handle, CUdeviceptr address, size_t bytes, unsigned type, unsigned long long flags), \
        (handle, address, bytes, type, flags), SWAP_CALL(linear_register)) \
    CUDA_ONE(X, cuMulticastBindAddr, , 12010, \
        (CUmemGenericAllocationHandle group, size_t offset, CUdeviceptr address, size_t bytes, \
         unsigned long long flags), \
        (group, offset, address, bytes, flags), SWAP_CALL(linear_register)) \
    CUDA_ONE(X, cuMulticastBindMem, , 12010, \
        (CUmemGenericAllocationHandle group, size_t offset, CUmemGenericAllocationHandle handle, \
         size_t from, size_t bytes, unsigned long long flags), \
        (group, offset, virtual_driver_handle(handle), from, bytes, flags), \
        SWAP_CALL(linear_register)) \
    \
    CUDA_ONE(X, cuModuleGetFunction, , 2000, \
        (CUfunction *function, CUmodule module, const char *name), (function, module, name), \
        PASS_CALL) \
    CUDA_ONE(X, cuLibraryGetModule, , 12000, (CUmodule *module, CUlibrary library), \
        (module, library), PASS_CALL) \
    CUDA_ONE(X, cuKernelGetFunction, , 12000, (CUfunction *function, CUkernel kernel), \
        (function, kernel), PASS_CALL)

#define CUDA_ARRAY_COPY(X, name, parameters, arguments) \
    CUDA_PTDS(X, name, _v2, 3020, parameters, arguments, copy_call(0, 0, bytes, NULL, COPY_ASYNC))

#define CUDA_FILL_2D(X, name, Value) \
    CUDA_PTDS(X, name, _v2, 3020, \
        (CUdeviceptr to, size_t pitch, Value value, size_t width, size_t height), \
        (to, pitch, value, width, height), \
        copy_call(to, 0, width * height * sizeof(value), NULL, COPY_ASYNC)) \
    CUDA_PTSZ(X, name##Async, , 3020, \
        (CUdeviceptr to, size_t pitch, Value value, size_t width, size_t height, CUstream stream), \
        (to, pitch, value, width, height, stream), \
        copy_call(to, 0, width * height * sizeof(value), stream, COPY_ASYNC))

#define CUDA_STREAM_VALUE(X, name, suffix, since, Value) \
    CUDA_PTSZ(X, name, suffix, since, \
        (CUstream stream, CUdeviceptr address, Value value, unsigned flags), \
        (stream, address, value, flags), TOUCH_CALL)
#define CUDA_STREAM_VALUES(X, suffix, since, wide_since) \
    CUDA_STREAM_VALUE(X, cuStreamWaitValue32, suffix, since, uint32_t) \
    CUDA_STREAM_VALUE(X, cuStreamWriteValue32, suffix, since, uint32_t) \
    CUDA_STREAM_VALUE(X, cuStreamWaitValue64, suffix, wide_since, uint64_t) \
    CUDA_STREAM_VALUE(X, cuStreamWriteValue64, suffix, wide_since, uint64_t) \
    CUDA_PTSZ(X, cuStreamBatchMemOp, suffix, since, \
        (CUstream stream, unsigned count, union cuda_memory_operation *operations, unsigned flags), \
        (stream, count, operations, flags), TOUCH_CALL)

#define CUDA_COPYING_NODE(X, kind, Parameters) \
    CUDA_ONE(X, cuGraphAdd##kind##Node, , 10000, \
        (CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, \
         const Parameters *parameters, CUcontext context), \
        (node, graph, after, count, parameters, context), TOUCH_CALL) \
    CUDA_ONE(X, cuGraph##kind##NodeSetParams, , 10000, \
        (CUgraphNode node, const Parameters *parameters), (node, parameters), TOUCH_CALL) \
    CUDA_ONE(X, cuGraphExec##kind##NodeSetParams, , 10020, \
        (CUgraphExec graph, CUgraphNode node, const Parameters *parameters, CUcontext context), \
        (graph, node, parameters, context), TOUCH_CALL)

/* NOLINTBEGIN(bugprone-macro-parentheses): Parameters is a type. */
#define CUDA_NODE_CHANGES(X, kind, since, Parameters) \
    CUDA_ONE(X, cuGraph##kind##SetParams, , since, (CUgraphNode node, Parameters *parameters), \
        (node, parameters), TOUCH_CALL) \
    CUDA_ONE(X, cuGraphExec##kind##SetParams, , since, \
        (CUgraphExec graph, CUgraphNode node, Parameters *parameters), (graph, node, parameters), \
        TOUCH_CALL)
/* NOLINTEND(bugprone-macro-parentheses) */

#define CUDA_INSTANTIATE(X, suffix, since) \
    CUDA_ONE(X, cuGraphInstantiate, suffix, since, \
        (CUgraphExec *made, CUgraph graph, CUgraphNode *failed, char *log, size_t log_bytes), \
        (made, graph, failed, log, log_bytes), TOUCH_CALL)
/* clang-format on */
