/* The table of the rows in docs/internals/benchmarks.md, and those that time one client alone. */
#include "tests/bench/rows.h"

#include "tests/bench/growth.h"

const struct launch empty_kernel = { .kernel = "empty", .blocks = 1, .threads = 1 };

const struct mode modes[MODES] = {
    [MODE_BUSY_POLL] = { "busy_poll", GPUARB_BUSY_POLL },
    [MODE_DEFAULT] = { "default", 0 },
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument declares a variable. */
#define for_each_mode(each) for (const struct mode *each = modes; each < modes + MODES; each++)
/* NOLINTEND(bugprone-macro-parentheses) */

struct goal at_most(double limit, const struct mode *mode)
{
    return (struct goal){ .at_most = limit, .advisory = !mode->flags };
}

struct goal at_least(double limit, const struct mode *mode)
{
    return (struct goal){ .at_least = limit, .advisory = !mode->flags };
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

    trial.subject.depth = RATE_DEPTH;
    for_each_mode (mode) {
        struct result hosted = run_hosted(trial, &prepared_route, mode);

        report_figure((struct figure){ "jobs", mode->name, "/s", MEASURED(hosted, kernels_per_s),
                                       MEASURED(native, kernels_per_s), at_least(0.5, mode) });
    }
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
        report_figure(
            (struct figure){ "idle CPU", mode->name, "%", MEASURED(idle, figures[0]), NAN, still });
        report_figure((struct figure){ "with its worker", mode->name, "%",
                                       MEASURED(idle, cpu_percent), NAN, (struct goal){ 0 } });
    }
}

const struct row rows[] = {
    { "roundtrip", measure_roundtrip_row, "overheads" },
    { "graph20", measure_graph20_row, "overheads" },
    { "socket", measure_socket_row, "overheads" },
    { "rate", measure_rate_row, "overheads" },
    { "early", measure_early_row, "overheads" },
    { "short", measure_short_row, "contention" },
    { "short-apart", measure_short_apart_row, "contention" },
    { "short-many", measure_short_many_row, "contention" },
    { "python", measure_python_row, "overheads" },
    { "daemon", measure_daemon_row, "overheads" },
    { "wide-sliced", measure_wide_sliced_row, "contention" },
    { "long-periodic", measure_long_periodic_row, "contention" },
    { "long-exclusive", measure_long_exclusive_row, "contention" },
    { "long-preempted", measure_long_preempted_row, "contention" },
    { "copy", measure_copy_row, "contention" },
    { "churn", measure_churn_row, "contention" },
    { "chain", measure_chain_row, "contention" },
    { "shares", measure_shares_row, "contention" },
    { "flood", measure_flood_row, "contention" },
    { "record", measure_record_row, "overheads" },
    { "replayed", measure_replayed_row, "contention" },
    { "clients", measure_clients_row, "scale" },
    { "endurance", measure_endurance_row, "scale" },
    { "stall", measure_stall_row, "scale" },
    { "fault", measure_fault_row, "scale" },
    { "torch", measure_pytorch_row, "pairs" },
    { "torch-vit", measure_pytorch_row, "pairs" },
    { "torch-graphed", measure_pytorch_row, "pairs" },
    { "torch-llm", measure_pytorch_row, "pairs" },
    { "torch-copies", measure_pytorch_row, "pairs" },
    { "torch-batch", measure_pytorch_row, "pairs" },
    { "torch-eager", measure_pytorch_row, "eager" },
    { "torch-eager-llm", measure_pytorch_row, "eager" },
    { "torch-two", measure_pytorch_row, "mixed" },
    { "torch-periodic", measure_pytorch_row, "mixed" },
    { "torch-busy", measure_pytorch_row, "mixed" },
    { "torch-light", measure_pytorch_row, "mixed" },
    { "torch-solo", measure_pytorch_row, "mixed" },
    { "torch-decode", measure_pytorch_row, "mixed" },
    { "diffusion", measure_pytorch_row, "fields" },
    { "recommendation", measure_pytorch_row, "fields" },
    { "molecules", measure_pytorch_row, "fields" },
    { "min-light", measure_pytorch_row, "minimums" },
    { "min-saturated", measure_pytorch_row, "minimums" },
    { "memory-solo", measure_pytorch_row, "memory" },
    { "swap-rate", measure_pytorch_row, "memory" },
    { "swap-answer", measure_pytorch_row, "memory" },
    { "swap-turns", measure_pytorch_row, "memory" },
    { "model", measure_model_row, "contention" },
    { "simulator", measure_simulator_row, "scale" },
    { "report", measure_report_row, "scale" },
    { "decision", measure_decision_row, "scale" },
    { "import", measure_import_row, "scale" },
    /* clang-format off */
    { "usage", measure_feature_row, "features" },
    { "many-queues", measure_feature_row, "features" },
    { "many-rules", measure_feature_row, "features" },
    { "start-up", measure_feature_row, "features" },
    { "allocations", measure_feature_row, "features" },
    { "open-leases", measure_feature_row, "features" },
    { "waiting-tasks", measure_feature_row, "features" },
    { "tokens", measure_feature_row, "features" },
    { "policies", measure_feature_row, "features" },
    GROWTH_TABLE(GROWTH_AS_ROW)
    { 0 },
    /* clang-format on */
};
