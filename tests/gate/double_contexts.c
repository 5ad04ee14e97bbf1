/* The double's devices and contexts. */
#include <stdlib.h>
#include <string.h>

#include "tests/gate/double_state.h"

struct CUctx_st contexts[CONTEXTS];
static _Thread_local CUcontext stack[4];
static _Thread_local unsigned depth;

CUcontext current_context(void)
{
    return stack[depth];
}

unsigned double_gpu_of(CUdevice device)
{
    const char *order = getenv("CUDA_VISIBLE_DEVICES");

    if (order && strncmp(order, "MIG-", 4) == 0)
        return (unsigned)(strtoul(order + 4, NULL, 16) >> 24) - FIRST_UUID_BYTE;
    return (unsigned)(double_has_lost_a_gpu() || (order && order[0] == '1') ? !device : device);
}

CUresult cuDeviceGetUuid_v2(struct cuda_uuid *uuid, CUdevice device)
{
    memset(uuid->bytes, FIRST_UUID_BYTE + (int)double_gpu_of(device), sizeof(uuid->bytes));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, unsigned attribute, CUdevice device)
{
    (void)device;
    if (attribute == CU_DEVICE_ATTRIBUTE_MPS_ENABLED) {
        *value = getenv("DOUBLE_MPS") != NULL;
        return double_setting("DOUBLE_VERSION", DOUBLE_FUTURE) < 12030 ? CUDA_ERROR_INVALID_VALUE
                                                                       : CUDA_SUCCESS;
    }
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_MODE
                 ? double_setting("DOUBLE_COMPUTE_MODE", 0)
                 : 40;
    return CUDA_SUCCESS;
}

static CUdevice device_of(CUcontext context)
{
    return (CUdevice)((context - contexts) % DOUBLE_GPUS);
}

static CUresult retain(CUcontext context)
{
    pthread_mutex_lock(&lock);
    if (context->retains == 0 && !double_take_context_memory(device_of(context)))
        return unlock(CUDA_ERROR_OUT_OF_MEMORY);
    if (context->retains++ == 0)
        channels_create(&context->channels, device_of(context));
    return unlock(CUDA_SUCCESS);
}

static void end_life(CUcontext context)
{
    context->resets++;
    captures -= context->captures;
    context->captures = 0;
    channels_destroy(&context->channels);
}

static CUresult release(CUcontext context)
{
    pthread_mutex_lock(&lock);
    double_require(context->retains > 0, "a context is released that does not exist");
    if (--context->retains == 0) {
        end_life(context);
        double_return_context_memory(context, device_of(context));
    }
    return unlock(CUDA_SUCCESS);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    CUresult planned = double_planned_failure(__func__);

    *context = &contexts[device];
    return planned ? planned : retain(*context);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice object)
{
    return release(&contexts[object]);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    pthread_mutex_lock(&lock);
    *flags = 0;
    *active = contexts[device].retains > 0;
    return unlock(CUDA_SUCCESS);
}

/* The context is made again at once, as the runtime would make it at its next call. */
CUresult cuDevicePrimaryCtxReset_v2(CUdevice object)
{
    CUcontext context = &contexts[object];

    pthread_mutex_lock(&lock);
    end_life(context);
    if (context->retains) {
        double_return_context_memory(context, object);
        double_take_context_memory(object);
        channels_create(&context->channels, object);
    }
    return unlock(CUDA_SUCCESS);
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
    *context = &contexts[DOUBLE_GPUS + device];
    return retain(*context) ? CUDA_ERROR_OUT_OF_MEMORY : cuCtxPushCurrent_v2(*context);
}

CUresult cuCtxDestroy_v2(CUcontext object)
{
    return release(object);
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    stack[depth] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    *context = stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    double_require(++depth < ARRAY_SIZE(stack), "contexts are pushed and never popped");
    return cuCtxSetCurrent(context);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    double_require(depth > 0, "a context is popped that was never pushed");
    *context = stack[depth--];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    if (!stack[depth])
        return DOUBLE_INVALID_CONTEXT;
    *device = device_of(stack[depth]);
    return CUDA_SUCCESS;
}
