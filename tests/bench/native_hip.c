#include <string.h>
#include <sys/mman.h>

#include "base/hip_abi.h"
#include "tests/bench/native.h"

static hip_stream stream;
static hip_function function;
static hip_event events[NATIVE_EVENTS];
static void *sink; /* the kernel's output, or the target of uploads */
static void *pinned;
static struct launch shape;

/* HIP cannot give a stream both a CU mask and a priority. */
static int open_masked_stream(const struct cu_set *cus, struct reason *why)
{
    uint32_t mask[CU_MAX / 32];
    uint32_t words = 2 * (uint32_t)cu_set_word_count(cus);

    memcpy(mask, cus->words, sizeof(mask));
    return hip_call(why, hipExtStreamCreateWithCUMask, &stream, words, mask);
}

/* An ordinary program's stream has priority 0, between the least and the greatest. */
static int open_stream(const struct native_stream *spec, struct reason *why)
{
    int least, greatest, r = hip_load(why);

    if (r == 0 && cu_set_count(&spec->cus) > 0)
        return open_masked_stream(&spec->cus, why);
    if (r == 0)
        r = hip_call(why, hipDeviceGetStreamPriorityRange, &least, &greatest);
    if (r == 0)
        r = hip_call(why, hipStreamCreateWithPriority, &stream, HIP_STREAM_NON_BLOCKING,
                     spec->urgent ? greatest : 0);
    return r;
}

static int load_kernel(const void *image, struct reason *why)
{
    hip_module module;
    int r = hip_call(why, hipModuleLoadData, &module, image);

    return r < 0 ? r : hip_call(why, hipModuleGetFunction, &function, module, shape.kernel);
}

static int pin(size_t bytes, struct reason *why)
{
    pinned = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                  -1, 0);
    if (pinned == MAP_FAILED)
        return fail_errno(why, "mmap");
    return hip_call(why, hipHostRegister, pinned, bytes, HIP_REGISTER_MAPPED);
}

static int open_native(const void *image, const struct launch *launch,
                       const struct native_stream *spec, struct reason *why)
{
    int r = open_stream(spec, why);

    shape = *launch;
    if (r == 0)
        r = shape.kernel ? load_kernel(image, why) : pin(shape.upload_bytes, why);
    if (r == 0)
        r = hip_call(why, hipMalloc, &sink, MAX(shape.upload_bytes, sizeof(float)));
    for (unsigned i = 0; r == 0 && i < NATIVE_EVENTS; i++)
        r = hip_call(why, hipEventCreateWithFlags, &events[i], HIP_EVENT_DISABLE_TIMING);
    return r;
}

static int enqueue(struct reason *why)
{
    uint32_t first_block = 0;
    void *arguments[] = { &sink, &shape.rounds, &first_block };

    if (!shape.kernel)
        return hip_call(why, hipMemcpyAsync, sink, pinned, shape.upload_bytes, HIP_COPY_DEFAULT,
                        stream);
    return hip_call(why, hipModuleLaunchKernel, function, shape.blocks, 1, 1, shape.threads, 1, 1,
                    0, stream, shape.rounds ? arguments : NULL, NULL);
}

static int synchronize(struct reason *why)
{
    return hip_call(why, hipStreamSynchronize, stream);
}

static int record_event(unsigned event, struct reason *why)
{
    return hip_call(why, hipEventRecord, events[event], stream);
}

static int await_event(unsigned event, struct reason *why)
{
    hip_error answer;

    do
        answer = hip.hipEventQuery(events[event]);
    while (answer == HIP_NOT_READY);
    return hip_result(answer, "hipEventQuery", why);
}

const struct native hip_native = {
    .backend = "hip",
    .open = open_native,
    .launch = enqueue,
    .synchronize = synchronize,
    .record_event = record_event,
    .await_event = await_event,
};
