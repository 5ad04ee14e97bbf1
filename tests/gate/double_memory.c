/* Linear device memory and pinned host memory. Both are the host's own memory. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/list.h"
#include "tests/gate/double_internal.h"

enum {
    PITCH_ALIGNMENT = 512,
};

struct block {
    struct list link;
    void *address;
    size_t bytes;
    CUcontext context;
    CUdevice device;
    bool managed; /* such memory is on the host until it is used, and NVML never counts it */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list device_blocks = { &device_blocks, &device_blocks };
static struct list host_blocks = { &host_blocks, &host_blocks };
static struct list registered_blocks = { &registered_blocks, &registered_blocks };

void *double_map_bytes(size_t bytes, int protection)
{
    void *address =
        mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    return address == MAP_FAILED ? NULL : address;
}

static void add_block(struct list *blocks, struct block block)
{
    struct block *added = malloc(sizeof(*added));

    *added = block;
    pthread_mutex_lock(&lock);
    list_append(blocks, &added->link);
    pthread_mutex_unlock(&lock);
}

/* Removes the first block with that address or that context. */
static bool take_block(struct list *blocks, const void *address, CUcontext context,
                       struct block *taken)
{
    bool found = false;

    pthread_mutex_lock(&lock);
    list_for_each (block, blocks, struct block, link) {
        found = block->address == address || (context && block->context == context);
        if (found) {
            list_remove(&block->link);
            *taken = *block;
            free(block);
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}

/* Device memory */

static CUresult allocate(CUdeviceptr *address, size_t bytes, bool managed)
{
    struct block block = { .managed = managed,
                           .bytes = round_up(bytes, bytes > MIB ? DOUBLE_GRANULE : 512) };

    if (cuCtxGetDevice(&block.device) != CUDA_SUCCESS)
        return DOUBLE_INVALID_CONTEXT;
    if (!address || !bytes)
        return CUDA_ERROR_INVALID_VALUE;
    if (block.bytes < bytes || (!managed && !double_take_memory(block.device, block.bytes)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    cuCtxGetCurrent(&block.context);
    block.address = double_map_bytes(block.bytes, PROT_READ | PROT_WRITE);
    double_require(block.address, "the host has no address space left");
    add_block(&device_blocks, block);
    *address = (CUdeviceptr)block.address;
    return CUDA_SUCCESS;
}

static bool free_device_block(CUdeviceptr address, CUcontext context)
{
    struct block block;

    if (!take_block(&device_blocks, (void *)address, context, &block))
        return false;
    munmap(block.address, block.bytes);
    if (!block.managed)
        double_return_memory(block.device, block.bytes);
    return true;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
    MAY_FAIL();
    return allocate(address, bytes, false);
}

CUresult double_allocate_unseen(CUdeviceptr *address, size_t bytes)
{
    return allocate(address, bytes, false);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags)
{
    MAY_FAIL();
    return allocate(address, bytes, true);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                            unsigned element_bytes)
{
    MAY_FAIL();
    *pitch = round_up(width, PITCH_ALIGNMENT);
    return allocate(address, *pitch * height, false);
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    MAY_FAIL();
    return !address || free_device_block(address, NULL) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static uint64_t context_bytes(void)
{
    return (uint64_t)double_setting("DOUBLE_CONTEXT_MIB", 0) * MIB;
}

bool double_take_context_memory(CUdevice device)
{
    return !context_bytes() || double_take_memory(device, context_bytes());
}

void double_return_context_memory(CUcontext context, CUdevice device)
{
    while (free_device_block(0, context))
        continue;
    if (context_bytes())
        double_return_memory(device, context_bytes());
}

/* Host memory */

CUresult cuMemHostAlloc(void **host, size_t bytes, unsigned flags)
{
    MAY_FAIL();
    *host = double_map_bytes(bytes, PROT_READ | PROT_WRITE);
    if (!*host)
        return CUDA_ERROR_OUT_OF_MEMORY;
    add_block(&host_blocks, (struct block){ .address = *host, .bytes = bytes });
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *host)
{
    struct block block;

    if (!take_block(&host_blocks, host, NULL, &block))
        return CUDA_ERROR_INVALID_VALUE;
    munmap(block.address, block.bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *host, size_t bytes, unsigned flags)
{
    MAY_FAIL();
    add_block(&registered_blocks, (struct block){ .address = host, .bytes = bytes });
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *host)
{
    struct block block;

    double_note_unsafe_call();
    return take_block(&registered_blocks, host, NULL, &block) ? CUDA_SUCCESS
                                                              : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *host, unsigned flags)
{
    *address = (CUdeviceptr)host;
    return CUDA_SUCCESS;
}
