/* Workloads that only compute: timer_spin, counter_spin, mandelbrot and huge_kernels. */
#include "client/lab/scenario/fields.h"
#include "client/lab/scenario/workload.h"

enum {
    RESULTS /* the only array of these workloads */
};

enum {
    AMOUNT /* the only setting of these workloads, except mandelbrot */
};

/* The logs declare a clock of 1 GHz, so a cycle is a nanosecond. */
static void plan_timer_spin(struct script *script, const struct work *work)
{
    script->phase = PHASE_EXECUTE;
    SCRIPT_LAUNCH(script, "scenario_timer_spin", "timer_spin", WORK_GRID(work),
                  .arguments = { U64(work->values[AMOUNT]) });
}

static double cost_of_timer_spin(const struct work *work)
{
    return (double)work->blocks[0] * (double)(work->values[AMOUNT] + work->threads[0] + 500);
}

const struct workload timer_spin_workload = {
    .library = "timer_spin",
    .title = "Timer Spin",
    .shape = SHAPE_GRID,
    .settings = { [AMOUNT] = { "additional_info", SETTING_COUNT, .max = JSON_INTEGER_MAX } },
    .read = work_read_number,
    .cost_ns = cost_of_timer_spin,
    .plan = plan_timer_spin,
};

static void plan_counter_spin(struct script *script, const struct work *work)
{
    script_array(script, RESULTS, "sums", (uint64_t)work->blocks[0] * sizeof(uint64_t));
    script->phase = PHASE_EXECUTE;
    SCRIPT_LAUNCH(script, "scenario_counter_spin", "counter_spin", WORK_GRID(work),
                  .arguments = { ARRAY(RESULTS), U64(work->values[AMOUNT]) });
}

static double cost_of_counter_spin(const struct work *work)
{
    return 4.0 * (double)work_threads(work) * (double)(work->values[AMOUNT] + 1);
}

const struct workload counter_spin_workload = {
    .library = "counter_spin",
    .title = "Counter Spin",
    .shape = SHAPE_GRID,
    .settings = { [AMOUNT] = { "additional_info", SETTING_COUNT, .max = JSON_INTEGER_MAX } },
    .read = work_read_number,
    .cost_ns = cost_of_counter_spin,
    .plan = plan_counter_spin,
};

enum {
    IMAGE_WIDTH,
    ROUNDS,
};

static void plan_mandelbrot(struct script *script, const struct work *work)
{
    uint64_t width = (uint64_t)work->values[IMAGE_WIDTH];

    script_array(script, RESULTS, "image", width * width);
    script->phase = PHASE_EXECUTE;
    SCRIPT_LAUNCH(script, "scenario_mandelbrot", "mandelbrot",
                  .blocks = divide_up(width * width, (uint64_t)work->threads[0]),
                  .threads = { work->threads[0] },
                  .arguments = { ARRAY(RESULTS), U32(width), U32(work->values[ROUNDS]) });
    script->phase = PHASE_COPY_OUT;
    script_download(script, RESULTS);
}

/* About a tenth of the pixels lie in the set, and so take the maximum number of iterations. */
static double cost_of_mandelbrot(const struct work *work)
{
    double width = (double)work->values[IMAGE_WIDTH];

    return width * width * (20 + 0.4 * (double)work->values[ROUNDS]);
}

const struct workload mandelbrot_workload = {
    .library = "mandelbrot",
    .title = "Mandelbrot",
    .shape = SHAPE_ROW,
    .settings = {
        [IMAGE_WIDTH] = { "image_width", SETTING_SIZE, .default_value = 512 },
        [ROUNDS] = { "max_iterations", SETTING_SIZE, .default_value = 1000 },
    },
    .cost_ns = cost_of_mandelbrot,
    .plan = plan_mandelbrot,
};

static int read_huge_kernels(struct work *work, struct reason *why)
{
    static const char *const kernels[] = { "add", NULL };
    int kernel;
    const struct json_field field = { "kernel_selection", JSON_CHOICE, &kernel,
                                      .choices = kernels };
    int r = fields_read_info(work->info, &field, 1, why);

    return r < 0 ? fail_in(why, r, "\"additional_info\"") : work_read_settings(work, why);
}

static void plan_huge_kernels(struct script *script, const struct work *work)
{
    script->huge_module = true;
    script_array(script, RESULTS, "sums", work_threads(work) * sizeof(float));
    script->phase = PHASE_COPY_IN;
    script_transfer(script, OP_CLEAR, RESULTS, 0, script->arrays[RESULTS].bytes);
    script->phase = PHASE_EXECUTE;
    SCRIPT_LAUNCH(script, "scenario_huge_add", "HugeAddKernel", WORK_GRID(work),
                  .arguments = { ARRAY(RESULTS), F32(1), U32(work->values[AMOUNT]) });
    script->phase = PHASE_COPY_OUT;
    script_download(script, RESULTS);
}

static double cost_of_huge_kernels(const struct work *work)
{
    return (double)work_threads(work) * (double)work->values[AMOUNT] * HUGE_KERNEL_ADDITIONS;
}

const struct workload huge_kernels_workload = {
    .library = "huge_kernels",
    .title = "Huge Kernels",
    .shape = SHAPE_GRID,
    .settings = { [AMOUNT] = { "repetitions", SETTING_SIZE, .default_value = 1 } },
    .read = read_huge_kernels,
    .cost_ns = cost_of_huge_kernels,
    .plan = plan_huge_kernels,
};
