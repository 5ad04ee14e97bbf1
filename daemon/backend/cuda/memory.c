/*
 * Device memory comes from the driver's virtual memory calls, because those do not stall the
 * context and their memory can outlive the worker. Virtual GPUs that lack the calls get plain
 * allocations.
 */
#include <fcntl.h>
#include <string.h>

#include "daemon/backend/cuda/internal.h"

static bool can_map(CUdevice device)
{
    return cuda_attribute(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
}

static struct cuda_allocation allocation_on(CUdevice device)
{
    bool exports =
        cuda_attribute(device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);

    return (struct cuda_allocation){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .handle_types = exports ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : 0,
        .location = { .type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device },
    };
}

uint64_t cuda_memory_granule(CUdevice device)
{
    struct cuda_allocation allocation = allocation_on(device);
    size_t granule;

    if (!can_map(device) ||
        cuda.cuMemGetAllocationGranularity(&granule, &allocation,
                                           CU_MEM_ALLOC_GRANULARITY_RECOMMENDED) != CUDA_SUCCESS)
        return 2 * MIB;
    return granule;
}

static int map_at(CUdeviceptr address, size_t bytes, CUmemGenericAllocationHandle handle,
                  struct reason *why)
{
    struct cuda_access access = {
        .location = { .type = CU_MEM_LOCATION_TYPE_DEVICE, .id = cuda_device.id },
        .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    };
    int r = cuda_call(why, cuMemMap, address, bytes, 0, handle, 0);

    if (r < 0)
        return r;
    r = cuda_call(why, cuMemSetAccess, address, bytes, &access, 1);
    if (r < 0)
        cuda.cuMemUnmap(address, bytes);
    return r;
}

/* Takes over the handle, even on failure. If the preferred address is taken, the driver chooses. */
static int map(struct region *region, CUmemGenericAllocationHandle handle, struct reason *why)
{
    CUdeviceptr address;
    int r = cuda_call(why, cuMemAddressReserve, &address, region->bytes, 0, region->address, 0);

    if (r < 0 && region->address)
        r = cuda_call(why, cuMemAddressReserve, &address, region->bytes, 0, 0, 0);
    if (r == 0) {
        r = map_at(address, region->bytes, handle, why);
        if (r < 0)
            cuda.cuMemAddressFree(address, region->bytes);
    }
    if (r < 0) {
        cuda.cuMemRelease(handle);
        return r;
    }
    *region = (struct region){ .bytes = region->bytes, .address = address, .handle = handle };
    return 0;
}

static int allocate(struct region *region, const struct cuda_allocation *allocation,
                    struct reason *why)
{
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    int r;

    if (can_map(cuda_device.id)) {
        r = cuda_call(why, cuMemCreate, &handle, region->bytes, allocation, 0);
        return r < 0 ? r : map(region, handle, why);
    }
    r = cuda_call(why, cuMemAlloc, &address, region->bytes);
    if (r == 0)
        *region = (struct region){ .bytes = region->bytes, .address = address };
    return r;
}

static int export(const struct region *region, int *fd, struct reason *why)
{
    int r = cuda_call(why, cuMemExportToShareableHandle, fd, region->handle,
                      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);

    if (r == 0)
        fcntl(*fd, F_SETFD, FD_CLOEXEC);
    return r;
}

int cuda_memory_create(struct region *region, int *fd, struct reason *why)
{
    struct cuda_allocation allocation = allocation_on(cuda_device.id);
    int r = allocate(region, &allocation, why);

    *fd = -1;
    if (r < 0)
        return r;
    r = cuda_call(why, cuMemsetD8Async, region->address, 0, region->bytes, cuda_device.own_stream);
    if (r == 0)
        r = cuda_call(why, cuStreamSynchronize, cuda_device.own_stream);
    if (r == 0 && can_map(cuda_device.id) && allocation.handle_types)
        r = export(region, fd, why);
    if (r < 0)
        cuda_memory_release(region);
    return r;
}

int cuda_memory_import(struct region *region, int fd, struct reason *why)
{
    CUmemGenericAllocationHandle handle;
    int r = cuda_call(why, cuMemImportFromShareableHandle, &handle, (void *)(intptr_t)fd,
                      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);

    return r < 0 ? r : map(region, handle, why);
}

void cuda_memory_release(struct region *region)
{
    if (!can_map(cuda_device.id)) {
        cuda.cuMemFree(region->address);
        return;
    }
    cuda.cuMemUnmap(region->address, region->bytes);
    cuda.cuMemAddressFree(region->address, region->bytes);
    cuda.cuMemRelease(region->handle);
}

static int find_device_address(struct region *region, struct reason *why)
{
    CUdeviceptr address;
    int r = cuda_call(why, cuMemHostGetDevicePointer, &address, region->host, 0);

    if (r == 0)
        region->address = address;
    return r;
}

int cuda_host_pin(struct region *region, struct reason *why)
{
    int r = cuda_call(why, cuMemHostRegister, region->host, region->bytes,
                      CU_MEMHOSTREGISTER_DEVICEMAP);

    if (r < 0)
        return r;
    r = find_device_address(region, why);
    if (r < 0)
        cuda_host_unpin(region);
    return r;
}

void cuda_host_unpin(struct region *region)
{
    cuda.cuMemHostUnregister(region->host);
}

int cuda_host_allocate(struct region *region, struct reason *why)
{
    int r = cuda_call(why, cuMemHostAlloc, &region->host, region->bytes, CU_MEMHOSTALLOC_DEVICEMAP);

    if (r < 0)
        return r;
    memset(region->host, 0, region->bytes);
    return find_device_address(region, why);
}
