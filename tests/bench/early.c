/*
 * Measures what could be gained by queueing a job early, behind a stream wait, so that starting it
 * takes a single store to memory. This uses CUDA directly, so gpuarb's own overhead would add to
 * each figure.
 */
#include <stdatomic.h>

#include "base/cuda_abi.h"
#include "base/dl.h"
#include "tests/bench/rows.h"

#define PAUSE_NS (100 * USEC) /* lets queued work reach the GPU */

/* Each flag has its own cache line. */
struct signals {
    _Alignas(128) atomic_uint go;
    _Alignas(128) atomic_uint done;
};

typedef CUresult stream_value_call(CUstream, CUdeviceptr, uint32_t value, unsigned flags);

static struct stream_values {
    stream_value_call *wait, *write;
} values;

static CUstream stream;
static CUfunction empty, raise_flag;
static CUgraphExec graph;
static struct signals *signals;

static int launch(CUfunction function, void **arguments, struct reason *why)
{
    return cuda_call(why, cuLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL);
}

/*
 * Builds a graph shaped like a prepared job: a kernel between two others, the last of which signals
 * the host.
 */
static int make_graph(struct reason *why)
{
    atomic_uint *done = &signals->done;
    CUgraph definition;
    int r = cuda_call(why, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);

    for (int i = 0; r == 0 && i < 2; i++)
        r = launch(empty, NULL, why);
    if (r == 0)
        r = launch(raise_flag, (void *[]){ (void *)&done }, why);
    if (r == 0)
        r = cuda_call(why, cuStreamEndCapture, stream, &definition);
    return r != 0 ? r : cuda_call(why, cuGraphInstantiateWithFlags, &graph, definition, 0);
}

static int open_early(const struct party *party, struct reason *why)
{
    static const struct dl_function functions[] = {
        { "cuStreamWaitValue32_v2", offsetof(struct stream_values, wait), false },
        { "cuStreamWriteValue32_v2", offsetof(struct stream_values, write), false },
    };
    CUmodule module = NULL;
    int r = native_route.open(party, why);

    if (r == 0)
        r = dl_borrow((const char *[]){ "libcuda.so.1", NULL }, functions, ARRAY_SIZE(functions),
                      &values, why);
    if (r == 0)
        r = cuda_call(why, cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, 0);
    if (r == 0)
        r = cuda_call(why, cuModuleLoadDataEx, &module, bench.image, 0, NULL, NULL);
    if (r == 0)
        r = cuda_call(why, cuModuleGetFunction, &empty, module, "empty");
    if (r == 0)
        r = cuda_call(why, cuModuleGetFunction, &raise_flag, module, "raise_flag");
    if (r == 0)
        r = cuda_call(why, cuMemHostAlloc, (void **)&signals, sizeof(*signals),
                      CU_MEMHOSTALLOC_DEVICEMAP);
    if (r != 0)
        return r;
    signals->go = 0;
    return make_graph(why);
}

static int send_graph(struct reason *why)
{
    return cuda_call(why, cuGraphLaunch, graph, stream);
}

/* Sends the minimum: one kernel and a write to the done flag, with no timestamps. */
static int send_bare(struct reason *why)
{
    int r = launch(empty, NULL, why);

    return r < 0 ? r
                 : cuda_result(values.write(stream, (uintptr_t)&signals->done, 1, 0),
                               "cuStreamWriteValue32", why);
}

static int run(int (*send)(struct reason *), bool early, struct sample *sample, struct reason *why)
{
    unsigned turn = signals->go + 1;
    int64_t began;
    int r = 0;

    signals->done = 0;
    if (early)
        r = cuda_result(values.wait(stream, (uintptr_t)&signals->go, turn, 0),
                        "cuStreamWaitValue32", why);
    if (early && r == 0)
        r = send(why);
    for (int64_t until = clock_now() + PAUSE_NS; (began = clock_now()) < until;)
        continue;
    signals->go = turn;
    if (!early)
        r = send(why);
    while (r == 0 && !signals->done)
        if (clock_now() - began > SEC)
            r = fail(why, -ETIMEDOUT, "the GPU did not answer");
    sample->total_ns = clock_now() - began;
    return r;
}

static int run_graph(struct sample *sample, struct reason *why)
{
    return run(send_graph, false, sample, why);
}

static int run_graph_early(struct sample *sample, struct reason *why)
{
    return run(send_graph, true, sample, why);
}

static int run_bare_early(struct sample *sample, struct reason *why)
{
    return run(send_bare, true, sample, why);
}

void measure_early_row(void)
{
    static const struct {
        const char *name;
        struct route route;
    } ways[] = {
        { "graph", { .open = open_early, .run = run_graph } },
        { "graph early", { .open = open_early, .run = run_graph_early } },
        { "bare early", { .open = open_early, .run = run_bare_early } },
    };
    struct trial trial = {
        .method = measure_back_to_back,
        .jobs = bench.samples,
        .subject = { &native_route, empty_kernel, 1 },
    };
    struct result native;

    if (bench.native != &cuda_native) {
        report_skip("it needs an NVIDIA GPU");
        return;
    }
    native = trial_run("native", &trial);
    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        struct result result;

        trial.subject.route = &ways[i].route;
        result = trial_run(ways[i].name, &trial);
        report_figure((struct figure){ "p50", ways[i].name, "us", MEASURED(result, latency.p50_us),
                                       MEASURED(native, latency.p50_us), (struct goal){ 0 } });
    }
}
