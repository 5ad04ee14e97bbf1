/* Copies and fills. The bytes move during the call, and the stream is busy for a while after. */
#include <string.h>

#include "tests/gate/double_internal.h"

static CUresult copy(const char *symbol, uintptr_t to, uintptr_t from, size_t bytes,
                     CUstream stream, bool per_thread)
{
    CUresult failure = double_planned_failure(symbol);

    if (failure)
        return failure;
    memmove((void *)to, (const void *)from, bytes);
    return double_launch_copy(bytes, stream, per_thread);
}

static CUresult fill(const char *symbol, CUdeviceptr to, const void *value, size_t size,
                     size_t count, CUstream stream, bool per_thread)
{
    CUresult failure = double_planned_failure(symbol);

    if (failure)
        return failure;
    if (size == 1)
        memset((void *)to, *(const unsigned char *)value, count);
    for (size_t i = 0; size > 1 && i < count; i++)
        memcpy((char *)to + i * size, value, size);
    return double_launch_copy(size * count, stream, per_thread);
}

static CUresult then_wait(CUresult result, bool per_thread)
{
    return result ? result : double_synchronize(NULL, per_thread);
}

struct cuda_copy_attributes;

#define COPY_WITH_ATTRIBUTES(name, per_thread)                                                     \
    CUresult name(CUdeviceptr to, CUdeviceptr from, size_t bytes,                                  \
                  struct cuda_copy_attributes *attributes, CUstream stream)                        \
    {                                                                                              \
        return copy(__func__, to, from, bytes, stream, per_thread);                                \
    }
COPY_WITH_ATTRIBUTES(cuMemcpyWithAttributesAsync, false)
COPY_WITH_ATTRIBUTES(cuMemcpyWithAttributesAsync_ptsz, true)

#define COPY(blocking, async, per_thread, To, From)                                                \
    CUresult blocking(To to, From from, size_t bytes)                                              \
    {                                                                                              \
        return then_wait(copy(__func__, (uintptr_t)to, (uintptr_t)from, bytes, NULL, per_thread),  \
                         per_thread);                                                              \
    }                                                                                              \
    CUresult async(To to, From from, size_t bytes, CUstream stream)                                \
    {                                                                                              \
        return copy(__func__, (uintptr_t)to, (uintptr_t)from, bytes, stream, per_thread);          \
    }
#define COPIES(name, suffix, ...)                                                                  \
    COPY(name##suffix, name##Async##suffix, false, __VA_ARGS__)                                    \
    COPY(name##suffix##_ptds, name##Async##suffix##_ptsz, true, __VA_ARGS__)

COPIES(cuMemcpy, , CUdeviceptr, CUdeviceptr)
COPIES(cuMemcpyHtoD, _v2, CUdeviceptr, const void *)
COPIES(cuMemcpyDtoH, _v2, void *, CUdeviceptr)
COPIES(cuMemcpyDtoD, _v2, CUdeviceptr, CUdeviceptr)

#define FILL(plain, async, per_thread, Value)                                                      \
    CUresult plain(CUdeviceptr to, Value value, size_t count)                                      \
    {                                                                                              \
        return fill(__func__, to, &value, sizeof(value), count, NULL, per_thread);                 \
    }                                                                                              \
    CUresult async(CUdeviceptr to, Value value, size_t count, CUstream stream)                     \
    {                                                                                              \
        return fill(__func__, to, &value, sizeof(value), count, stream, per_thread);               \
    }
#define FILLS(name, Value)                                                                         \
    FILL(name##_v2, name##Async, false, Value)                                                     \
    FILL(name##_v2_ptds, name##Async_ptsz, true, Value)

FILLS(cuMemsetD8, unsigned char)
FILLS(cuMemsetD16, unsigned short)
FILLS(cuMemsetD32, unsigned)
