/* Memory pools, pinning and exportable memory. All memory is the host's. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/map.h"
#include "tests/hip/standin/newer_hsa.h"

#define FULL HSA_STATUS_ERROR_OUT_OF_RESOURCES

enum pool {
    HOST_FINE = 1,
    HOST_ARGUMENTS,
    HOST_COARSE,
    DEVICE_COARSE,
    DEVICE_FINE,
    DEVICE_SHARED,
};

enum {
    PAGE = 4096,
    POOLS_EACH = 3,
};

struct mapping {
    void *address;
    size_t bytes;
    bool on_device;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map allocations, pins;

static void remember(struct map *map, const void *key, struct mapping mapping)
{
    struct mapping *kept = must(malloc(sizeof(*kept)));

    *kept = mapping;
    pthread_mutex_lock(&lock);
    if (map_put(map, (uintptr_t)key, kept) < 0)
        give_up("out of memory");
    pthread_mutex_unlock(&lock);
}

static hsa_status_t unmap(struct map *map, const void *key)
{
    struct mapping *mapping;

    pthread_mutex_lock(&lock);
    mapping = map_remove(map, (uintptr_t)key);
    pthread_mutex_unlock(&lock);
    if (mapping) {
        if (mapping->on_device)
            note("free %zu", mapping->bytes);
        munmap(mapping->address, mapping->bytes);
    }
    free(mapping);
    return OK;
}

hsa_status_t hsa_amd_agent_iterate_memory_pools(
    hsa_agent_t agent, hsa_status_t (*callback)(hsa_amd_memory_pool_t, void *), void *data)
{
    uint64_t first = agent.handle >= AGENT_GPU ? DEVICE_COARSE : HOST_FINE;
    hsa_status_t status = OK;

    for (uint64_t pool = first; status == OK && pool < first + POOLS_EACH; pool++)
        status = callback((hsa_amd_memory_pool_t){ pool }, data);
    return status;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t memory_pool,
                                          hsa_amd_memory_pool_info_t attribute, void *value)
{
    static const uint32_t flags[DEVICE_SHARED + 1] = {
        [HOST_FINE] = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED,
        [HOST_ARGUMENTS] = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED |
                           HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT,
        [HOST_COARSE] = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED,
        [DEVICE_COARSE] = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED,
        [DEVICE_FINE] = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED,
    };
    bool shared = memory_pool.handle == DEVICE_SHARED;

    switch (attribute) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
        return ANSWER(uint32_t, shared ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS:
        return ANSWER(uint32_t, flags[memory_pool.handle]);
    case HSA_AMD_MEMORY_POOL_INFO_SIZE:
        return ANSWER(size_t, shared ? SHARED_MEMORY_BYTES : DEVICE_MEMORY_BYTES);
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE:
        return ANSWER(size_t, PAGE);
    default:
        return UNKNOWN;
    }
}

static hsa_amd_memory_pool_access_t access_to(hsa_amd_memory_pool_t pool, hsa_agent_t agent)
{
    if ((agent.handle >= AGENT_GPU) == (pool.handle >= DEVICE_COARSE))
        return HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT;
    return agent.handle >= AGENT_GPU ? HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT
                                     : HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent,
                                                hsa_amd_memory_pool_t memory_pool,
                                                hsa_amd_agent_memory_pool_info_t attribute,
                                                void *value)
{
    switch (attribute) {
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS:
        return ANSWER(uint32_t, access_to(memory_pool, agent));
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS:
        return ANSWER(uint32_t, 1);
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO:
        return ANSWER(hsa_amd_memory_pool_link_info_t, .link_type = HSA_AMD_LINK_INFO_TYPE_PCIE,
                      .atomic_support_32bit = true, .atomic_support_64bit = true);
    default:
        return UNKNOWN;
    }
}

/*
 * New device memory is not zero. Only its ends are dirtied, so that gibibytes of it need no pages.
 */
static void make_dirty(char *memory, size_t bytes)
{
    memory[0] = memory[bytes - 1] = 0x5a;
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t memory_pool, size_t size,
                                          uint32_t flags, void **ptr)
{
    bool on_device = memory_pool.handle >= DEVICE_COARSE;
    void *memory = size > DEVICE_MEMORY_BYTES
                       ? MAP_FAILED
                       : mmap(NULL, size, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (memory == MAP_FAILED)
        return FULL;
    if (on_device) {
        make_dirty(memory, size);
        note("allocate %zu", size);
    }
    remember(&allocations, memory, (struct mapping){ memory, size, on_device });
    *ptr = memory;
    return OK;
}

hsa_status_t hsa_amd_memory_pool_free(void *ptr)
{
    return unmap(&allocations, ptr);
}

/* As on a GPU, kernels see pinned memory at a second address, if the memory can be mapped twice. */
hsa_status_t hsa_amd_memory_lock_to_pool(void *host_ptr, size_t size, hsa_agent_t *agents,
                                         int num_agent, hsa_amd_memory_pool_t pool, uint32_t flags,
                                         void **agent_ptr)
{
    void *alias = mremap(host_ptr, 0, size, MREMAP_MAYMOVE);

    if (alias != MAP_FAILED)
        remember(&pins, host_ptr, (struct mapping){ alias, size, false });
    *agent_ptr = alias == MAP_FAILED ? host_ptr : alias;
    return OK;
}

hsa_status_t hsa_amd_memory_unlock(void *host_ptr)
{
    return unmap(&pins, host_ptr);
}

hsa_status_t hsa_amd_agents_allow_access(uint32_t num_agents, const hsa_agent_t *agents,
                                         const uint32_t *flags, const void *ptr)
{
    return OK;
}

hsa_status_t hsa_amd_coherency_set_type(hsa_agent_t agent, hsa_amd_coherency_type_t type)
{
    return OK;
}

hsa_status_t hsa_amd_pointer_info(const void *ptr, hsa_amd_pointer_info_t *info,
                                  void *(*alloc)(size_t), uint32_t *num_agents_accessible,
                                  hsa_agent_t **accessible)
{
    info->type = HSA_EXT_POINTER_TYPE_UNKNOWN;
    return OK;
}

/* The handle of exportable memory is the descriptor of a memfd. */

static bool has_virtual_memory(void)
{
    return !getenv("STANDIN_VIRTUAL");
}

NEWER(hsa_amd_vmem_handle_create, hsa_amd_memory_pool_t pool, size_t bytes, int type,
      uint64_t flags, uint64_t *handle)
{
    int fd = bytes > DEVICE_MEMORY_BYTES ? -1 : memfd_create("stand-in", MFD_CLOEXEC);

    if (fd < 0)
        return FULL;
    if (pwrite(fd, "dirt", 4, 0) < 0 || pwrite(fd, "dirt", 4, (off_t)bytes - 4) < 0)
        give_up("cannot write to a memfd");
    note("allocate %zu", bytes);
    *handle = (uint64_t)fd;
    return OK;
}

NEWER(hsa_amd_vmem_handle_release, uint64_t handle)
{
    note("free %zu", (size_t)lseek((int)handle, 0, SEEK_END));
    return close((int)handle) == 0 ? OK : UNKNOWN;
}

NEWER(hsa_amd_vmem_export_shareable_handle, int *fd, uint64_t handle, uint64_t flags)
{
    *fd = fcntl((int)handle, F_DUPFD_CLOEXEC, 0);
    return *fd < 0 ? FULL : OK;
}

NEWER(hsa_amd_vmem_import_shareable_handle, int fd, uint64_t *handle)
{
    int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);

    *handle = (uint64_t)own;
    return own < 0 ? UNKNOWN : OK;
}

NEWER(hsa_amd_vmem_address_reserve, void **address, size_t bytes, void *wanted, uint64_t flags)
{
    *address = mmap(wanted, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return *address == MAP_FAILED ? FULL : OK;
}

NEWER(hsa_amd_vmem_address_reserve_align, void **address, size_t bytes, void *wanted,
      uint64_t alignment, uint64_t flags)
{
    return newer_hsa_amd_vmem_address_reserve(address, bytes, wanted, flags);
}

NEWER(hsa_amd_vmem_address_free, void *address, size_t bytes)
{
    return munmap(address, bytes) == 0 ? OK : UNKNOWN;
}

NEWER(hsa_amd_vmem_map, void *address, size_t bytes, size_t offset, uint64_t handle, uint64_t flags)
{
    void *mapped;

    if (!has_virtual_memory())
        return UNKNOWN;
    mapped = mmap(address, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, (int)handle, (off_t)offset);
    return mapped == MAP_FAILED ? UNKNOWN : OK;
}

NEWER(hsa_amd_vmem_set_access, void *address, size_t bytes, const void *access, size_t count)
{
    if (!has_virtual_memory())
        return UNKNOWN;
    return mprotect(address, bytes, PROT_READ | PROT_WRITE) == 0 ? OK : UNKNOWN;
}

NEWER(hsa_amd_vmem_unmap, void *address, size_t bytes)
{
    void *mapped = mmap(address, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);

    return mapped == MAP_FAILED ? UNKNOWN : OK;
}
