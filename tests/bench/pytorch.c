/* The rows of unmodified PyTorch programs. pytorch/pair.py runs the trials of a model, all at once.
 */
#include <stdio.h>

#include "tests/bench/rows.h"

struct pair {
    const char *model;
    bool tried, with_mps;
    cJSON *trials;
};

static struct pair resnet = { .model = "resnet" }, transformer = { .model = "transformer" };
static const struct goal no_goal;

static int run_pair(struct pair *pair, struct reason *why)
{
    const char *mps = mps_start();
    char script[PATH_MAX], gpuarbctl[PATH_MAX], daemon[16], samples[16], peer_samples[16];
    int r;

    snprintf(script, sizeof(script), "%s/bench/pytorch/pair.py", bench.build);
    snprintf(gpuarbctl, sizeof(gpuarbctl), "%s/bin/gpuarbctl", bench.build);
    snprintf(daemon, sizeof(daemon), "%d", bench.daemon);
    snprintf(samples, sizeof(samples), "%u", bench.torch_samples);
    snprintf(peer_samples, sizeof(peer_samples), "%u",
             MIN(bench.peer_samples, bench.torch_samples));
    r = tool_run((const char *[]){ "python3", script, pair->model, "--gpuarbctl", gpuarbctl,
                                   "--socket", bench.socket, "--daemon", daemon, "--samples",
                                   samples, "--peer-samples", peer_samples, "--mps", mps ? mps : "",
                                   bench.breakdown ? "--verbose" : NULL, NULL },
                 &pair->trials, why);
    pair->with_mps = r == 0 && mps && mps_has_served();
    return r;
}

static bool is_measured(struct pair *pair)
{
    struct reason why;
    int r = -ENOENT;

    if (!pair->tried && bench.daemon && !device_is_cpu())
        r = run_pair(pair, &why);
    pair->tried = true;
    if (!pair->trials && r == -ENOENT)
        report_skip("it needs a GPU, and a working python3 with torch and torchvision");
    else if (!pair->trials)
        report_failure(pair->model, &why);
    return pair->trials;
}

static double figure_of(const struct pair *pair, const char *work, const char *variant,
                        const char *key)
{
    char name[64];

    snprintf(name, sizeof(name), "%s, %s", work, variant);
    return cJSON_GetNumberValue(cJSON_GetObjectItem(cJSON_GetObjectItem(pair->trials, name), key));
}

struct goals {
    struct goal p50, p99, training;
};

/* Graphs are compared with each program alone, and eager requests with time-slicing. */
static void compare(const struct pair *pair, const char *work, const char *variant,
                    struct goals goals)
{
    bool eager = work[0] == 'e';
    const char *baseline = eager ? "time-sliced" : "alone";
    double steps = eager ? figure_of(pair, work, baseline, "steps_per_s")
                         : figure_of(pair, "training", "native", "per_s");

    report_figure((struct figure){ "p50", variant, "us", figure_of(pair, work, variant, "p50_us"),
                                   figure_of(pair, work, baseline, "p50_us"), goals.p50 });
    report_figure((struct figure){ "p99", variant, "us", figure_of(pair, work, variant, "p99_us"),
                                   figure_of(pair, work, baseline, "p99_us"), goals.p99 });
    report_figure((struct figure){ "training", variant, "/s",
                                   figure_of(pair, work, variant, "steps_per_s"), steps,
                                   goals.training });
    report_figure((struct figure){ "all CPU", variant, "%",
                                   figure_of(pair, work, variant, "cpu_percent"),
                                   figure_of(pair, work, "time-sliced", "cpu_percent"), no_goal });
}

static void compare_with_peers(struct pair *pair, struct goals goals)
{
    if (!is_measured(pair))
        return;
    compare(pair, "graph", "gpuarb", goals);
    compare(pair, "graph", "time-sliced", (struct goals){ 0 });
    if (pair->with_mps)
        compare(pair, "graph", "MPS", (struct goals){ 0 });
}

void measure_torch_row(void)
{
    compare_with_peers(
        &resnet,
        (struct goals){ .p50.at_most = 1.3, .p99.at_most = 1.9, .training.at_least = 0.88 });
}

void measure_torch_periodic_row(void)
{
    if (is_measured(&resnet))
        compare(&resnet, "graph", "periodic",
                (struct goals){ .p99.at_most = 1.35, .training.at_least = 0.85 });
}

void measure_torch_eager_row(void)
{
    if (!is_measured(&resnet))
        return;
    compare(&resnet, "eager", "overlap",
            (struct goals){ .p99.at_most = 1, .training.at_least = 1 });
    compare(&resnet, "eager", "gpuarb", (struct goals){ 0 });
    compare(&resnet, "eager", "no-overlap", (struct goals){ 0 });
    if (resnet.with_mps)
        compare(&resnet, "eager", "MPS", (struct goals){ 0 });
}

void measure_torch_solo_row(void)
{
    static const char *const works[] = { "training", "graph flood", "eager flood" };

    if (!is_measured(&resnet))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(works); i++)
        report_figure((struct figure){
            works[i], "gpuarb", "/s", figure_of(&resnet, works[i], "gpuarb", "per_s"),
            figure_of(&resnet, works[i], "native", "per_s"), (struct goal){ .at_least = 0.98 } });
}

void measure_torch_decode_row(void)
{
    compare_with_peers(&transformer, (struct goals){ 0 });
}
