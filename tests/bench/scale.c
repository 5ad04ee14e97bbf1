/*
 * Measures gpuarbd under many clients and many jobs. Each row starts a fresh daemon, so that memory
 * freed by earlier rows cannot hide growth.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/rows.h"

#define SETTLE_NS (100 * MSEC)

enum {
    CLIENTS = 1000,
    ROUNDS = 100,
};

static int start_own_daemon(struct reason *why)
{
    char program[PATH_MAX], backend[sizeof(bench.device.backend)];

    snprintf(program, sizeof(program), "%s/bin/gpuarbd", bench.build);
    snprintf(backend, sizeof(backend), "%s", bench.device.backend);
    return daemon_start(program, backend, why);
}

static struct footprint settled_footprint(bool with_workers)
{
    sleep_until(clock_now() + SETTLE_NS);
    return daemon_footprint(with_workers);
}

enum {
    CONNECTED_KIB,
    WORKED_KIB,
};

static int connect_all(gpuarb_client **clients, struct reason *why)
{
    const struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = bench.socket);
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    for (int i = 0; i < CLIENTS; i++)
        if (gpuarb_connect(&options, &clients[i]) < 0)
            return fail(why, -EIO, "client %d: %s", i, gpuarb_error());
    return 0;
}

static int run_one_job(gpuarb_client *client, struct reason *why)
{
    const struct gpuarb_step step = GPUARB_LAUNCH(.kernel = "noop", .grid = { 1 }, .block = { 1 });
    const struct gpuarb_contract contract = { .size = sizeof(contract) };
    gpuarb_prepared prepared;
    gpuarb_queue queue;
    gpuarb_job job;
    int r = gpuarb_queue_open(client, &contract, &queue, NULL);

    if (r == 0)
        r = gpuarb_prepare(client, queue, &step, 1, &prepared);
    if (r == 0)
        r = gpuarb_start(client, prepared, NULL, &job);
    if (r == 0)
        r = gpuarb_wait(client, job, GPUARB_FOREVER, NULL);
    trial_heartbeat();
    return r < 0 ? fail(why, r, "%s", gpuarb_error()) : 0;
}

static int connect_and_run_clients(struct result *result, struct reason *why)
{
    static gpuarb_client *clients[CLIENTS];
    double empty_kib = settled_footprint(false).resident_kib;
    int64_t began = clock_now();
    int r = connect_all(clients, why);

    result->seconds = (double)(clock_now() - began) / SEC;
    result->figures[CONNECTED_KIB] = (settled_footprint(false).resident_kib - empty_kib) / CLIENTS;
    for (int i = 0; r == 0 && i < CLIENTS; i++)
        r = run_one_job(clients[i], why);
    result->figures[WORKED_KIB] = (settled_footprint(false).resident_kib - empty_kib) / CLIENTS;
    result->samples = CLIENTS;
    return r;
}

static int measure_clients(const struct trial *trial, const struct progress *neighbour,
                           struct result *result, struct reason *why)
{
    int r = start_own_daemon(why);

    (void)trial;
    (void)neighbour;
    if (r == 0)
        r = connect_and_run_clients(result, why);
    daemon_stop();
    return r;
}

void measure_clients_row(void)
{
    const struct trial trial = { .method = measure_clients, .subject.route = &socket_route };
    const struct goal quick = { .at_most = 2, .absolute = true };
    const struct goal small = { .at_most = 64, .absolute = true };
    struct result result = trial_run("clients", &trial);

    report_figure(
        (struct figure){ "connecting", "1,000", "s", MEASURED(result, seconds), NAN, quick });
    report_figure((struct figure){ "memory each", "connected", "KiB",
                                   MEASURED(result, figures[CONNECTED_KIB]), NAN, small });
    report_figure((struct figure){ "memory each", "after a job", "KiB",
                                   MEASURED(result, figures[WORKED_KIB]), NAN, small });
}

enum {
    FIRST_KIB,
    FIRST_DESCRIPTORS,
    LAST_KIB,
    LAST_DESCRIPTORS,
};

static int run_as(struct party party, const struct route *route, unsigned jobs, struct reason *why)
{
    struct progress progress = { 0 };
    int r;

    party.route = route;
    r = route->open(&party, why);
    return r < 0 ? r : route->pipeline(jobs, &progress, why);
}

/*
 * Runs a short-lived client process, which uses a module, a buffer, prepared jobs and submitted
 * jobs.
 */
static int run_round(const struct trial *trial, struct reason *why)
{
    unsigned whole = trial->jobs / 50;
    int status;
    pid_t pid = fork();

    if (pid == 0) {
        int r = run_as(trial->subject, &prepared_route, trial->jobs - whole, why);

        if (r == 0)
            r = run_as(trial->subject, &socket_route, whole, why);
        _exit(r < 0); /* `why` is in shared memory, so the parent sees it */
    }
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return fail_errno(why, "cannot run a client");
    return WIFSIGNALED(status) ? fail(why, -ECHILD, "a client died") : -(status != 0);
}

static int measure_endurance(const struct trial *trial, const struct progress *neighbour,
                             struct result *result, struct reason *why)
{
    struct footprint first = { 0 }, last;
    int64_t began = clock_now();
    int r = start_own_daemon(why);

    (void)neighbour;
    for (int round = 0; r == 0 && round < ROUNDS; round++) {
        r = run_round(trial, why);
        if (round == 0)
            first = settled_footprint(true);
    }
    last = settled_footprint(true);
    daemon_stop();
    *result = (struct result){
        .samples = ROUNDS * trial->jobs,
        .seconds = (double)(clock_now() - began) / SEC,
        .figures = { first.resident_kib, first.descriptors, last.resident_kib, last.descriptors },
    };
    return r;
}

void measure_endurance_row(void)
{
    const struct trial trial = {
        .method = measure_endurance,
        .jobs = (unsigned)MIN(50 * bench.samples, UINT_MAX / ROUNDS),
        .subject = { &prepared_route, empty_kernel, 1, RATE_DEPTH },
    };
    struct result result = trial_run("endurance", &trial);
    char jobs[32];

    snprintf(jobs, sizeof(jobs), "%gM jobs", result.samples / 1e6);
    report_figure((struct figure){
        "resident", jobs, "MiB", MEASURED(result, figures[LAST_KIB]) / KIB,
        MEASURED(result, figures[FIRST_KIB]) / KIB, (struct goal){ .at_most = 1.05 } });
    report_figure((struct figure){
        "descriptors", jobs, "", MEASURED(result, figures[LAST_DESCRIPTORS]),
        MEASURED(result, figures[FIRST_DESCRIPTORS]), (struct goal){ .at_most = 1 } });
}
