/*
 * With $DOUBLE_SM_GROUP set, a GPU of the double divides into groups of that many SMs. gpuarbd then
 * accepts CU masks, though no job can run under one.
 */
#include "tests/gate/double_internal.h"

CUresult cuDeviceGetDevResource(CUdevice device, struct cuda_resource *whole, unsigned type)
{
    *whole = (struct cuda_resource){ .type = type, .sm_count = 40 };
    return CUDA_SUCCESS;
}

CUresult cuDevSmResourceSplitByCount(struct cuda_resource *groups, unsigned *count,
                                     const struct cuda_resource *whole, struct cuda_resource *rest,
                                     unsigned flags, unsigned least)
{
    unsigned sms = (unsigned)double_setting("DOUBLE_SM_GROUP", 0);

    if (sms == 0)
        return CUDA_ERROR_NOT_SUPPORTED;
    *count = whole->sm_count / sms;
    for (unsigned i = 0; i < *count; i++)
        groups[i] = (struct cuda_resource){ .type = whole->type, .sm_count = sms };
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxStreamCreate(CUstream *stream, CUgreenCtx context, unsigned flags, int priority)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}
