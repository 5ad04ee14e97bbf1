/* A libcuda.so.1 that does not suit the kernel's driver. */
#include "client/common/gpu_runtime.h"

unsigned cuCtxGetCurrent(void **context), cuStreamSynchronize(void *stream);

unsigned cuCtxGetCurrent(void **context)
{
    (void)context;
    return RESULT_NOT_INITIALIZED;
}

unsigned cuStreamSynchronize(void *stream)
{
    (void)stream;
    return RESULT_NOT_INITIALIZED;
}
