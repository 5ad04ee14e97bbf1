/* Kernels that exercise the math functions and the atomic additions. */
#include <gpuarb_kernel.h>

#include "tests/kernels/arithmetic.h"

/* Writes FUNCTIONS results for each argument. */
GPUARB_KERNEL(apply_functions, (float *, results), (const float *, arguments), (uint32_t, n))
{
    uint64_t i = gpuarb_global_index();
    float x, *own;

    if (i >= n)
        return;
    x = arguments[i];
    own = results + i * FUNCTIONS;
    own[FUNCTION_EXP] = gpuarb_exp(x);
    own[FUNCTION_LOG] = gpuarb_log(x);
    own[FUNCTION_SQRT] = gpuarb_sqrt(x);
    own[FUNCTION_SIN] = gpuarb_sin(x);
    own[FUNCTION_COS] = gpuarb_cos(x);
    own[FUNCTION_TANH] = gpuarb_tanh(x);
}

GPUARB_KERNEL(add_atomically, (struct sums *, sums))
{
    float old = gpuarb_atomic_add(&sums->narrow, 1.0F);

    gpuarb_atomic_add(&sums->wide, 0.5);
    gpuarb_atomic_add(&sums->whole, 3);
    gpuarb_atomic_add(&sums->old_values, (uint64_t)old);
}
