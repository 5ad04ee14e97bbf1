/* Workloads that are only there to disturb others: dummy_streams and dummy_lock_gpu. */
#include "base/clock.h"
#include "client/lab/scenario/workload.h"

#define PAUSE_NS (100 * USEC)

enum {
    COUNT,
    USE_CU_MASK,
};

static void plan_dummy_streams(struct script *script, const struct work *work)
{
    script->extra_queues = work->values[COUNT];
    script->extra_queues_masked = work->values[USE_CU_MASK];
    SCRIPT_LAUNCH(script, WORK_GRID(work));
}

/* Estimates the cost of the set-up, because the iterations do nothing. */
static double cost_of_dummy_streams(const struct work *work)
{
    return 200 * (double)(work->values[COUNT] + 1) * (double)work->blocks[0];
}

const struct workload dummy_streams_workload = {
    .library = "dummy_streams",
    .title = "Dummy Streams",
    .shape = SHAPE_GRID,
    .settings = {
        [COUNT] = { "stream_count", SETTING_COUNT },
        [USE_CU_MASK] = { "use_cu_mask", SETTING_FLAG },
    },
    .cost_ns = cost_of_dummy_streams,
    .plan = plan_dummy_streams,
};

static void pause_briefly(struct script *script, unsigned unused)
{
    (void)script, (void)unused;
    sleep_until(clock_now() + PAUSE_NS);
}

/*
 * The stock plugin takes and drops a GPU lock. An empty job with an immediate deadline has the same
 * effect on other work.
 */
static void plan_dummy_lock_gpu(struct script *script, const struct work *work)
{
    script->most_urgent = true;
    SCRIPT_LAUNCH(script, .blocks = 1, .threads = { 1 });
    script->phase = PHASE_EXECUTE;
    for (int64_t i = 0; i < work->values[COUNT]; i++) {
        script_call(script, pause_briefly, 0);
        SCRIPT_LAUNCH(script, .blocks = 1, .threads = { 1 });
    }
}

static double cost_of_dummy_lock_gpu(const struct work *work)
{
    return 2.0 * PAUSE_NS * (double)work->values[COUNT];
}

const struct workload dummy_lock_gpu_workload = {
    .library = "dummy_lock_gpu",
    .title = "Dummy Lock GPU",
    .settings = { [COUNT] = { "preempt_count", SETTING_COUNT, .default_value = 1,
                              .max = 1 << 20 } },
    .cost_ns = cost_of_dummy_lock_gpu,
    .plan = plan_dummy_lock_gpu,
};
