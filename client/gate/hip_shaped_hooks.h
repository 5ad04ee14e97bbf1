/*
 * The rows of hip_hooks.h for copies and fills that have more to them than a range of bytes:
 * elements, rows, arrays, symbols or batches. The gate never divides these.
 */
#pragma once

#include "base/cuda_abi.h"

struct HIP_MEMCPY3D;
struct hipArray;
struct hipMemcpy3DBatchOp;
struct hipMemcpy3DPeerParms;
struct hipMemcpyAttributes;

/* clang-format off */
/* A function and its twin that takes a stream. `Row` is HIP_ONE or HIP_SPT. */
#define HIP_PAIR(X, Row, name, parameters, arguments, to, from, bytes, flags) \
    Row(X, name, parameters, arguments, \
        copy_call((uintptr_t)(to), (uintptr_t)(from), bytes, NULL, flags)) \
    Row(X, name##Async, (LIST_OF parameters, hip_stream stream), (LIST_OF arguments, stream), \
        copy_call((uintptr_t)(to), (uintptr_t)(from), bytes, stream, COPY_ASYNC))
#define HIP_COPY_PAIR(X, Row, name, parameters, arguments, to, from, bytes) \
    HIP_PAIR(X, Row, name, parameters, arguments, to, from, bytes, COPY_WAITS)
#define HIP_FILL_PAIR(X, Row, name, parameters, arguments, to, bytes) \
    HIP_PAIR(X, Row, name, parameters, arguments, to, 0, bytes, COPY_ASYNC)

#define HIP_BLOCKING_COPY(X, Row, name, parameters, arguments, bytes) \
    Row(X, name, parameters, arguments, copy_call(0, 0, bytes, NULL, COPY_WAITS))
#define HIP_OPAQUE_PAIR(X, name, Box) \
    HIP_ONE(X, name, (Box box), (box), opaque_copy_call(0, NULL, COPY_WAITS)) \
    HIP_ONE(X, name##Async, (Box box, hip_stream stream), (box, stream), \
        opaque_copy_call(0, stream, COPY_ASYNC))

#define HIP_ELEMENT_FILLS(X, bits, Value, RowValue) \
    HIP_FILL_PAIR(X, HIP_ONE, hipMemsetD##bits, (void *to, Value value, size_t count), \
        (to, value, count), to, count * sizeof(value)) \
    HIP_FILL_PAIR(X, HIP_ONE, hipMemsetD2D##bits, \
        (void *to, size_t pitch, RowValue value, size_t width, size_t height), \
        (to, pitch, value, width, height), to, width * height * sizeof(value))

/* HIP's hip_Memcpy2D has the layout of CUDA's. */
#define HIP_BOX_BYTES (box ? box->width_bytes * box->height : 0)

#define HIP_SHAPED_HOOKS(X) \
    HIP_ELEMENT_FILLS(X, 8, unsigned char, unsigned char) \
    HIP_ELEMENT_FILLS(X, 16, unsigned short, unsigned short) \
    HIP_ELEMENT_FILLS(X, 32, int, unsigned) \
    HIP_FILL_PAIR(X, HIP_SPT, hipMemset2D, \
        (void *to, size_t pitch, int value, size_t width, size_t height), \
        (to, pitch, value, width, height), to, width * height) \
    HIP_FILL_PAIR(X, HIP_SPT, hipMemset3D, \
        (struct hip_pitched to, int value, struct hip_extent extent), (to, value, extent), \
        to.address, extent.width * extent.height * extent.depth) \
    \
    HIP_COPY_PAIR(X, HIP_ONE, hipMemcpyParam2D, (const struct cuda_copy_2d *box), (box), \
        0, 0, HIP_BOX_BYTES) \
    HIP_BLOCKING_COPY(X, HIP_ONE, hipDrvMemcpy2DUnaligned, (const struct cuda_copy_2d *box), \
        (box), HIP_BOX_BYTES) \
    HIP_OPAQUE_PAIR(X, hipDrvMemcpy3D, const struct HIP_MEMCPY3D *) \
    HIP_OPAQUE_PAIR(X, hipMemcpy3DPeer, struct hipMemcpy3DPeerParms *) \
    HIP_ONE(X, hipMemcpyBatchAsync, \
        (void **to, void **from, size_t *sizes, size_t count, \
         struct hipMemcpyAttributes *attributes, size_t *indices, size_t attribute_count, \
         size_t *failed, hip_stream stream), \
        (to, from, sizes, count, attributes, indices, attribute_count, failed, stream), \
        batch_call(sizes, count, stream)) \
    HIP_ONE(X, hipMemcpy3DBatchAsync, \
        (size_t count, struct hipMemcpy3DBatchOp *copies, size_t *failed, \
         unsigned long long flags, hip_stream stream), \
        (count, copies, failed, flags, stream), opaque_copy_call(count, stream, COPY_ASYNC)) \
    \
    HIP_COPY_PAIR(X, HIP_SPT, hipMemcpyToSymbol, \
        (const void *symbol, const void *from, size_t bytes, size_t offset, unsigned kind), \
        (symbol, from, bytes, offset, kind), 0, from, bytes) \
    HIP_COPY_PAIR(X, HIP_SPT, hipMemcpyFromSymbol, \
        (void *to, const void *symbol, size_t bytes, size_t offset, unsigned kind), \
        (to, symbol, bytes, offset, kind), to, 0, bytes) \
    \
    HIP_COPY_PAIR(X, HIP_SPT, hipMemcpy2DToArray, \
        (struct hipArray *to, size_t x, size_t y, const void *from, size_t pitch, size_t width, \
         size_t height, unsigned kind), \
        (to, x, y, from, pitch, width, height, kind), 0, from, width * height) \
    HIP_COPY_PAIR(X, HIP_SPT, hipMemcpy2DFromArray, \
        (void *to, size_t pitch, const struct hipArray *from, size_t x, size_t y, size_t width, \
         size_t height, unsigned kind), \
        (to, pitch, from, x, y, width, height, kind), to, 0, width * height) \
    HIP_BLOCKING_COPY(X, HIP_ONE, hipMemcpy2DArrayToArray, \
        (struct hipArray *to, size_t to_x, size_t to_y, const struct hipArray *from, \
         size_t from_x, size_t from_y, size_t width, size_t height, unsigned kind), \
        (to, to_x, to_y, from, from_x, from_y, width, height, kind), width * height) \
    HIP_BLOCKING_COPY(X, HIP_ONE, hipMemcpyToArray, \
        (struct hipArray *to, size_t x, size_t y, const void *from, size_t bytes, unsigned kind), \
        (to, x, y, from, bytes, kind), bytes) \
    HIP_BLOCKING_COPY(X, HIP_SPT, hipMemcpyFromArray, \
        (void *to, const struct hipArray *from, size_t x, size_t y, size_t bytes, unsigned kind), \
        (to, from, x, y, bytes, kind), bytes) \
    HIP_COPY_PAIR(X, HIP_ONE, hipMemcpyHtoA, \
        (struct hipArray *to, size_t offset, const void *from, size_t bytes), \
        (to, offset, from, bytes), 0, from, bytes) \
    HIP_COPY_PAIR(X, HIP_ONE, hipMemcpyAtoH, \
        (void *to, struct hipArray *from, size_t offset, size_t bytes), \
        (to, from, offset, bytes), to, 0, bytes) \
    HIP_BLOCKING_COPY(X, HIP_ONE, hipMemcpyDtoA, \
        (struct hipArray *to, size_t offset, void *from, size_t bytes), \
        (to, offset, from, bytes), bytes) \
    HIP_BLOCKING_COPY(X, HIP_ONE, hipMemcpyAtoD, \
        (void *to, struct hipArray *from, size_t offset, size_t bytes), \
        (to, from, offset, bytes), bytes) \
    HIP_BLOCKING_COPY(X, HIP_ONE, hipMemcpyAtoA, \
        (struct hipArray *to, size_t to_offset, struct hipArray *from, size_t from_offset, \
         size_t bytes), \
        (to, to_offset, from, from_offset, bytes), bytes)
/* clang-format on */
