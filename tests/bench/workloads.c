/* The benchmark's kernels. Native and hosted runs load the same image of this file. */
#include <gpuarb_kernel.h>

GPUARB_KERNEL(empty)
{
}

GPUARB_KERNEL(raise_flag, (uint32_t *, flag))
{
    *flag = 1;
}

GPUARB_KERNEL(trap)
{
    __builtin_trap();
}

/*
 * Each round is two dependent multiply-adds. The store never runs; it stops the compiler from
 * removing the loop.
 */
static inline void compute(float *sink, int32_t rounds, float a, float b)
{
#pragma GCC unroll 16 /* as nvcc would; the loop's own instructions count in the time */
    for (int32_t round = 0; round < rounds; round++) {
        a = a * 1.0001f + b;
        b = b * 0.9999f + a;
    }
    if (a == 1234.5f)
        *sink = b;
}

GPUARB_KERNEL(work, (float *, sink), (int32_t, rounds))
{
    compute(sink, rounds, (float)gpuarb_thread_index().x, (float)gpuarb_block_index().x);
}

GPUARB_KERNEL(sliceable_work, (float *, sink), (int32_t, rounds), (uint32_t, first_block))
{
    compute(sink, rounds, (float)gpuarb_thread_index().x,
            (float)(first_block + gpuarb_block_index().x));
}
