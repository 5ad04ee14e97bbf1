/* Which release of HIP tests/hip/on-standin has chosen. */
#pragma once

#include <stdlib.h>
#include <string.h>

static inline int hip_release(void)
{
    const char *standin = getenv("GPUARB_HIP_LIBRARY");

    return standin ? standin[strlen(standin) - strlen("5.so")] - '0' : 5;
}
