/*
 * The simulator's rows measure how close it comes to live runs, and how fast it is. A row's trace
 * is built only from native measurements, so nothing measured through gpuarbd feeds the prediction.
 * The traces are left beside this program for inspection.
 */
#include <inttypes.h>
#include <stdio.h>

#include "client/lab/simulator/machine.h"
#include "tests/bench/rows.h"

enum {
    TRACED_ARRIVALS = 400,
    SIMULATED_JOBS = 1000000,
};

struct trace_file {
    FILE *file;
    char path[PATH_MAX];
};

static bool begin_trace(struct trace_file *trace, const char *name)
{
    struct reason why;

    snprintf(trace->path, sizeof(trace->path), "%s/bench/%s.jsonl", bench.build, name);
    trace->file = fopen(trace->path, "we");
    if (!trace->file) {
        reason_from_errno(&why, "%s", trace->path);
        report_failure(name, &why);
        return false;
    }
    fputs("{\"type\":\"header\",\"format\":\"gpuarb-trace\",\"version\":1}\n", trace->file);
    return true;
}

static struct result simulate(const char *name, const char *path)
{
    return trial_run(name, &(struct trial){ .method = measure_simulation, .trace = path });
}

static struct result end_and_simulate(struct trace_file *trace, const char *name)
{
    struct reason why;

    if (fclose(trace->file) == 0)
        return simulate(name, trace->path);
    reason_from_errno(&why, "%s", trace->path);
    report_failure(name, &why);
    return (struct result){ 0 };
}

static void put_queues(FILE *file, struct gpuarb_contract urgent)
{
    fprintf(file, "{\"type\":\"queue\",\"name\":\"urgent\",\"priority\":%d,\"busy_poll\":true",
            urgent.priority);
    if (urgent.period_ns)
        fprintf(file, ",\"period_ns\":%" PRId64, urgent.period_ns);
    if (urgent.flags & GPUARB_EXCLUSIVE)
        fprintf(file, ",\"cus\":%u,\"exclusive\":true", urgent.cus);
    fputs("}\n{\"type\":\"queue\",\"name\":\"neighbour\"}\n", file);
}

/* Writes the steps that end a job's line in the trace. */
static void put_steps(FILE *file, const struct load *load, double launch_ns)
{
    struct party party = hosted_party(load);

    if (party.launch.kernel)
        fprintf(file, "\"steps\":[{\"kernel_ns\":%.0f,\"block_ns\":%.0f", launch_ns,
                launch_ns / (double)divide_up(load->launch.blocks, WAVE_BLOCKS));
    else
        fprintf(file, "\"steps\":[{\"upload_bytes\":%" PRIu64, party.launch.upload_bytes);
    if (party.launch.sliceable)
        fputs(",\"sliceable\":true", file);
    fprintf(file, ",\"count\":%u}]}\n", party.launches);
}

/* All the neighbour's jobs are released at time 0, and there are enough to outlast the arrivals. */
static void put_jobs(FILE *file, const struct contention *row, double urgent_ns,
                     double neighbour_ns)
{
    struct arrivals arrivals = arrivals_from(0, row->period_ns);
    double job_ns = neighbour_ns * hosted_party(row->neighbour).launches;

    for (unsigned i = 0; i < TRACED_ARRIVALS; i++) {
        fprintf(file, "{\"type\":\"job\",\"queue\":\"urgent\",\"release_ns\":%" PRId64 ",",
                arrivals_next(&arrivals));
        put_steps(file, row->urgent, urgent_ns);
    }
    fprintf(file, "{\"type\":\"job\",\"queue\":\"neighbour\",\"count\":%.0f,",
            ceil(1.1 * (double)arrivals.last_ns / job_ns));
    put_steps(file, row->neighbour, neighbour_ns);
}

/* A native rate includes the gap between plain launches, which a trace's kernel_ns leaves out. */
static double kernel_ns_at(double kernels_per_s)
{
    return SEC / kernels_per_s - (bench.native == &cuda_native ? (double)hopper_machine.gap_ns : 0);
}

/*
 * The simulator assumes that a kernel fills the device, and takes proportionally longer on fewer
 * CUs. Neither holds for the urgent kernel. So for a row with a partition, the kernel is timed on
 * the partition and that time is scaled to the whole device.
 */
static double urgent_launch_ns(const struct contention *row)
{
    struct trial trial = { .method = measure_solo_rate, .subject = native_urgent(row) };
    double part = row->exclusive ? (double)trial.subject.contract.cus / bench.device.cus : 1;
    struct result solo;

    if (!row->urgent->launch.kernel)
        return 0;
    if (!bench.native)
        return SEC / solo_rate(row->urgent);
    solo = trial_share(row->exclusive ? "urgent kernel, confined" : "urgent kernel", &trial);
    return kernel_ns_at(MEASURED(solo, kernels_per_s)) * part;
}

/* The simulator models an NVIDIA GPU, so the goal is binding only on CUDA. */
static void report_p50s(const char *name, double simulated_us, double live_us)
{
    const struct goal goal = { .at_most = 1.1,
                               .at_least = 0.9,
                               .advisory = bench.native != &cuda_native };

    report_figure((struct figure){ name, "p50", "us", simulated_us, live_us, goal });
}

static void model_contention(const struct contention *row)
{
    struct result live = run_contention(row, &modes[MODE_BUSY_POLL]), simulated;
    double urgent_ns = urgent_launch_ns(row);
    double neighbour_ns = kernel_ns_at(solo_rate(row->neighbour));
    struct trace_file trace;

    if (isnan(urgent_ns) || isnan(neighbour_ns) || !begin_trace(&trace, row->name))
        return;
    put_queues(trace.file, urgent_contract(row));
    put_jobs(trace.file, row, urgent_ns, neighbour_ns);
    simulated = end_and_simulate(&trace, row->name);
    report_p50s(row->name, MEASURED(simulated, queue_p50_us[0]), MEASURED(live, to_end.p50_us));
}

static void model_demo(void)
{
    static const char *const queues[] = { "demo camera", "demo train" };
    struct result live, simulated;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/bench/demo.jsonl", bench.build);
    live = trial_run("demo, live", &(struct trial){ .method = measure_live_replay, .trace = path });
    simulated = simulate("demo", path);
    for (size_t i = 0; i < ARRAY_SIZE(queues); i++)
        report_p50s(queues[i], MEASURED(simulated, queue_p50_us[i]),
                    MEASURED(live, queue_p50_us[i]));
}

void measure_model_row(void)
{
    if (!bench.daemon) {
        report_skip("it needs gpuarbd");
        return;
    }
    model_demo();
    for (const struct contention *const *row = contentions; *row; row++)
        model_contention(*row);
}

/* Four queues whose periods drift against each other, and which keep the device 3/4 busy. */
static void put_million_jobs(FILE *file)
{
    static const struct {
        const char *name, *terms;
        int every_us, kernel_us, kernels;
    } queues[] = {
        { "control", "\"priority\":50,\"deadline_ns\":500000", 1000, 20, 2 },
        { "camera", "\"priority\":20,\"deadline_ns\":1000000", 1010, 50, 3 },
        { "batch", "\"weight\":300", 990, 100, 4 },
        { "spare", "\"weight\":100", 1003, 150, 1 },
    };

    for (size_t i = 0; i < ARRAY_SIZE(queues); i++)
        fprintf(file,
                "{\"type\":\"queue\",\"name\":\"%s\",%s}\n"
                "{\"type\":\"job\",\"queue\":\"%s\",\"count\":%zu,\"every_ns\":%d000,"
                "\"steps\":[{\"kernel_ns\":%d000,\"count\":%d}]}\n",
                queues[i].name, queues[i].terms, queues[i].name,
                SIMULATED_JOBS / ARRAY_SIZE(queues), queues[i].every_us, queues[i].kernel_us,
                queues[i].kernels);
}

void measure_simulator_row(void)
{
    struct trace_file trace;
    struct result simulated;

    if (!begin_trace(&trace, "million"))
        return;
    put_million_jobs(trace.file);
    simulated = end_and_simulate(&trace, "million");
    report_figure(
        (struct figure){ "a million jobs", "", "s",
                         MEASURED(simulated, seconds) * SIMULATED_JOBS / simulated.samples, NAN,
                         (struct goal){ .at_most = 5, .absolute = true } });
}
