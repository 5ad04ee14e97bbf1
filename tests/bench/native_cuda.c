#include "base/cuda_abi.h"
#include "tests/bench/native.h"

static CUstream stream;
static CUfunction function;
static CUevent marks[NATIVE_MARKS];
static CUdeviceptr sink;
static struct launch shape;

static int open_stream(bool urgent, struct reason *why)
{
    CUdevice device;
    CUcontext context;
    int lowest, highest;
    int r = cuda_load(why);

    if (r == 0)
        r = cuda_call(why, cuDeviceGet, &device, 0);
    if (r == 0)
        r = cuda_call(why, cuDevicePrimaryCtxRetain, &context, device);
    if (r == 0)
        r = cuda_call(why, cuCtxSetCurrent, context);
    if (r == 0)
        r = cuda_call(why, cuCtxGetStreamPriorityRange, &lowest, &highest);
    if (r == 0)
        r = cuda_call(why, cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING,
                      urgent ? highest : lowest);
    return r;
}

static int open_native(const void *image, const struct launch *launch, bool urgent,
                       struct reason *why)
{
    CUmodule module;
    int r = open_stream(urgent, why);

    shape = *launch;
    if (r == 0)
        r = cuda_call(why, cuModuleLoadDataEx, &module, image, 0, NULL, NULL);
    if (r == 0)
        r = cuda_call(why, cuModuleGetFunction, &function, module, launch->kernel);
    if (r == 0)
        r = cuda_call(why, cuMemAlloc, &sink, sizeof(float));
    for (unsigned i = 0; r == 0 && i < NATIVE_MARKS; i++)
        r = cuda_call(why, cuEventCreate, &marks[i], CU_EVENT_DISABLE_TIMING);
    return r;
}

static int launch_kernel(struct reason *why)
{
    void *arguments[] = { &sink, &shape.rounds };

    return cuda_call(why, cuLaunchKernel, function, shape.blocks, 1, 1, shape.threads, 1, 1, 0,
                     stream, shape.rounds ? arguments : NULL, NULL);
}

static int synchronize(struct reason *why)
{
    return cuda_call(why, cuStreamSynchronize, stream);
}

static int record_mark(unsigned mark, struct reason *why)
{
    return cuda_call(why, cuEventRecord, marks[mark], stream);
}

static int await_mark(unsigned mark, struct reason *why)
{
    CUresult result;

    do
        result = cuda.cuEventQuery(marks[mark]);
    while (result == CUDA_ERROR_NOT_READY);
    return cuda_result(result, "cuEventQuery", why);
}

const struct native cuda_native = {
    .backend = "cuda",
    .open = open_native,
    .launch = launch_kernel,
    .synchronize = synchronize,
    .mark = record_mark,
    .await_mark = await_mark,
};
