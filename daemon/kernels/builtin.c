/* The kernels that every client has without loading a module. */
#include <gpuarb_kernel.h>

GPUARB_KERNEL(noop)
{
}

/*
 * Xorshift never reaches 0, but the compiler cannot prove that, so the trap keeps the loop alive.
 */
static inline __attribute__((always_inline)) void churn(uint32_t seed, uint32_t iterations)
{
    uint32_t state = seed | 1;

    for (uint32_t i = 0; i < iterations; i++) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    if (state == 0)
        __builtin_trap();
}

GPUARB_KERNEL(work, (uint32_t, iterations))
{
    churn((uint32_t)gpuarb_global_index(), iterations);
}

GPUARB_KERNEL(work_slice, (uint32_t, iterations), (uint32_t, first_block))
{
    churn(first_block * gpuarb_block_size().x + (uint32_t)gpuarb_global_index(), iterations);
}

/*
 * Occupies a block's slot for ns. Its first thread polls the clock, and the other threads stay
 * resident by waiting for a second pass.
 */
#define HOLD_BLOCK(ns)                                                                             \
    do {                                                                                           \
        if (gpuarb_pass() > 0)                                                                     \
            break;                                                                                 \
        gpuarb_another_pass();                                                                     \
        if (gpuarb_linear_thread() > 0)                                                            \
            break;                                                                                 \
        for (uint64_t start = gpuarb_clock_ns(); gpuarb_clock_ns() - start < (ns);)                \
            continue;                                                                              \
    } while (0)

GPUARB_KERNEL(spin, (uint64_t, ns))
{
    HOLD_BLOCK(ns);
}

GPUARB_KERNEL(iota, (uint32_t *, out), (uint32_t, first), (uint32_t, n))
{
    uint64_t i = gpuarb_global_index();

    if (i < n)
        out[i] = first + (uint32_t)i;
}

GPUARB_KERNEL(saxpy, (float *, y), (const float *, x), (float, a), (uint32_t, n))
{
    uint64_t i = gpuarb_global_index();

    if (i < n)
        y[i] += a * x[i];
}

GPUARB_KERNEL(record_cus, (uint32_t *, out), (uint64_t, hold_ns))
{
    if (gpuarb_linear_thread() == 0)
        out[gpuarb_linear_block()] = gpuarb_cu();
    HOLD_BLOCK(hold_ns);
}
