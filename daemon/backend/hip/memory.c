/*
 * Device memory is exportable if HIP and the kernel driver support that. Otherwise, and whenever
 * the calls for virtual memory fail, it comes from a stream-ordered pool that caches nothing,
 * because gpuarbd has its own pool. A region from the pool has no handle. hipFree(), which waits
 * for every stream, is never called.
 */
#include "daemon/backend/hip/hip.h"
#include "daemon/backend/hip/null_stream_barrier.h"

#define FIRST_ADDRESS UINT64_C(0x200000000000)
#define LAST_ADDRESS UINT64_C(0x500000000000)

static uint64_t never_used;       /* no address from here up has been used */
static hip_stream service_stream; /* for zeroing memory and for the pool's calls */
static hip_pool pool;
static bool exportable;

static struct hip_location this_device(void)
{
    return (struct hip_location){ .type = HIP_LOCATION_DEVICE, .id = hip_device.ordinal };
}

static void *pointer_to(const struct region *region)
{
    return (void *)(uintptr_t)region->address;
}

static bool can_export(void)
{
    int supported = 0;

    return hip_device.traits.exports_memory &&
           hip.hipDeviceGetAttribute(&supported, HIP_ATTRIBUTE_VIRTUAL_MEMORY,
                                     hip_device.ordinal) == HIP_OK &&
           supported;
}

int hip_memory_open(struct reason *why)
{
    const struct hip_pool_properties properties = {
        .type = HIP_ALLOCATION_PINNED,
        .location = this_device(),
    };
    int r = hip_call(why, hipStreamCreateWithPriority, &service_stream, HIP_STREAM_NON_BLOCKING, 0);

    exportable = can_export();
    /* Releases before 6.2 have pools, although their device attribute says that they do not. */
    return r < 0 ? r : hip_call(why, hipMemPoolCreate, &pool, &properties);
}

/* Takes over the allocation, whether or not it succeeds. */
static int map(struct region *region, hip_allocation allocation, struct reason *why)
{
    const struct hip_access access = { .location = this_device(), .flags = HIP_ACCESS_READ_WRITE };
    void *address;
    int r = hip_call(why, hipMemAddressReserve, &address, region->bytes, HIP_MEMORY_GRANULE,
                     pointer_to(region), 0);

    if (r < 0)
        goto release;
    null_stream_barrier_wait();
    r = hip_call(why, hipMemMap, address, region->bytes, 0, allocation, 0);
    if (r < 0)
        goto unreserve;
    r = hip_call(why, hipMemSetAccess, address, region->bytes, &access, 1);
    if (r < 0) {
        /*
         * HIP 6.3 reports a failed mapping only here, and then crashes in hipMemUnmap(). So this
         * allocation is abandoned, and all later memory comes from the pool.
         */
        exportable = false;
        return r;
    }
    region->address = (uintptr_t)address;
    region->handle = (uintptr_t)allocation;
    if (region->address < LAST_ADDRESS)
        never_used = MAX(never_used, region->address + region->bytes);
    return 0;

unreserve:
    hip.hipMemAddressFree(address, region->bytes);
release:
    hip.hipMemRelease(allocation);
    return r;
}

static hip_allocation allocation_of(const struct region *region)
{
    return (hip_allocation)(uintptr_t)region->handle;
}

/*
 * HIP 6.3 remembers a freed address for as long as a stream's old commands refer to it, and crashes
 * if the address is freed a second time. So no address is reused until tens of terabytes have been
 * allocated.
 */
static uint64_t fresh_address(uint64_t wanted, uint64_t bytes)
{
    if (!range_fits(never_used, bytes, LAST_ADDRESS))
        never_used = 0;
    return MAX(wanted > 0 && wanted < LAST_ADDRESS ? wanted : FIRST_ADDRESS, never_used);
}

static int allocate_exportable(struct region *region, struct reason *why)
{
    const struct hip_allocation_properties properties = {
        .type = HIP_ALLOCATION_PINNED,
        .handle_type = HIP_HANDLE_POSIX_FD,
        .location = this_device(),
    };
    hip_allocation allocation;
    int r = hip_call(why, hipMemCreate, &allocation, region->bytes, &properties, 0);

    region->address = fresh_address(region->address, region->bytes);
    return r < 0 ? r : map(region, allocation, why);
}

static int allocate_pooled(struct region *region, struct reason *why)
{
    void *address = NULL;
    int r = hip_call(why, hipMallocFromPoolAsync, &address, region->bytes, pool, service_stream);

    /* HIP 5 reports success even if the pool could get no memory. */
    if (r == 0 && !address)
        r = hip_result(HIP_OUT_OF_MEMORY, "hipMallocFromPoolAsync", why);
    region->address = (uintptr_t)address;
    region->handle = 0;
    return r;
}

int hip_memory_create(struct region *region, int *fd, struct reason *why)
{
    int r = exportable && allocate_exportable(region, why) == 0 ? 0 : allocate_pooled(region, why);

    if (r < 0)
        return r;
    r = hip_call(why, hipMemsetAsync, pointer_to(region), 0, region->bytes, service_stream);
    if (r == 0)
        r = hip_call(why, hipStreamSynchronize, service_stream);
    if (r < 0) {
        hip_memory_release(region);
        return r;
    }
    if (!region->handle || hip.hipMemExportToShareableHandle(fd, allocation_of(region),
                                                             HIP_HANDLE_POSIX_FD, 0) != HIP_OK)
        *fd = -1;
    return 0;
}

int hip_memory_import(struct region *region, int fd, struct reason *why)
{
    void *handle = hip_device.traits.imports_fd_by_value ? (void *)(intptr_t)fd : &fd;
    hip_allocation allocation;
    int r;

    if (!exportable)
        return fail(why, -ENOTSUP, "this HIP cannot import device memory");
    r = hip_call(why, hipMemImportFromShareableHandle, &allocation, handle, HIP_HANDLE_POSIX_FD);
    return r < 0 ? r : map(region, allocation, why);
}

void hip_memory_release(struct region *region)
{
    if (!region->handle) {
        hip.hipFreeAsync(pointer_to(region), service_stream);
        hip.hipStreamSynchronize(service_stream);
        hip.hipMemPoolTrimTo(pool, 0); /* before 6.2, a release threshold of 0 frees nothing */
        return;
    }
    null_stream_barrier_wait();
    hip.hipMemUnmap(pointer_to(region), region->bytes);
    hip.hipMemRelease(allocation_of(region));
    hip.hipMemAddressFree(pointer_to(region), region->bytes);
}

int hip_host_pin(struct region *region, struct reason *why)
{
    void *address;
    int r = hip_call(why, hipHostRegister, region->host, region->bytes, HIP_REGISTER_MAPPED);

    if (r < 0)
        return r;
    r = hip_call(why, hipHostGetDevicePointer, &address, region->host, 0);
    if (r < 0) {
        hip_host_unpin(region);
        return r;
    }
    region->address = (uintptr_t)address;
    return 0;
}

static void do_nothing(hip_stream stream, hip_error status, void *data)
{
    (void)stream;
    (void)status;
    (void)data;
}

/*
 * A thread inside HIP releases finished commands a little after their events complete. HIP 5 defers
 * unpinning until then, by which time the address may belong to another buffer. The same thread
 * runs callbacks, so once a callback has run, the earlier commands have been released.
 */
static void await_retirement(void)
{
    if (hip.hipStreamAddCallback(service_stream, do_nothing, NULL, 0) == HIP_OK)
        hip.hipStreamSynchronize(service_stream);
}

void hip_host_unpin(struct region *region)
{
    if (hip_device.traits.unpins_on_null_stream) {
        await_retirement();
        null_stream_barrier_wait();
    }
    hip.hipHostUnregister(region->host);
}
