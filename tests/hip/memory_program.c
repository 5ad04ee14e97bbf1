/*
 * A HIP program that allocates memory, and knows nothing of the gate. Each line of its input is a
 * way and a size in MiB, and the answer has the result and what HIP then says of its memory.
 */
#define __HIP_PLATFORM_AMD__ /* NOLINT(bugprone-reserved-identifier): AMD's name */
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

static hipStream_t stream; /* HIP 5.2 crashes at hipMallocAsync() on the null stream */

/* What the last command made, and what it was told. */
static void *address;
static hipMemPool_t pool;
static void *handle;
static hipArray *array;
static size_t total;
static enum {
    PLAIN,
    ASYNC,
    POOLED,
    VIRTUAL,
    ARRAY,
} kind;

static hipError_t from_new_pool(size_t bytes)
{
    const hipMemPoolProps properties = { hipMemAllocationTypePinned,
                                         .location.type = hipMemLocationTypeDevice };

    if (!pool)
        hipMemPoolCreate(&pool, &properties);
    return hipMallocFromPoolAsync(&address, bytes, pool, stream);
}

/* The structs here are HIP 6's, which the installed header may be too old to have. */
static hipError_t create(size_t bytes)
{
    static const unsigned properties[8] = { hipMemAllocationTypePinned, 0,
                                            hipMemLocationTypeDevice };

    return hipMemCreate((void *)&handle, bytes, (const void *)properties, 0);
}

static hipError_t read_properties_6(void)
{
    hipError_t (*get)(void *, int) =
        __extension__(__typeof__(get)) dlsym(RTLD_DEFAULT, "hipGetDevicePropertiesR0600");
    static size_t properties[1472 / sizeof(size_t)];
    hipError_t error = get(properties, 0);

    total = properties[288 / sizeof(size_t)];
    return error;
}

static hipError_t read_properties(void)
{
    hipDeviceProp_t properties;
    hipError_t error = hipGetDeviceProperties(&properties, 0);

    total = properties.totalGlobalMem;
    return error;
}

static hipError_t allocate_3d(size_t bytes)
{
    hipPitchedPtr made = { 0 };
    hipError_t error = hipMalloc3D(&made, (hipExtent){ 1024, 1024, bytes / MIB });

    address = made.ptr;
    return error;
}

static hipError_t free_last(void)
{
    if (kind == PLAIN)
        return hipFree(address);
    if (kind == ARRAY)
        return hipFreeArray(array);
    if (kind == VIRTUAL)
        return hipMemRelease(handle);
    if (hipFreeAsync(address, stream) || hipStreamSynchronize(stream))
        return hipErrorUnknown;
    if (kind == ASYNC)
        hipDeviceGetDefaultMemPool(&pool, 0);
    hipMemPoolTrimTo(pool, 0);
    pool = NULL;
    return hipSuccess;
}

static hipError_t run_command(const char *way, size_t bytes)
{
    const hipChannelFormatDesc texel = { 32, .f = hipChannelFormatKindFloat };
    size_t pitch;

#define ON(word, kind_, call)                                                                      \
    if (strcmp(way, word) == 0)                                                                    \
    return kind = (kind_), (call)
    ON("malloc", PLAIN, hipMalloc(&address, bytes));
    ON("flags", PLAIN, hipExtMallocWithFlags(&address, bytes, hipDeviceMallocFinegrained));
    ON("managed", PLAIN, hipMallocManaged(&address, bytes, hipMemAttachGlobal));
    ON("pitch", PLAIN, hipMallocPitch(&address, &pitch, 8191, bytes / 8192));
    ON("driver-pitch", PLAIN, hipMemAllocPitch(&address, &pitch, 8191, bytes / 8192, 4));
    ON("3d", PLAIN, allocate_3d(bytes));
    ON("async", ASYNC, hipMallocAsync(&address, bytes, stream));
    ON("pool", POOLED, from_new_pool(bytes));
    ON("virtual", VIRTUAL, create(bytes));
    ON("array", ARRAY, hipMallocArray(&array, &texel, 8192, bytes / 4 / 8192, 0));
    ON("free", kind, free_last());
    ON("info", kind, hipMemGetInfo(&pitch, &total));
    ON("total", kind, hipDeviceTotalMem(&total, 0));
    ON("properties", kind, read_properties());
    return read_properties_6();
}

int main(void)
{
    char way[32], mib[16];

    setvbuf(stdout, NULL, _IOLBF, 0);
    hipStreamCreate(&stream);
    while (scanf("%31s %15s", way, mib) == 2) {
        hipError_t result = run_command(way, strtoul(mib, NULL, 10) * MIB);
        hipError_t last_error = hipGetLastError();
        size_t free_bytes = 0, unused;

        hipMemGetInfo(&free_bytes, &unused);
        printf("= %u last_error %u total %ju free %ju\n", result, last_error, total / MIB,
               free_bytes / MIB);
        total = 0;
    }
    return EXIT_SUCCESS;
}
