/*
 * The HIP entry points that the gate hooks, in rows like those of cuda_hooks.h. Each HIP release
 * has only some of them. tests/hip/abi.c compares them with AMD's headers.
 */
#pragma once

#include "client/gate/hip_memory_hooks.h"
#include "client/gate/hip_shaped_hooks.h"

/* clang-format off */
#define HIP_ONE(X, name, ...) X(name, name, 0, false, __VA_ARGS__)
#define HIP_SPT(X, name, ...) HIP_ONE(X, name, __VA_ARGS__) X(name##_spt, name, 0, true, __VA_ARGS__)

#define HIP_COPY(X, name) \
    HIP_ONE(X, name, (void *to, void *from, size_t bytes), \
        (PIECE_OF(to), PIECE_OF(from), call.piece), LINEAR_CALL(NULL, COPY_WAITS)) \
    HIP_ONE(X, name##Async, (void *to, void *from, size_t bytes, hip_stream stream), \
        (PIECE_OF(to), PIECE_OF(from), call.piece, stream), LINEAR_CALL(stream, COPY_ASYNC))

#define HIP_DIM3_CALL(kind) launch_call(kind, function, extent_of(grid.x, grid.y, grid.z), \
    extent_of(block.x, block.y, block.z), shared_bytes, stream)

#define HIP_EXT_MODULE_LAUNCH(X, symbol) \
    HIP_ONE(X, symbol, \
        (hip_function function, GRID_PARAMETERS, size_t shared_bytes, hip_stream stream, \
         void **parameters, void **extra, hip_event start, hip_event stop, uint32_t flags), \
        (function, GRID_ARGUMENTS, shared_bytes, stream, parameters, extra, start, stop, flags), \
        GRID_CALL(LAUNCH_EXTENDED))
#define HIP_HCC_MODULE_LAUNCH(X, symbol) \
    HIP_ONE(X, symbol, \
        (hip_function function, GRID_PARAMETERS, size_t shared_bytes, hip_stream stream, \
         void **parameters, void **extra, hip_event start, hip_event stop), \
        (function, GRID_ARGUMENTS, shared_bytes, stream, parameters, extra, start, stop), \
        GRID_CALL(LAUNCH_EXTENDED))

/* The entry points that HIP 5.2 declares for C. */
#define HIP_COMMON_HOOKS(X) \
    HIP_MEMORY_HOOKS(X) \
    HIP_ONE(X, hipModuleLaunchKernel, \
        (hip_function function, GRID_PARAMETERS, unsigned shared_bytes, hip_stream stream, \
         void **parameters, void **extra), \
        (function, GRID_ARGUMENTS, shared_bytes, stream, parameters, extra), \
        GRID_CALL(LAUNCH_PLAIN)) \
    HIP_SPT(X, hipLaunchKernel, \
        (const void *function, struct hip_dim3 grid, struct hip_dim3 block, void **parameters, \
         size_t shared_bytes, hip_stream stream), \
        (function, grid, block, parameters, shared_bytes, stream), HIP_DIM3_CALL(LAUNCH_PLAIN)) \
    HIP_ONE(X, hipExtLaunchKernel, \
        (const void *function, struct hip_dim3 grid, struct hip_dim3 block, void **parameters, \
         size_t shared_bytes, hip_stream stream, hip_event start, hip_event stop, int flags), \
        (function, grid, block, parameters, shared_bytes, stream, start, stop, flags), \
        HIP_DIM3_CALL(LAUNCH_EXTENDED)) \
    HIP_SPT(X, hipLaunchCooperativeKernel, \
        (const void *function, struct hip_dim3 grid, struct hip_dim3 block, void **parameters, \
         unsigned shared_bytes, hip_stream stream), \
        (function, grid, block, parameters, shared_bytes, stream), \
        HIP_DIM3_CALL(LAUNCH_COOPERATIVE)) \
    HIP_SPT(X, hipGraphLaunch, (struct hipGraphExec *graph, hip_stream stream), (graph, stream), \
        GRAPH_LAUNCH_CALL) \
    \
    HIP_SPT(X, hipMemcpy, (void *to, const void *from, size_t bytes, unsigned kind), \
        (PIECE_OF(to), PIECE_OF(from), call.piece, kind), LINEAR_CALL(NULL, COPY_WAITS)) \
    HIP_SPT(X, hipMemcpyAsync, \
        (void *to, const void *from, size_t bytes, unsigned kind, hip_stream stream), \
        (PIECE_OF(to), PIECE_OF(from), call.piece, kind, stream), LINEAR_CALL(stream, COPY_ASYNC)) \
    HIP_ONE(X, hipMemcpyWithStream, \
        (void *to, const void *from, size_t bytes, unsigned kind, hip_stream stream), \
        (PIECE_OF(to), PIECE_OF(from), call.piece, kind, stream), LINEAR_CALL(stream, COPY_WAITS)) \
    HIP_COPY(X, hipMemcpyHtoD) \
    HIP_COPY(X, hipMemcpyDtoH) \
    HIP_COPY(X, hipMemcpyDtoD) \
    HIP_ONE(X, hipMemcpyPeer, \
        (void *to, int to_device, const void *from, int from_device, size_t bytes), \
        (PIECE_OF(to), to_device, PIECE_OF(from), from_device, call.piece), \
        LINEAR_CALL(NULL, COPY_WAITS)) \
    HIP_ONE(X, hipMemcpyPeerAsync, \
        (void *to, int to_device, const void *from, int from_device, size_t bytes, \
         hip_stream stream), \
        (PIECE_OF(to), to_device, PIECE_OF(from), from_device, call.piece, stream), \
        LINEAR_CALL(stream, COPY_ASYNC)) \
    HIP_SPT(X, hipMemcpy2D, \
        (void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, \
         size_t height, unsigned kind), \
        (to, to_pitch, from, from_pitch, width, height, kind), \
        copy_call((uintptr_t)to, (uintptr_t)from, width * height, NULL, COPY_WAITS)) \
    HIP_SPT(X, hipMemcpy2DAsync, \
        (void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, \
         size_t height, unsigned kind, hip_stream stream), \
        (to, to_pitch, from, from_pitch, width, height, kind, stream), \
        copy_call((uintptr_t)to, (uintptr_t)from, width * height, stream, COPY_ASYNC)) \
    HIP_SPT(X, hipMemset, (void *to, int value, size_t bytes), (to, value, bytes), \
        copy_call((uintptr_t)to, 0, bytes, NULL, COPY_ASYNC)) \
    HIP_SPT(X, hipMemsetAsync, (void *to, int value, size_t bytes, hip_stream stream), \
        (to, value, bytes, stream), copy_call((uintptr_t)to, 0, bytes, stream, COPY_ASYNC)) \
    \
    HIP_ONE(X, hipLaunchByPtr, (const void *function), (function), UNPACED_CALL) \
    HIP_ONE(X, hipLaunchCooperativeKernelMultiDevice, \
        (struct hipLaunchParams_t *launches, int count, unsigned flags), (launches, count, flags), \
        UNPACED_CALL) \
    HIP_ONE(X, hipExtLaunchMultiKernelMultiDevice, \
        (struct hipLaunchParams_t *launches, int count, unsigned flags), (launches, count, flags), \
        UNPACED_CALL) \
    HIP_SPT(X, hipMemcpy3D, (const struct hipMemcpy3DParms *box), (box), \
        opaque_copy_call(0, NULL, COPY_WAITS)) \
    HIP_SPT(X, hipMemcpy3DAsync, (const struct hipMemcpy3DParms *box, hip_stream stream), \
        (box, stream), opaque_copy_call(0, stream, COPY_ASYNC)) \
    \
    HIP_SPT(X, hipStreamSynchronize, (hip_stream stream), (stream), WAIT_CALL) \
    HIP_SPT(X, hipStreamQuery, (hip_stream stream), (stream), POLL_CALL) \
    HIP_ONE(X, hipEventQuery, (hip_event event), (event), POLL_CALL) \
    HIP_ONE(X, hipEventSynchronize, (hip_event event), (event), WAIT_CALL) \
    HIP_ONE(X, hipDeviceSynchronize, (void), (), WAIT_CALL) \
    HIP_SPT(X, hipStreamBeginCapture, (hip_stream stream, unsigned mode), (stream, mode), \
        plain_call(CALL_BEGIN_CAPTURE, stream)) \
    HIP_SPT(X, hipStreamWaitEvent, (hip_stream stream, hip_event event, unsigned flags), \
        (stream, event, flags), STREAM_WAIT_CALL) \
    HIP_SPT(X, hipStreamEndCapture, (hip_stream stream, struct ihipGraph **graph), \
        (stream, graph), plain_call(CALL_END_CAPTURE, stream)) \
    HIP_ONE(X, hipStreamDestroy, (hip_stream stream), (stream), \
        plain_call(CALL_DROP_STREAM, stream)) \
    HIP_ONE(X, hipDeviceReset, (void), (), \
        WITH_MEMORY(plain_call(CALL_RESET_CURRENT_DEVICE, NULL), primary_reset, \
                    .device = CURRENT_DEVICE))

#define HIP_HOOKS(X) \
    HIP_COMMON_HOOKS(X) \
    HIP_OTHER_MEMORY_HOOKS(X) \
    HIP_SHAPED_HOOKS(X) \
    HIP_EXT_MODULE_LAUNCH(X, hipExtModuleLaunchKernel) \
    HIP_EXT_MODULE_LAUNCH(X, \
        _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j) \
    HIP_HCC_MODULE_LAUNCH(X, hipHccModuleLaunchKernel) \
    HIP_HCC_MODULE_LAUNCH(X, \
        _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_) \
    HIP_ONE(X, _ZN8hip_impl22hipLaunchKernelGGLImplEmRK4dim3S2_jP12ihipStream_tPPv, \
        (const void *function, const struct hip_dim3 *grid, const struct hip_dim3 *block, \
         unsigned shared_bytes, hip_stream stream, void **extra), \
        (function, grid, block, shared_bytes, stream, extra), \
        configured_call(function, *grid, *block, shared_bytes, stream)) \
    HIP_ONE(X, hipModuleLaunchCooperativeKernel, \
        (hip_function function, GRID_PARAMETERS, unsigned shared_bytes, hip_stream stream, \
         void **parameters), \
        (function, GRID_ARGUMENTS, shared_bytes, stream, parameters), \
        GRID_CALL(LAUNCH_COOPERATIVE)) \
    HIP_ONE(X, hipLaunchKernelExC, \
        (const struct hip_launch_config *config, const void *function, void **parameters), \
        (config, function, parameters), extended_call(config, function)) \
    HIP_ONE(X, hipDrvLaunchKernelEx, \
        (const struct hip_module_launch_config *config, hip_function function, void **parameters, \
         void **extra), \
        (config, function, parameters, extra), module_extended_call(config, function)) \
    HIP_ONE(X, hipModuleLaunchCooperativeKernelMultiDevice, \
        (void *launches, unsigned count, unsigned flags), (launches, count, flags), UNPACED_CALL) \
    HIP_ONE(X, hipStreamBeginCaptureToGraph, \
        (hip_stream stream, struct ihipGraph *graph, const void *nodes, const void *edges, \
         size_t count, unsigned mode), \
        (stream, graph, nodes, edges, count, mode), plain_call(CALL_BEGIN_CAPTURE, stream))
/* clang-format on */

struct hipGraphExec;
struct hipLaunchParams_t;
struct hipMemcpy3DParms;
struct ihipGraph;

/* The leading members of HIP 7's hipLaunchConfig_t and HIP_LAUNCH_CONFIG. */
struct hip_launch_config {
    struct hip_dim3 grid, block;
    size_t shared_bytes;
    hip_stream stream;
};

struct hip_module_launch_config {
    struct hip_dim3 grid, block;
    unsigned shared_bytes;
    hip_stream stream;
};
