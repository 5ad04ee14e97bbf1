/* The work of the growth rows that load `replay --for`, `explain` and `record`. */
#include <signal.h>
#include <unistd.h>

#include "tests/bench/growth.h"

#define HEADER "{\"type\":\"header\",\"format\":\"gpuarb-trace\",\"version\":1}\n"
#define RECORD_STARTS_NS (300 * MSEC)

/* Like an imported training step: 24 short jobs in 4 ms, beside a request of 40 ms each second. */
int simulate_laps(unsigned size, struct cost *cost, struct reason *why)
{
    char length[16], requests[PATH_MAX];
    const char *arguments[] = { "replay", "--simulate", "--policy", "off,arbiter", "--for",
                                length,   "/dev/stdin", requests,   NULL };
    FILE *train, *chat;
    int r = growth_open_input(&train, why);

    if (r == 0)
        r = growth_open_input(&chat, why);
    if (r < 0)
        return r;
    fputs(HEADER "{\"type\":\"queue\",\"name\":\"train\"}\n", train);
    for (int i = 0; i < 24; i++)
        fprintf(train,
                "{\"type\":\"job\",\"queue\":\"train\",\"release_ns\":%d,"
                "\"steps\":[{\"kernel_ns\":%d,\"count\":3}]}\n",
                i * 166667, 3000 + 100 * i);
    fputs(HEADER "{\"type\":\"queue\",\"name\":\"requests\",\"priority\":50}\n"
                 "{\"type\":\"job\",\"queue\":\"requests\",\"every_ns\":999999937,"
                 "\"steps\":[{\"kernel_ns\":4e7,\"sliceable\":true}]}\n",
          chat);
    fflush(chat);
    snprintf(length, sizeof(length), "%us", size);
    snprintf(requests, sizeof(requests), "/proc/%d/fd/%d", getpid(), fileno(chat));
    return growth_run_ctl(arguments, train, cost, why);
}

/* Every queue has a backlog from the start, so all of them delay the job that is explained. */
int explain_busy_queues(unsigned size, struct cost *cost, struct reason *why)
{
    const char *arguments[] = { "explain", "--trace", "-", "q0", NULL };
    FILE *trace;
    int r = growth_open_input(&trace, why);

    if (r < 0)
        return r;
    fputs(HEADER, trace);
    for (unsigned i = 0; i < size; i++)
        fprintf(trace,
                "{\"type\":\"queue\",\"name\":\"q%u\"}\n{\"type\":\"job\",\"queue\":\"q%u\","
                "\"count\":20,\"every_ns\":1e6,\"steps\":[{\"kernel_ns\":2e4}]}\n",
                i, i);
    return growth_run_ctl(arguments, trace, cost, why);
}

/* All clients share one context, so that the row does not wait for a worker to start for each. */
static int connect_and_run_job(gpuarb_client **client, struct reason *why)
{
    const struct gpuarb_options options =
        GPUARB_INIT(gpuarb_options, .socket = bench.socket, .context = "growth");
    const struct gpuarb_step step = GPUARB_LAUNCH(.kernel = "noop", .grid = { 1 }, .block = { 1 });
    const struct gpuarb_contract contract = GPUARB_INIT(gpuarb_contract, .name = "brief");
    gpuarb_queue queue;
    gpuarb_job job;
    int r = gpuarb_connect(&options, client);

    if (r == 0)
        r = gpuarb_queue_open(*client, &contract, &queue, NULL);
    if (r == 0)
        r = gpuarb_submit(*client, queue, &step, 1, NULL, &job);
    if (r == 0)
        r = gpuarb_wait(*client, job, GPUARB_FOREVER, NULL);
    trial_heartbeat();
    return r < 0 ? fail(why, r, "%s", gpuarb_error()) : 0;
}

static int record_clients(unsigned count, struct cost *cost, struct reason *why)
{
    const char *arguments[] = {
        "record", "--socket", bench.socket, "-o", "-", "--for", "1h", NULL
    };
    gpuarb_client *keeps_worker = NULL;
    int r = connect_and_run_job(&keeps_worker, why);
    pid_t recorder = growth_start_ctl(arguments, NULL);

    sleep_until(clock_now() + RECORD_STARTS_NS);
    for (unsigned i = 0; r == 0 && i < count; i++) {
        gpuarb_client *client = NULL;

        r = connect_and_run_job(&client, why);
        gpuarb_disconnect(client);
    }
    if (recorder > 0)
        kill(recorder, SIGINT);
    return r < 0 ? r : growth_await_ctl(recorder, "record", cost, why);
}

int record_brief_clients(unsigned size, struct cost *cost, struct reason *why)
{
    char program[PATH_MAX];
    int r;

    snprintf(program, sizeof(program), "%s/bin/gpuarbd", bench.build);
    r = daemon_start(program, "cpu", why);
    if (r == 0)
        r = record_clients(size, cost, why);
    daemon_stop();
    return r;
}
