/* Measures what recording costs, and how closely a recording's replay matches the original run. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/lab/trace/trace.h"
#include "tests/bench/rows.h"

enum {
    ROUNDS = 5,
};

enum state {
    STATE_OFF,
    STATE_ALWAYS_ON,
    STATE_RECORDING,
    STATES,
};

static char program[PATH_MAX], trace_path[PATH_MAX];

static void name_files(const char *trace)
{
    snprintf(program, sizeof(program), "%s/bin/gpuarbctl", bench.build);
    snprintf(trace_path, sizeof(trace_path), "%s/bench/%s", bench.build, trace);
}

static int by_value(const void *left, const void *right)
{
    const double *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), by_value);
    return count ? values[count / 2] : NAN;
}

/* Starts `gpuarbctl record`, and returns once it has written the trace's header. */
static int start_recording(pid_t *pid, struct reason *why)
{
    struct stat file;

    unlink(trace_path);
    *pid = fork();
    if (*pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (!freopen("/dev/null", "w", stderr))
            _exit(EXIT_FAILURE);
        execl(program, "gpuarbctl", "record", "--socket", bench.socket, "-o", trace_path,
              (char *)NULL);
        _exit(EXIT_NOT_FOUND);
    }
    while (*pid > 0 && waitpid(*pid, NULL, WNOHANG) == 0) {
        if (stat(trace_path, &file) == 0 && file.st_size > 0)
            return 0;
        sleep_until(clock_now() + MSEC);
    }
    return fail(why, -ECHILD, "gpuarbctl record did not start");
}

static int time_jobs(const struct trial *trial, double *per_s, struct reason *why)
{
    struct progress progress = { 0 };
    int64_t began = clock_now();
    int r = trial->subject.route->pipeline(trial->jobs, &progress, why);

    *per_s = (double)trial->jobs * SEC / (double)(clock_now() - began);
    return r;
}

static int time_recorded_jobs(const struct trial *trial, double *per_s, struct reason *why)
{
    int status = 0;
    pid_t pid;
    int r = start_recording(&pid, why);

    if (r < 0)
        return r;
    r = time_jobs(trial, per_s, why);
    kill(pid, SIGINT);
    waitpid(pid, &status, 0);
    return r == 0 && status != 0 ? fail(why, -ECHILD, "gpuarbctl record failed") : r;
}

static int time_round(const struct trial *trial, double rates[STATES], struct reason *why)
{
    int r = daemon_set_recorder(false, why);

    if (r == 0)
        r = time_jobs(trial, &rates[STATE_OFF], why);
    if (r == 0)
        r = daemon_set_recorder(true, why);
    for (int pass = 0; r == 0 && pass < 2; pass++) /* the first pass grows the recorder's memory */
        r = time_jobs(trial, &rates[STATE_ALWAYS_ON], why);
    return r < 0 ? r : time_recorded_jobs(trial, &rates[STATE_RECORDING], why);
}

/*
 * The states alternate within one process, so any drift in the machine's speed affects all alike.
 */
static int measure_cost(const struct trial *trial, const struct progress *neighbour,
                        struct result *result, struct reason *why)
{
    double rates[STATES][ROUNDS], round[STATES] = { 0 };
    struct trace last;
    int r = trial->subject.route->open(&trial->subject, why);

    (void)neighbour;
    if (r == 0)
        r = time_jobs(trial, round, why);
    for (int i = 0; r == 0 && i < ROUNDS; i++) {
        r = time_round(trial, round, why);
        for (int state = 0; state < STATES; state++)
            rates[state][i] = round[state];
    }
    if (r == 0)
        r = trace_load(&last, trace_path, why);
    if (r != 0)
        return r;
    for (int state = 0; state < STATES; state++)
        result->figures[state] = median(rates[state], ROUNDS);
    result->figures[STATES] = 100.0 * (double)last.job_count / trial->jobs;
    result->samples = trial->jobs;
    trace_free(&last);
    return 0;
}

void measure_record_row(void)
{
    const struct mode *mode = &modes[MODE_BUSY_POLL];
    const struct trial trial = {
        .method = measure_cost,
        .jobs = 25 * bench.samples,
        .subject = { &prepared_route, empty_kernel, 1, RATE_DEPTH, { .flags = mode->flags } },
    };
    struct result result;
    struct reason why;
    double off;

    name_files("record.jsonl");
    result = trial_run("off, on and recording", &trial);
    unlink(trace_path);
    if (bench.daemon && !result.samples && daemon_set_recorder(true, &why) < 0)
        report_failure("recorder", &why);
    off = MEASURED(result, figures[STATE_OFF]);
    report_figure((struct figure){ "jobs", "always on", "/s",
                                   MEASURED(result, figures[STATE_ALWAYS_ON]), off,
                                   at_least(0.97, mode) });
    report_figure((struct figure){ "jobs", "recording", "/s",
                                   MEASURED(result, figures[STATE_RECORDING]), off,
                                   at_least(0.97, mode) });
    report_figure((struct figure){ "in the file", "recording", "%",
                                   MEASURED(result, figures[STATES]), NAN,
                                   (struct goal){ .at_least = 100, .absolute = true } });
}

static double recorded_p50_us(const struct trace *trace, size_t queue)
{
    double *latencies = calloc(trace->series_count, sizeof(*latencies)), p50;
    size_t count = 0;

    for (size_t i = 0; latencies && i < trace->series_count; i++) {
        const struct trace_series *job = &trace->series[i];

        if (job->queue == queue && job->receipt.outcome == TRACE_OK)
            latencies[count++] = (double)(job->receipt.end_ns - job->release_ns) / USEC;
    }
    p50 = latencies ? median(latencies, count) : NAN;
    free(latencies);
    return p50;
}

static int record_since(int64_t began, struct trace *trace, struct reason *why)
{
    char last[32];
    const char *command[] = { program,    "record", "--socket", bench.socket, "-o",
                              trace_path, "--last", last,       "--json",     NULL };
    int r;

    snprintf(last, sizeof(last), "%jdus", (intmax_t)((clock_now() - began) / USEC));
    r = tool_run(command, NULL, why);
    return r < 0 ? r : trace_load(trace, trace_path, why);
}

static void compare_replay(const struct trace *trace)
{
    const struct trial trial = { .method = measure_live_replay, .trace = trace_path };
    struct result replayed = trial_run("replayed", &trial);

    for (size_t i = 0; i < MIN(trace->queue_count, ARRAY_SIZE(replayed.queue_p50_us)); i++)
        report_figure((struct figure){
            "p50", trace->queues[i].name, "us", MEASURED(replayed, queue_p50_us[i]),
            recorded_p50_us(trace, i), (struct goal){ .at_least = 0.9, .at_most = 1.1 } });
}

void measure_replayed_row(void)
{
    struct trial trial = {
        .method = measure_arrivals,
        .jobs = MAX(bench.samples / 7, 1),
        .subject = hosted_party(&urgent_job),
        .neighbour = hosted_party(&short_load),
    };
    struct trace trace;
    struct reason why;
    int64_t began;

    name_files("replayed.jsonl");
    trial.subject.contract = urgent_contract(contentions[0]);
    trial.subject.contract.flags |= GPUARB_BUSY_POLL;
    trial.subject.contract.name = "urgent";
    trial.neighbour.contract.name = "neighbour";
    sleep_until(clock_now() + 200 * MSEC); /* keeps the last row's jobs out of the recording */
    began = clock_now();
    if (!trial_run("recorded", &trial).samples)
        return;
    if (record_since(began, &trace, &why) < 0) {
        report_failure("recording", &why);
        return;
    }
    compare_replay(&trace);
    trace_free(&trace);
}
