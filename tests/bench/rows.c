/* The rows: their workloads, trials and goals. docs/benchmarks.md describes each. */
#include <math.h>
#include <string.h>

#include "tests/bench/bench.h"

static const struct launch empty_kernel = { "empty", 1, 1, 0 };
static const struct launch urgent_kernel = { "work", 264, 256, 3000 };
static const struct launch short_kernel = { "work", 1056, 256, 1500 };

enum {
    URGENT_PRIORITY = 50,
    URGENT_LAUNCHES = 10,
};

/* Every hosted figure is taken both ways. Speed goals bind with busy_poll. */
static const struct mode {
    const char *name;
    uint32_t flags;
} modes[] = { { "busy_poll", GPUARB_BUSY_POLL }, { "default", 0 } };

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument declares a variable. */
#define for_each_mode(each)                                                                        \
    for (const struct mode *each = modes; each < modes + ARRAY_SIZE(modes); each++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A figure of a result, unless its trial did not run. */
#define MEASURED(result, figure) ((result).samples ? (result).figure : NAN)

static struct goal at_most(double limit, const struct mode *mode)
{
    return (struct goal){ .at_most = limit, .advisory = !mode->flags };
}

static struct goal at_least(double limit, const struct mode *mode)
{
    return (struct goal){ .at_least = limit, .advisory = !mode->flags };
}

/* A CPU would take a second over a GPU's kernel. */
static struct launch sized_for_device(struct launch launch)
{
    if (strcmp(bench.device.backend, "cpu") == 0) {
        launch.blocks = (uint32_t)divide_up(launch.blocks, 128);
        launch.threads = 1;
    }
    return launch;
}

static struct result run_hosted(struct trial trial, const struct route *route,
                                const struct mode *mode)
{
    trial.subject.route = route;
    trial.subject.contract.flags |= mode->flags;
    return trial_run(mode->name, &trial);
}

static void compare_latency(const struct route *route, unsigned launches, double goal)
{
    struct trial trial = {
        .method = measure_back_to_back,
        .jobs = bench.samples,
        .subject = { &native_route, empty_kernel, launches },
    };
    struct result native = trial_run("native", &trial);

    for_each_mode (mode) {
        struct result hosted = run_hosted(trial, route, mode);

        report_figure((struct figure){ "p50", mode->name, "us", MEASURED(hosted, latency.p50_us),
                                       MEASURED(native, latency.p50_us), at_most(goal, mode) });
    }
}

static void measure_roundtrip_row(void)
{
    compare_latency(&prepared_route, 1, 1.6);
}

static void measure_graph20_row(void)
{
    compare_latency(&prepared_route, 20, 0.35);
}

static void measure_socket_row(void)
{
    compare_latency(&socket_route, 1, 5);
}

static void measure_rate_row(void)
{
    struct trial trial = {
        .method = measure_rate,
        .jobs = 50 * bench.samples,
        .subject = { &native_route, empty_kernel, 1 },
    };
    struct result native = trial_run("native", &trial);

    trial.subject.depth = 128;
    for_each_mode (mode) {
        struct result hosted = run_hosted(trial, &prepared_route, mode);

        report_figure((struct figure){ "jobs", mode->name, "/s", MEASURED(hosted, kernels_per_s),
                                       MEASURED(native, kernels_per_s), at_least(0.5, mode) });
    }
}

/* An urgent job beside a neighbour that fills the device. */
struct contention {
    struct launch neighbour_kernel;
    unsigned solo_kernels; /* a second or so of them */
    struct gpuarb_contract urgent_contract, neighbour_contract;
    double p99_goal, share_goal;
};

static void report_contention(const char *variant, struct result together, struct result alone,
                              struct result solo, struct goal p99_goal, struct goal share_goal)
{
    report_figure((struct figure){ "urgent p99", variant, "us", MEASURED(together, latency.p99_us),
                                   MEASURED(alone, latency.p99_us), p99_goal });
    report_figure((struct figure){ "neighbour", variant, "/s",
                                   MEASURED(together, neighbour_kernels_per_s),
                                   MEASURED(solo, kernels_per_s), share_goal });
}

static void compare_contention(const struct contention *row)
{
    const struct goal no_goal = { 0 };
    struct trial flood = {
        .method = measure_rate,
        .jobs = row->solo_kernels,
        .subject = { &native_route, sized_for_device(row->neighbour_kernel), 1, NATIVE_MARKS,
                     row->neighbour_contract },
    };
    struct trial urgent = {
        .method = measure_arrivals,
        .jobs = bench.samples,
        .subject = { &native_route, sized_for_device(urgent_kernel), URGENT_LAUNCHES,
                     .contract = row->urgent_contract },
    };
    struct result solo = trial_run("neighbour alone", &flood);
    struct result alone = trial_run("urgent alone", &urgent);

    urgent.neighbour = flood.subject;
    urgent.neighbour.route = &prepared_route;
    urgent.neighbour.launches = bench.neighbour_kernels;
    for_each_mode (mode)
        report_contention(mode->name, run_hosted(urgent, &prepared_route, mode), alone, solo,
                          at_most(row->p99_goal, mode), at_least(row->share_goal, mode));

    urgent.neighbour = flood.subject;
    report_contention("time-sliced", trial_run("time-sliced", &urgent), alone, solo, no_goal,
                      no_goal);
}

static void measure_short_row(void)
{
    compare_contention(&(struct contention){
        .neighbour_kernel = short_kernel,
        .solo_kernels = 40000,
        .urgent_contract.priority = URGENT_PRIORITY,
        .p99_goal = 1.15,
        .share_goal = 0.92,
    });
}

static void measure_daemon_row(void)
{
    const struct trial trial = {
        .method = measure_footprint,
        .jobs = 10,
        .subject = { .launch = empty_kernel, .launches = 1 },
    };

    for_each_mode (mode) {
        struct result idle = run_hosted(trial, &prepared_route, mode);
        struct goal small = { .at_most = 16, .absolute = true };
        struct goal still = { .at_most = 0.1, .absolute = true, .advisory = mode->flags };

        report_figure((struct figure){ "resident", mode->name, "MiB", MEASURED(idle, resident_mib),
                                       NAN, small });
        report_figure((struct figure){ "idle CPU", mode->name, "%", MEASURED(idle, cpu_percent),
                                       NAN, still });
    }
}

const struct row rows[] = {
    { "roundtrip", measure_roundtrip_row },
    { "graph20", measure_graph20_row },
    { "socket", measure_socket_row },
    { "rate", measure_rate_row },
    { "short", measure_short_row },
    { "daemon", measure_daemon_row },
    { 0 },
};
