#include "tests/gate/swap_buffers.h"

static CUresult map_segments(const struct buffer *buffer, CUdeviceptr *address, CUdevice device,
                             unsigned flags)
{
    const struct cuda_access access = { { CU_MEM_LOCATION_TYPE_DEVICE, device }, flags };

    TRY(cuMemAddressReserve(address, buffer->bytes, 0, 0, 0));
    for (size_t i = 0; i < buffer->bytes / SEGMENT_BYTES; i++)
        TRY(cuMemMap(*address + i * SEGMENT_BYTES, SEGMENT_BYTES, 0, buffer->segments[i], 0));
    return cuMemSetAccess(*address, buffer->bytes, &access, 1);
}

static CUresult create_segments(struct buffer *buffer)
{
    struct cuda_allocation properties = { CU_MEM_ALLOCATION_TYPE_PINNED,
                                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                          .location.type = CU_MEM_LOCATION_TYPE_DEVICE };
    CUdevice *device = &properties.location.id;

    TRY(cuCtxGetDevice(device));
    for (size_t i = 0; i < buffer->bytes / SEGMENT_BYTES; i++)
        TRY(cuMemCreate(&buffer->segments[i], SEGMENT_BYTES, &properties, 0));
    TRY(map_segments(buffer, &buffer->address, *device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    return map_segments(buffer, &buffer->alias, *device, 1);
}

CUresult buffer_create(struct buffer *buffer, size_t bytes, bool expandable)
{
    *buffer = (struct buffer){ .bytes = bytes };
    TRY(expandable ? create_segments(buffer) : cuMemAlloc_v2(&buffer->address, bytes));
    return buffer_write(buffer);
}

/* Memory lives until its last handle and its last mapping have gone, in whichever order. */
CUresult buffer_destroy(const struct buffer *buffer)
{
    if (!buffer->alias)
        return cuMemFree_v2(buffer->address);
    TRY(cuMemUnmap(buffer->alias, buffer->bytes));
    for (size_t i = 0; i < buffer->bytes / SEGMENT_BYTES; i++)
        TRY(cuMemRelease(buffer->segments[i]));
    TRY(cuMemUnmap(buffer->address, buffer->bytes));
    TRY(cuMemAddressFree(buffer->alias, buffer->bytes));
    return cuMemAddressFree(buffer->address, buffer->bytes);
}

/* The sanitizers would spend most of a test's time on these two loops. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

UNCHECKED static void fill(uint64_t *words, size_t bytes, uint64_t first)
{
    for (size_t i = 0; i < bytes / sizeof(*words); i++)
        words[i] = first + i;
}

UNCHECKED static CUresult compare(const uint64_t *words, size_t bytes, uint64_t first)
{
    for (size_t i = 0; i < bytes / sizeof(*words); i++)
        if (words[i] != first + i)
            return WRONG_RESULT;
    return CUDA_SUCCESS;
}

static _Thread_local uint64_t piece[256 * KIB / sizeof(uint64_t)];

CUresult buffer_write(struct buffer *buffer)
{
    static _Atomic uint64_t seeds;

    buffer->seed = ++seeds << 32;
    for (size_t done = 0; done < buffer->bytes; done += sizeof(piece)) {
        fill(piece, sizeof(piece), buffer->seed + done / sizeof(*piece));
        TRY(cuMemcpyHtoDAsync_v2(buffer->address + done, piece, sizeof(piece), NULL));
    }
    return cuStreamSynchronize(NULL);
}

CUresult buffer_check(const struct buffer *buffer)
{
    const CUdeviceptr source = buffer->alias ? buffer->alias : buffer->address;

    for (size_t done = 0; done < buffer->bytes; done += sizeof(piece)) {
        TRY(cuMemcpyDtoHAsync_v2(piece, source + done, sizeof(piece), NULL));
        TRY(compare(piece, sizeof(piece), buffer->seed + done / sizeof(*piece)));
    }
    return cuStreamSynchronize(NULL);
}

CUresult buffer_check_in_place(const struct buffer *buffer)
{
    return compare((const uint64_t *)buffer->address, buffer->bytes, buffer->seed);
}
