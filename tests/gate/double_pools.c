/* Stream-ordered pools, and the memory of graphs. Freed memory can be used again at once. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/list.h"
#include "client/gate/cuda_memory_hooks.h"
#include "tests/gate/double_internal.h"

#define POOL_STEP (32 * MIB)

enum {
    RELEASE_THRESHOLD = 4,
    RESERVED_BYTES = 5,
};

struct CUmemPoolHandle_st {
    CUdevice device;
    uint64_t reserved, used, threshold;
    bool destroyed, on_host;
};

struct pooled {
    struct list link;
    CUmemoryPool pool;
    CUdeviceptr address;
    size_t bytes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUmemPoolHandle_st pools[64] = { [1].device = 1 }; /* the default pools come first */
static size_t pool_count = DOUBLE_GPUS;
static struct list allocations = { &allocations, &allocations };
static struct {
    CUgraphExec executable;
    uint64_t in_new_nodes, needed, reserved;
} graph;

static CUresult unlock(CUresult result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

/* Takes the lock. */
static CUmemoryPool alive(CUmemoryPool pool)
{
    pthread_mutex_lock(&lock);
    double_require(!pool->destroyed, "a destroyed pool is used");
    return pool;
}

static void trim(CUmemoryPool pool, uint64_t keep)
{
    uint64_t kept =
        MIN(pool->reserved, round_up(MAX(pool->used, MIN(keep, pool->reserved)), POOL_STEP));

    if (kept < pool->reserved && !pool->on_host)
        double_return_memory(pool->device, pool->reserved - kept);
    pool->reserved = kept;
}

void double_release_pools(void)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < pool_count; i++)
        trim(&pools[i], pools[i].threshold);
    unlock(0);
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device)
{
    *pool = &pools[device];
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device)
{
    return cuDeviceGetDefaultMemPool(pool, device);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const struct cuda_pool_properties *properties)
{
    pthread_mutex_lock(&lock);
    double_require(pool_count < ARRAY_SIZE(pools), "too many pools");
    *pool = &pools[pool_count++];
    (*pool)->device = properties->location.id;
    (*pool)->on_host = properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE;
    return unlock(CUDA_SUCCESS);
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    if (pool < pools + DOUBLE_GPUS)
        return CUDA_ERROR_INVALID_VALUE;
    alive(pool)->destroyed = true;
    trim(pool, 0);
    return unlock(CUDA_SUCCESS);
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep)
{
    trim(alive(pool), keep);
    return unlock(CUDA_SUCCESS);
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, unsigned attribute, void *value)
{
    alive(pool)->threshold = *(uint64_t *)value;
    return unlock(attribute == RELEASE_THRESHOLD ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED);
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, unsigned attribute, void *value)
{
    *(uint64_t *)value = alive(pool)->reserved;
    return unlock(attribute == RESERVED_BYTES ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED);
}

static CUresult add_node(size_t bytes)
{
    pthread_mutex_lock(&lock);
    graph.in_new_nodes += round_up(bytes, POOL_STEP);
    return unlock(CUDA_SUCCESS);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool pool,
                                 CUstream stream)
{
    struct pooled *allocation;
    unsigned capturing = 0;
    uint64_t needed;

    cuStreamIsCapturing(stream, &capturing);
    if (capturing) {
        *address = DOUBLE_GRANULE;
        return add_node(bytes);
    }
    needed = round_up(alive(pool)->used + bytes, POOL_STEP);
    if (bytes > double_gpu_bytes() || (needed > pool->reserved && !pool->on_host &&
                                       !double_take_memory(pool->device, needed - pool->reserved)))
        return unlock(CUDA_ERROR_OUT_OF_MEMORY);
    pool->reserved = MAX(pool->reserved, needed);
    pool->used += bytes;
    *address = (CUdeviceptr)double_map_bytes(bytes, PROT_READ | PROT_WRITE);
    allocation = malloc(sizeof(*allocation));
    *allocation = (struct pooled){ .pool = pool, .address = *address, .bytes = bytes };
    list_append(&allocations, &allocation->link);
    return unlock(CUDA_SUCCESS);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream)
{
    CUdevice device;

    MAY_FAIL();
    if (cuCtxGetDevice(&device) != CUDA_SUCCESS)
        return DOUBLE_INVALID_CONTEXT;
    return cuMemAllocFromPoolAsync(address, bytes, &pools[device], stream);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    pthread_mutex_lock(&lock);
    list_for_each (allocation, &allocations, struct pooled, link) {
        if (allocation->address != address)
            continue;
        munmap((void *)address, allocation->bytes);
        allocation->pool->used -= allocation->bytes;
        if (allocation->pool->destroyed)
            trim(allocation->pool, 0);
        list_remove(&allocation->link);
        free(allocation);
        return unlock(CUDA_SUCCESS);
    }
    return unlock(CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *address, size_t bytes, CUstream stream)
{
    return cuMemAllocAsync(address, bytes, stream);
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *address, size_t bytes, CUmemoryPool pool,
                                      CUstream stream)
{
    return cuMemAllocFromPoolAsync(address, bytes, pool, stream);
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream)
{
    return cuMemFreeAsync(address, stream);
}

/* Graphs. Their memory is on GPU 0, and only the newest graph has any. */

CUresult cuGraphAddMemAllocNode(CUgraphNode *node, CUgraph to, const CUgraphNode *after,
                                size_t count, struct cuda_allocation_node *parameters)
{
    return add_node(((const struct double_node *)parameters)->bytes);
}

CUresult cuGraphAddNode_v2(CUgraphNode *node, CUgraph to, const CUgraphNode *after,
                           const struct cuda_edge *edges, size_t count,
                           struct cuda_node *parameters)
{
    return add_node(((const struct double_node *)parameters)->bytes);
}

void double_instantiate(CUgraphExec executable)
{
    pthread_mutex_lock(&lock);
    graph.executable = executable;
    graph.needed = graph.in_new_nodes;
    graph.in_new_nodes = 0;
    unlock(0);
}

CUresult cuGraphUpload(CUgraphExec executable, CUstream stream)
{
    pthread_mutex_lock(&lock);
    if (executable != graph.executable || graph.needed <= graph.reserved)
        return unlock(CUDA_SUCCESS);
    if (!double_take_memory(0, graph.needed - graph.reserved))
        return unlock(CUDA_ERROR_OUT_OF_MEMORY);
    graph.reserved = graph.needed;
    return unlock(CUDA_SUCCESS);
}

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, unsigned attribute, void *value)
{
    pthread_mutex_lock(&lock);
    *(uint64_t *)value = device == 0 ? graph.reserved : 0;
    return unlock(CUDA_SUCCESS);
}

CUresult cuDeviceGraphMemTrim(CUdevice device)
{
    pthread_mutex_lock(&lock);
    if (device == 0) {
        double_return_memory(0, graph.reserved);
        graph.reserved = 0;
    }
    return unlock(CUDA_SUCCESS);
}
