#include "client/lab/replay/calibration.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "client/ctl/command.h"
#include "client/lab/playback/quantiles.h"
#include "client/lab/shared_context.h"

#define WAVE_NS (25 * USEC)
#define WARM_UP_NS (300 * MSEC) /* an idle GPU's clocks take this long to rise */

enum {
    GPU_BLOCK_THREADS = 256,
    GPU_BLOCKS_PER_CU = 8,
    BLOCKS_MAX = 1 << 23, /* AMD counts a launch's threads in 32 bits */
    LONG_WAVES = 40,
    CHAIN_MAX = 16,
    SAMPLES_MAX = 100,
    ROUNDS_MIN = 6,
};

/*
 * Describes one measurement. Each job is short, so that some samples escape interference from other
 * work. Each job chains several kernels, which spreads the cost of submitting it.
 */
struct calibration_probe {
    uint32_t waves; /* waves in each kernel */
    uint32_t chain; /* kernels in each job */
    uint32_t samples;
};

static const struct calibration_probe rough_probe = { LONG_WAVES, 2, 8 };
static const struct calibration_probe long_probe = { LONG_WAVES, 2, SAMPLES_MAX };
static const struct calibration_probe short_probe = { 1, CHAIN_MAX, SAMPLES_MAX };

/* The time of one kernel. Interference only adds time, so the best samples give its solo time. */
struct kernel_timing {
    double best_ns;
    double median_ns;
};

struct calibration_bench {
    gpuarb_client *client;
    gpuarb_queue queue;
    const struct calibration *calibration;
    uint32_t iterations;
};

struct gpuarb_step calibration_work_step(struct work_launch *launch, bool sliceable)
{
    static const uint32_t first_block = 0;

    launch->arguments[0] = (struct gpuarb_arg)GPUARB_VALUE(launch->iterations);
    launch->arguments[1] = (struct gpuarb_arg)GPUARB_VALUE(first_block);
    return (
        struct gpuarb_step)GPUARB_LAUNCH(.kernel = sliceable ? "work_slice" : "work",
                                         .grid = { launch->blocks }, .block = { launch->threads },
                                         .args = launch->arguments, .arg_count = sliceable ? 2 : 1,
                                         .flags = sliceable ? GPUARB_SLICEABLE : 0,
                                         .offset_arg = sliceable ? 1 : 0);
}

static int time_job(const struct calibration_bench *bench, gpuarb_prepared prepared, int64_t *ns,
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

static int time_kernel(const struct calibration_bench *bench, const struct calibration_probe *probe,
                       struct kernel_timing *timing, struct reason *why)
{
    struct work_launch launch = { probe->waves * bench->calibration->wave_blocks,
                                  bench->calibration->block_threads,
                                  .iterations = bench->iterations };
    struct gpuarb_step steps[CHAIN_MAX];
    gpuarb_prepared prepared;
    int64_t times[SAMPLES_MAX];
    int r;

    for (size_t i = 0; i < probe->chain; i++)
        steps[i] = calibration_work_step(&launch, false);
    r = checked(gpuarb_prepare(bench->client, bench->queue, steps, probe->chain, &prepared), why);
    for (size_t i = 0; r == 0 && i < probe->samples; i++)
        r = time_job(bench, prepared, &times[i], why);
    if (r != 0)
        return r;
    sort_times(times, probe->samples);
    timing->best_ns = (double)MAX(times_percentile(times, probe->samples, 5), 1) / probe->chain;
    timing->median_ns = (double)times_percentile(times, probe->samples, 50) / probe->chain;
    return checked(gpuarb_prepared_free(bench->client, prepared), why);
}

static uint32_t to_iterations(double count)
{
    return (uint32_t)fmin(fmax(round(count), 0), UINT32_MAX);
}

/*
 * Adjusts the iteration count until a wave takes WAVE_NS. The search lasts long enough to raise the
 * device's clocks too.
 */
static int find_iterations(struct calibration_bench *bench, struct reason *why)
{
    int64_t warm = clock_now() + WARM_UP_NS;

    bench->iterations = 100;
    for (int round = 0; round < ROUNDS_MIN || clock_now() < warm; round++) {
        struct kernel_timing timing = { 0 };
        int r = time_kernel(bench, &rough_probe, &timing, why);

        if (r < 0)
            return r;
        bench->iterations = to_iterations(
            fmax(bench->iterations * fmin(LONG_WAVES * WAVE_NS / timing.best_ns, 16), 1));
    }
    return 0;
}

/* Takes about half a second, and assumes that the queue has the device to itself. */
static int measure_device(struct calibration *calibration, gpuarb_client *client,
                          gpuarb_queue queue, const struct gpuarb_device *device,
                          struct reason *why)
{
    bool gpu = strcmp(device->backend, "cpu") != 0;
    struct calibration_bench bench = { .client = client,
                                       .queue = queue,
                                       .calibration = calibration };
    struct kernel_timing many = { 0 }, one = { 0 };
    double wave_ns;
    int r;

    *calibration = (struct calibration){
        .device = *device,
        .block_threads = gpu ? GPU_BLOCK_THREADS : 1,
        .wave_blocks = device->cus * (gpu ? GPU_BLOCKS_PER_CU : 1),
    };
    r = find_iterations(&bench, why);
    if (r == 0)
        r = time_kernel(&bench, &long_probe, &many, why);
    if (r == 0)
        r = time_kernel(&bench, &short_probe, &one, why);
    if (r < 0)
        return r;

    /*
     * Fit a line through the two measurements. The clamp keeps its slope plausible on a machine so
     * busy that the measurements are mostly noise.
     */
    wave_ns = CLAMP((many.best_ns - one.best_ns) / (LONG_WAVES - 1), many.best_ns / LONG_WAVES / 2,
                    many.best_ns / LONG_WAVES);
    calibration->iteration_ns = wave_ns / bench.iterations;
    calibration->overhead_ns = llround(many.best_ns - LONG_WAVES * wave_ns);
    calibration->disturbed = many.median_ns > 1.25 * many.best_ns;
    return 0;
}

const struct calibration *calibration_find(const struct calibrations *calibrations,
                                           const struct gpuarb_device *device)
{
    for (size_t i = 0; i < calibrations->count; i++) {
        const struct gpuarb_device *known = &calibrations->all[i].device;

        if (strcmp(known->uuid, device->uuid) == 0 && strcmp(known->name, device->name) == 0 &&
            known->cus == device->cus)
            return &calibrations->all[i];
    }
    return NULL;
}

static int add_calibration(struct calibrations *known, gpuarb_client *client, gpuarb_queue queue,
                           const struct gpuarb_device *device, struct reason *why)
{
    struct calibration measured;
    int r = measure_device(&measured, client, queue, device, why);

    if (r < 0)
        return fail_in(why, r, "cannot calibrate %s", device->name);
    notice("calibrated %s (%s, %u CUs)%s", device->name, device->backend, device->cus,
           measured.disturbed ? "; it is busy with other work, so times will be rough" : "");
    return array_append((void *)&known->all, &known->count, &measured, sizeof(measured), why);
}

/* Opens a temporary queue, because that is the only way to learn which device a name refers to. */
static int calibrate_device(struct calibrations *known, gpuarb_client *client, const char *name,
                            struct gpuarb_device *device, struct reason *why)
{
    const struct gpuarb_contract contract =
        GPUARB_INIT(gpuarb_contract, .name = "calibration", .device = *name ? name : NULL);
    struct gpuarb_granted granted = { .size = sizeof(granted) };
    gpuarb_queue queue;
    int r = checked(gpuarb_queue_open(client, &contract, &queue, &granted), why);

    device->size = sizeof(*device);
    if (r == 0)
        r = checked(gpuarb_device_get(client, granted.device, device), why);
    if (r == 0 && !calibration_find(known, device))
        r = add_calibration(known, client, queue, device, why);
    if (r == 0)
        r = checked(gpuarb_queue_close(client, queue), why);
    return r;
}

int calibration_cover_trace(struct calibrations *known, const char *socket,
                            const struct trace *trace, struct run *run, struct reason *why)
{
    struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = socket, .name = "replay",
                                                .context = shared_context_name());
    gpuarb_client *client = NULL;
    int r = checked(gpuarb_connect(&options, &client), why);

    for (size_t i = 0; r == 0 && i < trace->queue_count; i++) {
        r = calibrate_device(known, client, trace->queues[i].device, &run->queues[i].device, why);
        if (r < 0)
            plan_blame_queue(why, &trace->queues[i]);
    }
    gpuarb_disconnect(client);
    return r;
}

struct work_launch calibration_work_launch(const struct calibration *calibration, int64_t kernel_ns,
                                           int64_t block_ns)
{
    int64_t work_ns = MAX(kernel_ns - calibration->overhead_ns, 0);
    int64_t waves =
        CLAMP((work_ns + block_ns / 2) / block_ns, 1, BLOCKS_MAX / calibration->wave_blocks);

    return (struct work_launch){
        .blocks = (uint32_t)waves * calibration->wave_blocks,
        .threads = calibration->block_threads,
        .iterations = to_iterations((double)work_ns / (double)waves / calibration->iteration_ns),
    };
}
