#include "client/lab/report/forecast.h"

#include <stdlib.h>

#include "client/lab/playback/results.h"
#include "client/lab/simulator/simulate.h"

static int read_back(const struct results *results, struct trace *played, struct reason *why)
{
    FILE *file = tmpfile();
    int r;

    if (!file)
        return fail_errno(why, "cannot make a temporary file");
    r = results_print_trace(results, 0, file, why);
    if (r == 0 && fseek(file, 0, SEEK_SET) < 0)
        r = fail_errno(why, "cannot read a temporary file");
    if (r == 0)
        r = trace_read(played, file, "its simulation", why);
    fclose(file);
    return r;
}

int forecast_simulate(struct trace *trace, struct reason *why)
{
    const struct sim_config config = sim_config_default(&hopper_machine);
    struct replay_plan plan = { .trace = *trace };
    struct results results = { .plan = &plan, .run_count = 1, .simulated = true };
    struct trace played;
    int r = simulate_trace(&config, NULL, &plan, results.runs, why);

    if (r == 0)
        r = read_back(&results, &played, why);
    run_destroy(results.runs);
    plan_free_lists(&plan);
    if (r < 0)
        return r;
    trace_free(trace);
    *trace = played;
    return 0;
}
