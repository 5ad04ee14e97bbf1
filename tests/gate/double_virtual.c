/*
 * The virtual memory API. Physical memory is a memfd, and a mapping is a mapping of that memfd, so
 * touching an address that is not mapped, or has no access yet, crashes.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/list.h"
#include "tests/gate/double_internal.h"

struct physical {
    struct list link;
    int fd;
    size_t bytes;
    struct cuda_allocation properties;
    bool takes_memory; /* not for an import, or for the host's memory */
    unsigned handles, mappings;
};

/* A reservation, or a mapping within a reservation. */
struct range {
    struct list link;
    CUdeviceptr start, end;
    struct physical *physical;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list physicals = { &physicals, &physicals };
static struct list reservations = { &reservations, &reservations };
static struct list mappings = { &mappings, &mappings };

static CUresult unlock(bool valid)
{
    pthread_mutex_unlock(&lock);
    return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static bool is_whole(size_t bytes)
{
    return bytes && bytes % DOUBLE_GRANULE == 0;
}

CUresult cuMemGetAllocationGranularity(size_t *granule, const struct cuda_allocation *properties,
                                       unsigned option)
{
    MAY_FAIL();
    *granule = DOUBLE_GRANULE;
    return CUDA_SUCCESS;
}

/* Physical memory */

static CUmemGenericAllocationHandle add_physical(struct physical physical)
{
    struct physical *added = malloc(sizeof(*added));

    *added = physical;
    added->handles = 1;
    pthread_mutex_lock(&lock);
    list_append(&physicals, &added->link);
    unlock(true);
    return (uintptr_t)added;
}

/* Takes the lock. */
static struct physical *find_physical(CUmemGenericAllocationHandle handle)
{
    pthread_mutex_lock(&lock);
    list_for_each (physical, &physicals, struct physical, link)
        if ((uintptr_t)physical == handle && physical->handles)
            return physical;
    return NULL;
}

static void free_if_unused(struct physical *physical)
{
    if (physical->handles || physical->mappings)
        return;
    if (physical->takes_memory)
        double_return_memory(physical->properties.location.id, physical->bytes);
    close(physical->fd);
    list_remove(&physical->link);
    free(physical);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const struct cuda_allocation *properties, unsigned long long flags)
{
    struct physical physical = { .bytes = bytes };

    MAY_FAIL();
    if (!handle || !properties || !is_whole(bytes) ||
        (unsigned)properties->location.id >= DOUBLE_GPUS)
        return CUDA_ERROR_INVALID_VALUE;
    physical.properties = *properties;
    physical.takes_memory = properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    if (physical.takes_memory && !double_take_memory(properties->location.id, bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    physical.fd = memfd_create("device memory", MFD_CLOEXEC);
    double_require(physical.fd >= 0 && ftruncate(physical.fd, (off_t)bytes) == 0,
                   "there is no memfd for device memory");
    *handle = add_physical(physical);
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    struct physical *physical;

    MAY_FAIL();
    physical = find_physical(handle);
    if (!physical)
        return unlock(false);
    physical->handles--;
    free_if_unused(physical);
    return unlock(true);
}

CUresult cuMemGetAllocationPropertiesFromHandle(struct cuda_allocation *properties,
                                                CUmemGenericAllocationHandle handle)
{
    const struct physical *physical = find_physical(handle);

    if (physical)
        *properties = physical->properties;
    return unlock(physical);
}

CUresult cuMemExportToShareableHandle(void *fd, CUmemGenericAllocationHandle handle, unsigned type,
                                      unsigned long long flags)
{
    const struct physical *physical;

    MAY_FAIL();
    physical = find_physical(handle);
    if (!physical || !(physical->properties.handle_types & type))
        return unlock(false);
    *(int *)fd = fcntl(physical->fd, F_DUPFD_CLOEXEC, 0);
    return unlock(true);
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *fd,
                                        unsigned type)
{
    struct physical physical = { 0 };

    MAY_FAIL();
    physical.fd = fcntl((int)(intptr_t)fd, F_DUPFD_CLOEXEC, 0);
    if (physical.fd < 0)
        return CUDA_ERROR_INVALID_VALUE;
    physical.bytes = (size_t)lseek(physical.fd, 0, SEEK_END);
    *handle = add_physical(physical);
    return CUDA_SUCCESS;
}

/* Addresses */

static void add_range(struct list *ranges, CUdeviceptr start, size_t bytes,
                      struct physical *physical)
{
    struct range *range = malloc(sizeof(*range));

    *range = (struct range){ .start = start, .end = start + bytes, .physical = physical };
    list_append(ranges, &range->link);
}

static struct range *find_overlap(struct list *ranges, CUdeviceptr start, size_t bytes)
{
    list_for_each (range, ranges, struct range, link)
        if (range->start < start + bytes && start < range->end)
            return range;
    return NULL;
}

/* Whether mappings cover the range exactly, with no gap and no part of a mapping. */
static bool is_mapped(CUdeviceptr start, size_t bytes)
{
    CUdeviceptr next = start;

    for (const struct range *mapping; next < start + bytes; next = mapping->end) {
        mapping = find_overlap(&mappings, next, 1);
        if (!mapping || mapping->start != next)
            return false;
    }
    return bytes && next == start + bytes;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    char *first, *start;

    MAY_FAIL();
    if (!is_whole(bytes))
        return CUDA_ERROR_INVALID_VALUE;
    alignment = MAX(alignment, DOUBLE_GRANULE);
    first = mmap((void *)hint, bytes + alignment, PROT_NONE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (first == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = round_up((uintptr_t)first, alignment);
    start = (char *)*address;
    if (start > first)
        munmap(first, (size_t)(start - first));
    munmap(start + bytes, alignment - (size_t)(start - first));
    pthread_mutex_lock(&lock);
    add_range(&reservations, *address, bytes, NULL);
    return unlock(true);
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes)
{
    struct range *reservation;

    MAY_FAIL();
    pthread_mutex_lock(&lock);
    reservation = find_overlap(&reservations, address, bytes);
    if (!reservation || reservation->start != address || reservation->end != address + bytes ||
        find_overlap(&mappings, address, bytes))
        return unlock(false);
    munmap((void *)address, bytes);
    list_remove(&reservation->link);
    free(reservation);
    return unlock(true);
}

static void map_over(CUdeviceptr address, size_t bytes, int flags, int fd)
{
    double_require(mmap((void *)address, bytes, PROT_NONE, MAP_FIXED | flags, fd, 0) != MAP_FAILED,
                   "the host cannot map device memory");
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    const struct range *reservation;
    struct physical *physical;

    MAY_FAIL();
    physical = find_physical(handle);
    reservation = find_overlap(&reservations, address, bytes);
    if (!physical || offset || bytes != physical->bytes || !is_whole(address) || !reservation ||
        address < reservation->start || address + bytes > reservation->end ||
        find_overlap(&mappings, address, bytes))
        return unlock(false);
    map_over(address, bytes, MAP_SHARED, physical->fd);
    physical->mappings++;
    add_range(&mappings, address, bytes, physical);
    return unlock(true);
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const struct cuda_access *access,
                        size_t count)
{
    MAY_FAIL();
    _Static_assert(CU_MEM_ACCESS_FLAGS_PROT_READWRITE == (PROT_READ | PROT_WRITE), "same bits");
    pthread_mutex_lock(&lock);
    return unlock(count && is_mapped(address, bytes) &&
                  mprotect((void *)address, bytes, (int)access->flags) == 0);
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes)
{
    MAY_FAIL();
    pthread_mutex_lock(&lock);
    if (!is_mapped(address, bytes))
        return unlock(false);
    map_over(address, bytes, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    list_for_each_safe (mapping, &mappings, struct range, link) {
        if (mapping->start < address || mapping->end > address + bytes)
            continue;
        mapping->physical->mappings--;
        free_if_unused(mapping->physical);
        list_remove(&mapping->link);
        free(mapping);
    }
    return unlock(true);
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    const struct range *mapping;

    MAY_FAIL();
    pthread_mutex_lock(&lock);
    mapping = find_overlap(&mappings, (CUdeviceptr)address, 1);
    if (mapping) {
        mapping->physical->handles++;
        *handle = (uintptr_t)mapping->physical;
    }
    return unlock(mapping);
}

bool double_find_mapping(CUdeviceptr address, CUdeviceptr *start, size_t *bytes)
{
    const struct range *mapping;

    pthread_mutex_lock(&lock);
    mapping = find_overlap(&mappings, address, 1);
    if (mapping) {
        *start = mapping->start;
        *bytes = mapping->end - mapping->start;
    }
    return unlock(mapping) == CUDA_SUCCESS;
}
