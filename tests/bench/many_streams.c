/* A program for the CUDA driver's double. It launches short kernels on N streams in turn. */
#include <stdlib.h>

#include "tests/gate/double.h"

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device);
CUresult cuCtxSetCurrent(CUcontext context);
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority);
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra);

enum {
    STREAMS_MAX = 1000,
    LAUNCHES_PER_STREAM = 1000,
};

int main(int argc, char **argv)
{
    static CUstream streams[STREAMS_MAX];
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    CUcontext context;
    CUresult result;

    if (count < 1 || count > STREAMS_MAX)
        return EXIT_FAILURE;
    result = cuDevicePrimaryCtxRetain(&context, 0);
    result |= cuCtxSetCurrent(context);
    for (long i = 0; i < count; i++)
        result |= cuStreamCreateWithPriority(&streams[i], 0, 0);
    for (long i = 0; i < count * LAUNCHES_PER_STREAM; i++)
        result |=
            cuLaunchKernel((CUfunction)1, 1, 1, 1, 1, 1, 1, 0, streams[i % count], NULL, NULL);
    return result == CUDA_SUCCESS ? EXIT_SUCCESS : EXIT_FAILURE;
}
