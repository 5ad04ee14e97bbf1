#include "base/cuda_abi.h"
#include "tests/bench/native.h"

static CUstream stream;
static CUfunction function;
static CUevent events[NATIVE_EVENTS];
static CUdeviceptr sink; /* the kernel's output, or the target of uploads */
static void *pinned;
static struct launch shape;

/* Splits the device as gpuarbd does. The driver lists the groups in the order of their SMs. */
static int describe_cus(CUdevice device, const struct cu_set *cus, CUdevResourceDesc *description,
                        struct reason *why)
{
    static struct cuda_resource groups[CU_MAX], chosen[CU_MAX];
    struct cuda_resource whole = { 0 }, rest = { 0 };
    unsigned count, taken = 0, sms = 0;
    int r = cuda_call(why, cuDeviceGetDevResource, device, &whole, CU_DEV_RESOURCE_TYPE_SM);

    count = MIN(whole.sm_count, CU_MAX);
    if (r == 0)
        r = cuda_call(why, cuDevSmResourceSplitByCount, groups, &count, &whole, &rest,
                      CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING, 2);
    if (r < 0)
        return r;
    for (unsigned group = 0, first = 0; group < count; first += groups[group++].sm_count) {
        if (cu_set_has(cus, first)) {
            chosen[taken++] = groups[group];
            sms += groups[group].sm_count;
        }
    }
    if (sms != cu_set_count(cus))
        return fail(why, -ENOTSUP, "the driver's groups give %u SMs for %u", sms,
                    cu_set_count(cus));
    return cuda_call(why, cuDevResourceGenerateDesc, description, chosen, taken);
}

static int open_green_stream(CUdevice device, const struct cu_set *cus, int priority,
                             struct reason *why)
{
    CUdevResourceDesc description;
    CUgreenCtx context;
    int r;

    if (!cuda.cuGreenCtxStreamCreate)
        return fail(why, -ENOTSUP, "the driver has no green contexts");
    r = describe_cus(device, cus, &description, why);
    if (r == 0)
        r = cuda_call(why, cuGreenCtxCreate, &context, description, device,
                      CU_GREEN_CTX_DEFAULT_STREAM);
    if (r == 0)
        r = cuda_call(why, cuGreenCtxStreamCreate, &stream, context, CU_STREAM_NON_BLOCKING,
                      priority);
    return r;
}

static int open_stream(const struct native_stream *spec, struct reason *why)
{
    CUdevice device;
    CUcontext context;
    int lowest, highest, priority;
    int r = cuda_load(why);

    if (r == 0)
        r = cuda_call(why, cuDeviceGet, &device, 0);
    if (r == 0)
        r = cuda_call(why, cuDevicePrimaryCtxRetain, &context, device);
    if (r == 0)
        r = cuda_call(why, cuCtxSetCurrent, context);
    if (r == 0)
        r = cuda_call(why, cuCtxGetStreamPriorityRange, &lowest, &highest);
    if (r != 0)
        return r;
    priority = spec->urgent ? highest : lowest;
    if (cu_set_count(&spec->cus) > 0)
        return open_green_stream(device, &spec->cus, priority, why);
    return cuda_call(why, cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, priority);
}

static int load_kernel(const void *image, struct reason *why)
{
    CUmodule module;
    int r = cuda_call(why, cuModuleLoadDataEx, &module, image, 0, NULL, NULL);

    return r < 0 ? r : cuda_call(why, cuModuleGetFunction, &function, module, shape.kernel);
}

static int open_native(const void *image, const struct launch *launch,
                       const struct native_stream *spec, struct reason *why)
{
    int r = open_stream(spec, why);

    shape = *launch;
    if (r == 0)
        r = shape.kernel ? load_kernel(image, why)
                         : cuda_call(why, cuMemHostAlloc, &pinned, shape.upload_bytes, 0);
    if (r == 0)
        r = cuda_call(why, cuMemAlloc, &sink, MAX(shape.upload_bytes, sizeof(float)));
    for (unsigned i = 0; r == 0 && i < NATIVE_EVENTS; i++)
        r = cuda_call(why, cuEventCreate, &events[i], CU_EVENT_DISABLE_TIMING);
    return r;
}

static int enqueue(struct reason *why)
{
    uint32_t first_block = 0;
    void *arguments[] = { &sink, &shape.rounds, &first_block };

    if (!shape.kernel)
        return cuda_call(why, cuMemcpyAsync, sink, (CUdeviceptr)(uintptr_t)pinned,
                         shape.upload_bytes, stream);
    return cuda_call(why, cuLaunchKernel, function, shape.blocks, 1, 1, shape.threads, 1, 1, 0,
                     stream, shape.rounds ? arguments : NULL, NULL);
}

static int synchronize(struct reason *why)
{
    return cuda_call(why, cuStreamSynchronize, stream);
}

static int record_event(unsigned event, struct reason *why)
{
    return cuda_call(why, cuEventRecord, events[event], stream);
}

static int await_event(unsigned event, struct reason *why)
{
    CUresult result;

    do
        result = cuda.cuEventQuery(events[event]);
    while (result == CUDA_ERROR_NOT_READY);
    return cuda_result(result, "cuEventQuery", why);
}

const struct native cuda_native = {
    .backend = "cuda",
    .open = open_native,
    .launch = enqueue,
    .synchronize = synchronize,
    .record_event = record_event,
    .await_event = await_event,
};
