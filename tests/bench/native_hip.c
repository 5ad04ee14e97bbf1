#include "base/hip_abi.h"
#include "tests/bench/native.h"

static hip_stream stream;
static hip_function function;
static hip_event marks[NATIVE_MARKS];
static void *sink;
static struct launch shape;

/* An ordinary program's stream has priority 0, between the least and the greatest. */
static int open_stream(bool urgent, struct reason *why)
{
    int least, greatest, r = hip_load(why);

    if (r == 0)
        r = hip_call(why, hipDeviceGetStreamPriorityRange, &least, &greatest);
    if (r == 0)
        r = hip_call(why, hipStreamCreateWithPriority, &stream, HIP_STREAM_NON_BLOCKING,
                     urgent ? greatest : 0);
    return r;
}

static int open_native(const void *image, const struct launch *launch, bool urgent,
                       struct reason *why)
{
    hip_module module;
    int r = open_stream(urgent, why);

    shape = *launch;
    if (r == 0)
        r = hip_call(why, hipModuleLoadData, &module, image);
    if (r == 0)
        r = hip_call(why, hipModuleGetFunction, &function, module, launch->kernel);
    if (r == 0)
        r = hip_call(why, hipMalloc, &sink, sizeof(float));
    for (unsigned i = 0; r == 0 && i < NATIVE_MARKS; i++)
        r = hip_call(why, hipEventCreateWithFlags, &marks[i], HIP_EVENT_DISABLE_TIMING);
    return r;
}

static int launch_kernel(struct reason *why)
{
    void *arguments[] = { &sink, &shape.rounds };

    return hip_call(why, hipModuleLaunchKernel, function, shape.blocks, 1, 1, shape.threads, 1, 1,
                    0, stream, shape.rounds ? arguments : NULL, NULL);
}

static int synchronize(struct reason *why)
{
    return hip_call(why, hipStreamSynchronize, stream);
}

static int record_mark(unsigned mark, struct reason *why)
{
    return hip_call(why, hipEventRecord, marks[mark], stream);
}

static int await_mark(unsigned mark, struct reason *why)
{
    hip_error answer;

    do
        answer = hip.hipEventQuery(marks[mark]);
    while (answer == HIP_NOT_READY);
    return hip_result(answer, "hipEventQuery", why);
}

const struct native hip_native = {
    .backend = "hip",
    .open = open_native,
    .launch = launch_kernel,
    .synchronize = synchronize,
    .mark = record_mark,
    .await_mark = await_mark,
};
