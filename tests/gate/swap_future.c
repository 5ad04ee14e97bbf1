/* A library that was linked to an entry point which is newer than the gate. */
#include "tests/gate/double.h"

int use_library(void);

int use_library(void)
{
    char from = 1, to = 0;

    return (int)cuFutureCopy(&to, (CUdeviceptr)&from, 1);
}
