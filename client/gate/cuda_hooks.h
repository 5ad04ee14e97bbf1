/*
 * The CUDA driver's entry points that the gate hooks, each as
 *
 *     X(symbol, name, since, per_thread, parameters, arguments, its struct hooked_call)
 *
 * cuGetProcAddress() gives the symbol for that name from version `since`, until a later row's.
 * tests/unit/cuda_abi.c compares every row with NVIDIA's cudaTypedefs.h.
 */
#pragma once

#include "client/gate/cuda_memory_hooks.h"
#include "client/gate/cuda_swap_hooks.h"

enum {
    CUDA_NEWEST_KNOWN = 13000, /* the gate knows all of this version, and some later functions */
};

struct cuda_copy_attributes;
struct cuda_copy_operation;
struct cuda_copy_peer;
struct cuda_launch;

/* clang-format off */
#define CUDA_ONE(X, name, suffix, since, ...) X(name##suffix, name, since, false, __VA_ARGS__)
#define CUDA_PTSZ(X, name, suffix, since, ...) CUDA_ONE(X, name, suffix, since, __VA_ARGS__) \
    X(name##suffix##_ptsz, name, since, true, __VA_ARGS__)
#define CUDA_PTDS(X, name, suffix, since, ...) CUDA_ONE(X, name, suffix, since, __VA_ARGS__) \
    X(name##suffix##_ptds, name, since, true, __VA_ARGS__)

/* async_flags exists because an asynchronous download to pageable memory blocks too. */
#define CUDA_COPY(X, name, suffix, since, To, From, async_flags) \
    CUDA_PTDS(X, name, suffix, since, (To to, From from, size_t bytes), \
        (PIECE_OF(to), PIECE_OF(from), call.piece), LINEAR_CALL(NULL, COPY_WAITS)) \
    CUDA_PTSZ(X, name##Async, suffix, since, (To to, From from, size_t bytes, CUstream stream), \
        (PIECE_OF(to), PIECE_OF(from), call.piece, stream), LINEAR_CALL(stream, async_flags))

#define CUDA_BOX_COPY(X, name, suffix, since, Box, describe) \
    CUDA_PTDS(X, name, suffix, since, (const Box *box), (box), describe(box, NULL, COPY_WAITS)) \
    CUDA_PTSZ(X, name##Async, suffix, since, (const Box *box, CUstream stream), (box, stream), \
        describe(box, stream, COPY_ASYNC))

#define CUDA_HOST_ARRAY_COPY(X, name, arguments, async_flags, ...) \
    CUDA_PTDS(X, name, _v2, 3020, (__VA_ARGS__), arguments, copy_call(0, 0, bytes, NULL, COPY_WAITS)) \
    CUDA_PTSZ(X, name##Async, _v2, 3020, (__VA_ARGS__, CUstream stream), (LIST_OF arguments, stream), \
        copy_call(0, 0, bytes, stream, async_flags))

#define CUDA_FILL(X, name, Value) \
    CUDA_PTDS(X, name, _v2, 3020, (CUdeviceptr to, Value value, size_t count), (to, value, count), \
        copy_call(to, 0, count * sizeof(value), NULL, COPY_ASYNC)) \
    CUDA_PTSZ(X, name##Async, , 3020, (CUdeviceptr to, Value value, size_t count, CUstream stream), \
        (to, value, count, stream), copy_call(to, 0, count * sizeof(value), stream, COPY_ASYNC))

#define CUDA_HOOKS(X) CUDA_13_0_HOOKS(X) CUDA_13_2_HOOKS(X)

#define CUDA_13_2_HOOKS(X) \
    CUDA_PTSZ(X, cuMemcpyWithAttributesAsync, , 13020, \
        (CUdeviceptr to, CUdeviceptr from, size_t bytes, struct cuda_copy_attributes *attributes, \
         CUstream stream), \
        (PIECE_OF(to), PIECE_OF(from), call.piece, attributes, stream), \
        LINEAR_CALL(stream, COPY_ASYNC)) \
    CUDA_PTSZ(X, cuMemcpy3DWithAttributesAsync, , 13020, \
        (struct cuda_copy_operation *copy, unsigned long long flags, CUstream stream), \
        (copy, flags, stream), opaque_copy_call(1, stream, COPY_ASYNC))

#define CUDA_13_0_HOOKS(X) \
    CUDA_MEMORY_HOOKS(X) \
    CUDA_SWAP_HOOKS(X) \
    CUDA_PTSZ(X, cuLaunchKernel, , 4000, \
        (CUfunction function, GRID_PARAMETERS, unsigned shared_bytes, CUstream stream, \
         void **parameters, void **extra), \
        (function, GRID_ARGUMENTS, shared_bytes, stream, parameters, extra), \
        GRID_CALL(LAUNCH_PLAIN)) \
    CUDA_PTSZ(X, cuLaunchKernelEx, , 11060, \
        (const struct cuda_launch_config *config, CUfunction function, void **parameters, \
         void **extra), \
        (config, function, parameters, extra), extended_call(config, function)) \
    CUDA_PTSZ(X, cuLaunchCooperativeKernel, , 9000, \
        (CUfunction function, GRID_PARAMETERS, unsigned shared_bytes, CUstream stream, \
         void **parameters), \
        (function, GRID_ARGUMENTS, shared_bytes, stream, parameters), \
        GRID_CALL(LAUNCH_COOPERATIVE)) \
    CUDA_PTSZ(X, cuGraphLaunch, , 10000, (CUgraphExec graph, CUstream stream), (graph, stream), \
        GRAPH_LAUNCH_CALL) \
    \
    CUDA_COPY(X, cuMemcpy, , 4000, CUdeviceptr, CUdeviceptr, COPY_ASYNC) \
    CUDA_COPY(X, cuMemcpyHtoD, _v2, 3020, CUdeviceptr, const void *, COPY_ASYNC) \
    CUDA_COPY(X, cuMemcpyDtoH, _v2, 3020, void *, CUdeviceptr, COPY_WAITS) \
    CUDA_COPY(X, cuMemcpyDtoD, _v2, 3020, CUdeviceptr, CUdeviceptr, COPY_ASYNC) \
    CUDA_PTDS(X, cuMemcpyPeer, , 4000, \
        (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, \
         size_t bytes), \
        (PIECE_OF(to), to_context, PIECE_OF(from), from_context, call.piece), \
        LINEAR_CALL(NULL, COPY_WAITS)) \
    CUDA_PTSZ(X, cuMemcpyPeerAsync, , 4000, \
        (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, \
         size_t bytes, CUstream stream), \
        (PIECE_OF(to), to_context, PIECE_OF(from), from_context, call.piece, stream), \
        LINEAR_CALL(stream, COPY_ASYNC)) \
    CUDA_BOX_COPY(X, cuMemcpy2D, _v2, 3020, struct cuda_copy_2d, copy_2d_call) \
    CUDA_PTDS(X, cuMemcpy2DUnaligned, _v2, 3020, (const struct cuda_copy_2d *box), (box), \
        copy_2d_call(box, NULL, COPY_WAITS)) \
    CUDA_BOX_COPY(X, cuMemcpy3D, _v2, 3020, struct cuda_copy_3d, copy_3d_call) \
    CUDA_BOX_COPY(X, cuMemcpy3DPeer, , 4000, struct cuda_copy_peer, copy_3d_call) \
    CUDA_PTSZ(X, cuMemcpyBatchAsync, , 12080, \
        (CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count, \
         struct cuda_copy_attributes *attributes, size_t *indices, size_t attribute_count, \
         size_t *failed, CUstream stream), \
        (to, from, sizes, count, attributes, indices, attribute_count, failed, stream), \
        batch_call(sizes, count, stream)) \
    CUDA_PTSZ(X, cuMemcpyBatchAsync, _v2, 13000, \
        (CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count, \
         struct cuda_copy_attributes *attributes, size_t *indices, size_t attribute_count, \
         CUstream stream), \
        (to, from, sizes, count, attributes, indices, attribute_count, stream), \
        batch_call(sizes, count, stream)) \
    CUDA_HOST_ARRAY_COPY(X, cuMemcpyHtoA, (to, offset, from, bytes), COPY_ASYNC, \
        CUarray to, size_t offset, const void *from, size_t bytes) \
    CUDA_HOST_ARRAY_COPY(X, cuMemcpyAtoH, (to, from, offset, bytes), COPY_WAITS, \
        void *to, CUarray from, size_t offset, size_t bytes) \
    CUDA_ARRAY_COPY(X, cuMemcpyAtoA, \
        (CUarray to, size_t to_offset, CUarray from, size_t from_offset, size_t bytes), \
        (to, to_offset, from, from_offset, bytes)) \
    CUDA_FILL(X, cuMemsetD8, unsigned char) \
    CUDA_FILL(X, cuMemsetD16, unsigned short) \
    CUDA_FILL(X, cuMemsetD32, unsigned) \
    \
    CUDA_ONE(X, cuLaunch, , 2000, (CUfunction function), (function), \
        launch_call(LAUNCH_PLAIN, function, 0, 0, 0, NULL)) \
    CUDA_ONE(X, cuLaunchGrid, , 2000, (CUfunction function, int width, int height), \
        (function, width, height), \
        launch_call(LAUNCH_PLAIN, function, extent_of(width, height, 0), 0, 0, NULL)) \
    CUDA_ONE(X, cuLaunchGridAsync, , 2000, \
        (CUfunction function, int width, int height, CUstream stream), \
        (function, width, height, stream), \
        launch_call(LAUNCH_PLAIN, function, extent_of(width, height, 0), 0, 0, stream)) \
    CUDA_ONE(X, cuLaunchCooperativeKernelMultiDevice, , 9000, \
        (struct cuda_launch *launches, unsigned count, unsigned flags), (launches, count, flags), \
        UNPACED_CALL) \
    CUDA_PTSZ(X, cuMemcpy3DBatchAsync, , 12080, \
        (size_t count, struct cuda_copy_operation *copies, size_t *failed, \
         unsigned long long flags, CUstream stream), \
        (count, copies, failed, flags, stream), opaque_copy_call(count, stream, COPY_ASYNC)) \
    CUDA_PTSZ(X, cuMemcpy3DBatchAsync, _v2, 13000, \
        (size_t count, struct cuda_copy_operation *copies, unsigned long long flags, \
         CUstream stream), \
        (count, copies, flags, stream), opaque_copy_call(count, stream, COPY_ASYNC)) \
    \
    CUDA_PTSZ(X, cuStreamSynchronize, , 2000, (CUstream stream), (stream), WAIT_CALL) \
    CUDA_PTSZ(X, cuStreamQuery, , 2000, (CUstream stream), (stream), POLL_CALL) \
    CUDA_ONE(X, cuEventQuery, , 2000, (CUevent event), (event), POLL_CALL) \
    CUDA_ONE(X, cuEventSynchronize, , 2000, (CUevent event), (event), WAIT_CALL) \
    CUDA_ONE(X, cuCtxSynchronize, , 2000, (void), (), WAIT_CALL) \
    CUDA_ONE(X, cuCtxSynchronize, _v2, 13000, (CUcontext context), (context), WAIT_CALL) \
    \
    CUDA_PTSZ(X, cuStreamBeginCapture, , 10000, (CUstream stream), (stream), \
        plain_call(CALL_BEGIN_CAPTURE, stream)) \
    CUDA_PTSZ(X, cuStreamBeginCapture, _v2, 10010, (CUstream stream, unsigned mode), \
        (stream, mode), plain_call(CALL_BEGIN_CAPTURE, stream)) \
    CUDA_PTSZ(X, cuStreamBeginCaptureToGraph, , 12030, \
        (CUstream stream, CUgraph graph, const CUgraphNode *nodes, const struct cuda_edge *edges, \
         size_t count, unsigned mode), \
        (stream, graph, nodes, edges, count, mode), plain_call(CALL_BEGIN_CAPTURE, stream)) \
    CUDA_PTSZ(X, cuStreamWaitEvent, , 3020, (CUstream stream, CUevent event, unsigned flags), \
        (stream, event, flags), STREAM_WAIT_CALL) \
    CUDA_PTSZ(X, cuStreamEndCapture, , 10000, (CUstream stream, CUgraph *graph), (stream, graph), \
        plain_call(CALL_END_CAPTURE, stream)) \
    \
    CUDA_DROP(X, cuStreamDestroy, 2000, 4000, CUstream, plain_call(CALL_DROP_STREAM, object)) \
    CUDA_DROP(X, cuCtxDestroy, 2000, 4000, CUcontext, \
        WITH_MEMORY(plain_call(CALL_DROP_CONTEXT, object), context_destroy, \
                    .object = (uintptr_t)object)) \
    CUDA_DROP(X, cuDevicePrimaryCtxRelease, 7000, 11000, CUdevice, \
        WITH_MEMORY(DEVICE_CALL(CALL_RELEASE_PRIMARY_CONTEXT, object), primary_release, \
                    .device = object)) \
    CUDA_DROP(X, cuDevicePrimaryCtxReset, 7000, 11000, CUdevice, \
        WITH_MEMORY(DEVICE_CALL(CALL_RESET_PRIMARY_CONTEXT, object), primary_reset, \
                    .device = object)) \
    CUDA_ONE(X, cuGreenCtxDestroy, , 12040, (CUgreenCtx object), (object), \
        plain_call(CALL_DROP_GREEN_CONTEXT, object))

#define CUDA_DROP(X, name, since, v2_since, Object, description) \
    CUDA_ONE(X, name, , since, (Object object), (object), description) \
    CUDA_ONE(X, name, _v2, v2_since, (Object object), (object), description)
/* clang-format on */
