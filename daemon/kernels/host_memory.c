/* The HIP back end's own kernels: see daemon/backend/hip/host_memory.h. */
#include <gpuarb_kernel.h>

#define THREAD_COUNT (gpuarb_volume(gpuarb_grid_size()) * gpuarb_volume(gpuarb_block_size()))

GPUARB_KERNEL(copy_bytes, (char *, to), (const char *, from), (uint64_t, bytes))
{
    for (uint64_t i = gpuarb_global_index(); i < bytes / 8; i += THREAD_COUNT)
        __builtin_memcpy(to + 8 * i, from + 8 * i, 8);
    if (gpuarb_global_index() < bytes % 8)
        to[bytes - 1 - gpuarb_global_index()] = from[bytes - 1 - gpuarb_global_index()];
}

/* All eight bytes of the pattern are the same. */
GPUARB_KERNEL(fill_bytes, (char *, to), (uint64_t, pattern), (uint64_t, bytes))
{
    for (uint64_t i = gpuarb_global_index(); i < bytes / 8; i += THREAD_COUNT)
        __builtin_memcpy(to + 8 * i, &pattern, 8);
    if (gpuarb_global_index() < bytes % 8)
        to[bytes - 1 - gpuarb_global_index()] = (char)pattern;
}
