#include "client/ctl/replay/calibration.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "client/ctl/replay/summary.h"

#define WAVE_NS (25 * USEC)
#define WARM_UP_NS (300 * MSEC) /* an idle GPU's clocks take this long to rise */

enum {
    GPU_BLOCK_THREADS = 256,
    GPU_BLOCKS_PER_CU = 8,
    BLOCKS_MAX = 1 << 23, /* AMD counts a launch's threads in 32 bits */
    LONG_WAVES = 40,
    CHAIN = 8, /* kernels in a measured job, to thin out the job's own overhead */
    SAMPLES = 15,
    ROUNDS_MIN = 6,
};

struct bench {
    gpuarb_client *client;
    gpuarb_queue queue;
    const struct calibration *calibration;
    uint32_t iterations;
};

struct gpuarb_step work_step(const struct work_size *size, struct gpuarb_arg *argument)
{
    *argument = (struct gpuarb_arg)GPUARB_VALUE(size->iterations);
    return (struct gpuarb_step)GPUARB_LAUNCH(.kernel = "work", .grid = { size->blocks },
                                             .block = { size->threads }, .args = argument,
                                             .arg_count = 1);
}

static int time_job(const struct bench *bench, gpuarb_prepared prepared, int64_t *ns,
                    struct reason *why)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    gpuarb_job job;
    int r = gpuarb_start(bench->client, prepared, NULL, &job);

    if (r == 0)
        r = gpuarb_wait(bench->client, job, GPUARB_FOREVER, &receipt);
    if (r < 0)
        return checked(r, why);
    if (receipt.outcome != GPUARB_OK)
        return fail(why, -EIO, "%s", receipt.reason);
    *ns = receipt.end_ns - receipt.start_ns;
    return 0;
}

/* The lower quartile: disturbances only ever add time. */
static int time_kernel(const struct bench *bench, uint32_t waves, size_t samples, double *ns,
                       struct reason *why)
{
    const struct work_size size = { waves * bench->calibration->wave_blocks,
                                    bench->calibration->block_threads, bench->iterations };
    struct gpuarb_step steps[CHAIN];
    struct gpuarb_arg argument;
    gpuarb_prepared prepared;
    int64_t times[SAMPLES];
    int r;

    for (size_t i = 0; i < CHAIN; i++)
        steps[i] = work_step(&size, &argument);
    r = checked(gpuarb_prepare(bench->client, bench->queue, steps, CHAIN, &prepared), why);
    for (size_t i = 0; r == 0 && i < samples; i++)
        r = time_job(bench, prepared, &times[i], why);
    if (r != 0)
        return r;
    sort_times(times, samples);
    *ns = (double)MAX(percentile(times, samples, 25), 1) / CHAIN;
    return checked(gpuarb_prepared_free(bench->client, prepared), why);
}

static uint32_t to_iterations(double count)
{
    return (uint32_t)fmin(fmax(round(count), 0), UINT32_MAX);
}

/* Steers the iterations to waves of WAVE_NS, for long enough to warm the device as well. */
static int find_iterations(struct bench *bench, struct reason *why)
{
    int64_t warm = clock_now() + WARM_UP_NS;

    bench->iterations = 100;
    for (int round = 0; round < ROUNDS_MIN || clock_now() < warm; round++) {
        double ns = 0;
        int r = time_kernel(bench, LONG_WAVES, 3, &ns, why);

        if (r < 0)
            return r;
        bench->iterations =
            to_iterations(fmax(bench->iterations * fmin(LONG_WAVES * WAVE_NS / ns, 16), 1));
    }
    return 0;
}

int calibrate(struct calibration *calibration, gpuarb_client *client, gpuarb_queue queue,
              const struct gpuarb_device *device, struct reason *why)
{
    bool gpu = strcmp(device->backend, "cpu") != 0;
    struct bench bench = { .client = client, .queue = queue, .calibration = calibration };
    double long_ns = 0, short_ns = 0, wave_ns;
    int r;

    *calibration = (struct calibration){
        .device = *device,
        .block_threads = gpu ? GPU_BLOCK_THREADS : 1,
        .wave_blocks = device->cus * (gpu ? GPU_BLOCKS_PER_CU : 1),
    };
    r = find_iterations(&bench, why);
    if (r == 0)
        r = time_kernel(&bench, LONG_WAVES, SAMPLES, &long_ns, why);
    if (r == 0)
        r = time_kernel(&bench, 1, SAMPLES, &short_ns, why);
    if (r < 0)
        return r;

    /* A line through the two points, kept sane on a machine so busy that they are noise. */
    wave_ns = CLAMP((long_ns - short_ns) / (LONG_WAVES - 1), long_ns / LONG_WAVES / 2,
                    long_ns / LONG_WAVES);
    calibration->iteration_ns = wave_ns / bench.iterations;
    calibration->overhead_ns = llround(long_ns - LONG_WAVES * wave_ns);
    return 0;
}

struct work_size work_size_for(const struct calibration *calibration, int64_t kernel_ns)
{
    int64_t work_ns = MAX(kernel_ns - calibration->overhead_ns, 0);
    int64_t waves =
        CLAMP((work_ns + WAVE_NS / 2) / WAVE_NS, 1, BLOCKS_MAX / calibration->wave_blocks);

    return (struct work_size){
        .blocks = (uint32_t)waves * calibration->wave_blocks,
        .threads = calibration->block_threads,
        .iterations = to_iterations((double)work_ns / (double)waves / calibration->iteration_ns),
    };
}
