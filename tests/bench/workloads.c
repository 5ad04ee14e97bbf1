/* The benchmark's kernels. Native and hosted runs load the same image of this file. */
#include <gpuarb_kernel.h>

GPUARB_KERNEL(empty)
{
}

/* Two dependent multiply-adds a round. The store, which does not happen, keeps them. */
GPUARB_KERNEL(work, (float *, sink), (int32_t, rounds))
{
    float a = (float)gpuarb_thread_index().x, b = (float)gpuarb_block_index().x;

#pragma GCC unroll 16 /* as nvcc would; the loop's own instructions count in the time */
    for (int32_t round = 0; round < rounds; round++) {
        a = a * 1.0001f + b;
        b = b * 0.9999f + a;
    }
    if (a == 1234.5f)
        *sink = b;
}
