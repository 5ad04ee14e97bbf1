/* A trace that the reader accepts, and that is small enough to be quick, is simulated. */
#include "client/lab/playback/run.h"
#include "client/lab/replay/sources.h"
#include "client/lab/simulator/recorded_waits.h"
#include "client/lab/simulator/simulate.h"
#include "tests/fuzz/fuzz.h"

enum {
    JOBS_MAX = 200,
    PIECES_MAX = 5000, /* waves of blocks, and parts of transfers */
};

static bool is_small(const struct trace *trace)
{
    double pieces = 0;

    for (const struct trace_series *job = trace->series; job < trace->series + trace->series_count;
         job++)
        for (const struct trace_step *step = job->steps; step < job->steps + job->step_count;
             step++)
            pieces += (double)job->count * step->count *
                      (1 + (double)step->amount / (double)MIN(step->block_ns, 100 * USEC));
    return trace->job_count <= JOBS_MAX && pieces <= PIECES_MAX;
}

static void play(const struct replay_plan *plan, const struct machine *machine, const char *policy)
{
    const struct trace *trace = &plan->trace;
    struct sim_config config = sim_config_default(machine);
    struct reason why = { "" };
    struct run run = { 0 };

    require(run_create(&run, plan, &why) == 0, "out of memory");
    if (accepted(simulate(&config, policy, plan, &run, &why), &why))
        for (size_t i = 0; i < trace->queue_count; i++)
            run_summarize(plan, &run.queues[i]);
    run_destroy(&run);
}

/* The default policy plays half of the inputs, and all policies share the other half. */
static const char *policy_for(size_t number)
{
    size_t count = 1;

    while (policy_names[count])
        count++;
    return policy_names[number % 2 ? number / 2 % count : 0];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input_file file = input_file(data, size);
    struct replay_plan plan = { .max_waiting = DEFAULT_MAX_WAITING };
    struct reason why = { "" };

    if (accepted(plan_load(&plan, (char *[]){ file.path }, 1, &why), &why) &&
        accepted(discount_recorded_waits(&plan.trace, &why), &why) && is_small(&plan.trace) &&
        accepted(plan_list_jobs(&plan, &why), &why))
        play(&plan, size % 2 ? &hopper_machine : &ideal_machine, policy_for(size / 2));
    plan_free(&plan);
    close(file.fd);
    return 0;
}
