/* Whatever else gpuarbd requires of a driver exists in the double, and fails. */
#include "base/cuda_abi.h"

#define REFUSE(name, suffix, parameters)                                                           \
    __attribute__((weak)) CUresult name##suffix(void)                                              \
    {                                                                                              \
        return CUDA_ERROR_NOT_SUPPORTED;                                                           \
    }

CUDA_REQUIRED_FUNCTIONS(REFUSE)
CUDA_HOSTING_FUNCTIONS(REFUSE)
