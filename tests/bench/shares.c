/*
 * Two tenants each want the whole device, and one's kernels are a hundred times as long as the
 * other's. A tenant's share is its launch rate divided by its rate alone, so the result does not
 * depend on gpuarbd's own accounting.
 */
#include <unistd.h>

#include "tests/bench/rows.h"

static void report(const char *name, const char *unit, double value, struct goal goal)
{
    goal.absolute = true;
    report_figure((struct figure){ name, modes[MODE_DEFAULT].name, unit, value, NAN, goal });
}

static void compare_shares(const struct load *heavy, const struct load *light)
{
    double heavy_solo = solo_rate(heavy), light_solo = solo_rate(light), heavy_got, light_got,
           share;
    struct trial trial = {
        .method = measure_rivalry,
        .jobs = MAX(bench.samples, 1500),
        .subject = hosted_party(heavy),
        .neighbour = hosted_party(light),
    };
    struct result together;

    trial.subject.uid = UID_OF_WEIGHT_75;
    trial.neighbour.uid = UID_OF_WEIGHT_25;
    together = trial_run("two tenants", &trial);
    heavy_got = MEASURED(together, kernels_per_s) / heavy_solo;
    light_got = MEASURED(together, neighbour_kernels_per_s) / light_solo;
    share = 100 * heavy_got / (heavy_got + light_got);

    report("weight 75 got", "%", share, (struct goal){ 0 });
    report("error", "points", fabs(share - 75), (struct goal){ .at_most = 2 });
    report("total", "", heavy_got + light_got, (struct goal){ .at_least = 0.95 });
}

void measure_shares_row(void)
{
    const struct load heavy = for_any_user(&short_load, "built-in short");
    const struct load light = for_any_user(&long_load, "built-in long");

    if (geteuid() == 0)
        compare_shares(&heavy, &light);
    else
        report_skip("two tenants are two users, and only root can become those");
}
