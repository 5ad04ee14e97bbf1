/*
 * Just enough more of the double for gpuarbd's worker to open a GPU and to run plain jobs. Every
 * module has the kernels noop and spin.
 */
#include <stdlib.h>
#include <string.h>

#include "daemon/backend/cuda/internal.h"
#include "tests/gate/double_internal.h"

/* Handles that no kernel's time can be mistaken for. */
#define FIRST_KERNEL (UNTIL_UNBLOCKED << 1)

enum {
    NOOP,
    SPIN,
    STAMP_END, /* a helper, which no module lists */
};

static CUfunction handle_of(unsigned kernel)
{
    return (CUfunction)(FIRST_KERNEL + kernel);
}

static void write_stamp(void **parameters)
{
    struct stamp_state *state = *(struct stamp_state **)parameters[0];
    struct stamp *ring = *(struct stamp **)parameters[1];
    uint64_t now = (uint64_t)clock_now() | 1, times[] = { now, now };

    memcpy(&ring[state->runs++ % STREAM_DEPTH], times, sizeof(times));
}

const void *double_run_kernel(CUfunction function, void **parameters, void **extra)
{
    uint64_t spin_ns = 0;

    if ((uintptr_t)function < FIRST_KERNEL)
        return function;
    if (function == handle_of(SPIN))
        memcpy(&spin_ns, extra[1], sizeof(spin_ns));
    else if (function == handle_of(STAMP_END))
        write_stamp(parameters);
    return (const void *)(uintptr_t)(1 + spin_ns / USEC);
}

/* Modules */

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, unsigned *options,
                            void **values)
{
    *module = (CUmodule)1;
    return CUDA_SUCCESS;
}

/* The worker asks by name only for its own helpers, and only one of those has to do anything. */
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    *function = handle_of(strcmp(name, "stamp_end") == 0 ? STAMP_END : NOOP);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunctionCount(unsigned *count, CUmodule module)
{
    *count = SPIN + 1;
    return CUDA_SUCCESS;
}

CUresult cuModuleEnumerateFunctions(CUfunction *functions, unsigned count, CUmodule module)
{
    for (unsigned i = 0; i < count; i++)
        functions[i] = handle_of(i);
    return CUDA_SUCCESS;
}

CUresult cuFuncLoad(CUfunction function)
{
    return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char **name, CUfunction function)
{
    *name = function == handle_of(SPIN) ? "spin" : "noop";
    return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size)
{
    *offset = 0;
    *size = sizeof(uint64_t);
    return function == handle_of(SPIN) && index == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncGetAttribute(int *value, unsigned attribute, CUfunction function)
{
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, unsigned attribute, int value)
{
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *lowest, int *highest)
{
    *lowest = 0;
    *highest = -1;
    return CUDA_SUCCESS;
}
