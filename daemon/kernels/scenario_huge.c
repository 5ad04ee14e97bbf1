/* This kernel has its own module, so that only its scenarios wait for a driver to compile it. */
#include "daemon/kernels/stamp.h"

#ifdef __NVPTX__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED
#endif

/*
 * This expands to more code than a GPU's instruction cache holds. A compiler takes up to a minute
 * over that much code, so for AMD the assembler unrolls the loop, and the CPU keeps the loop.
 */
static inline __attribute__((always_inline)) float add_repeatedly(float sum, float step)
{
#ifdef __AMDGCN__
    __asm__(".rept %2\n v_add_f32 %0, %0, %1\n .endr"
            : "+&v"(sum)
            : "v"(step), "n"(HUGE_KERNEL_ADDITIONS));
#else
    UNROLLED for (int hundreds = 0; hundreds < HUGE_KERNEL_ADDITIONS / 100; hundreds++)
        UNROLLED for (int i = 0; i < 100; i++) sum += step;
#endif
    return sum;
}

GPUARB_KERNEL(scenario_huge_add, STAMPED, (float *, sums), (float, step), (uint32_t, repetitions))
{
    float sum;

    STAMP_BLOCK(1);
    sum = sums[THREAD];
    for (uint32_t i = 0; i < repetitions; i++)
        sum = add_repeatedly(sum, step);
    sums[THREAD] = sum;
}
