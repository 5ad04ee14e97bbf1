/* An urgent queue beside another tenant that sends jobs as fast as gpuarbd will take them. */
#include <pthread.h>
#include <unistd.h>

#include "tests/bench/rows.h"

enum {
    CONNECTIONS = 4,
    FLOOD_DEPTH = 8192, /* jobs pending on each connection; in all, half a tenant's quota */
};

struct connection {
    gpuarb_client *client;
    gpuarb_queue queue;
    bool sends_whole; /* submits over the socket, instead of starting a prepared job */
    gpuarb_prepared prepared;
    struct progress *progress;
    pthread_t thread;
    struct reason why;
};

static const struct gpuarb_step noop =
    GPUARB_LAUNCH(.kernel = "noop", .grid = { 1 }, .block = { 1 });
static struct connection connections[CONNECTIONS];
static unsigned depth;

static int open_flood(const struct party *party, struct reason *why)
{
    const struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = bench.socket);
    struct gpuarb_contract contract = party->contract;
    int r = 0;

    contract.size = sizeof(contract);
    depth = party->depth;
    for (int i = 0; r == 0 && i < CONNECTIONS; i++) {
        struct connection *each = &connections[i];

        each->sends_whole = i == 0;
        r = gpuarb_connect(&options, &each->client);
        if (r == 0)
            r = gpuarb_queue_open(each->client, &contract, &each->queue, NULL);
        if (r == 0 && !each->sends_whole)
            r = gpuarb_prepare(each->client, each->queue, &noop, 1, &each->prepared);
    }
    return r < 0 ? fail(why, r, "%s", gpuarb_error()) : 0;
}

static void *keep_sending(void *argument)
{
    struct connection *own = argument;
    unsigned pending = 0;
    gpuarb_job job;
    int r = 0;

    while (r == 0 && !own->progress->stop) {
        if (pending < depth) {
            r = !own->sends_whole ? gpuarb_start(own->client, own->prepared, NULL, &job)
                                  : gpuarb_submit(own->client, own->queue, &noop, 1, NULL, &job);
            pending++;
        } else {
            r = gpuarb_wait(own->client, GPUARB_ANY_JOB, GPUARB_FOREVER, NULL);
            pending--;
            own->progress->kernels++;
        }
    }
    if (r < 0)
        reason_set(&own->why, "%s", gpuarb_error());
    return NULL;
}

static int flood(uint64_t jobs, struct progress *progress, struct reason *why)
{
    int started = 0, r = 0;

    (void)jobs;
    for (; r == 0 && started < CONNECTIONS; started += r == 0) {
        connections[started].progress = progress;
        if (pthread_create(&connections[started].thread, NULL, keep_sending, &connections[started]))
            r = fail(why, -EAGAIN, "cannot start a thread");
    }
    if (r < 0)
        progress->stop = true;
    while (started-- > 0) {
        pthread_join(connections[started].thread, NULL);
        if (connections[started].why.text[0])
            r = fail(why, -EIO, "%s", connections[started].why.text);
    }
    return r;
}

static const struct route flood_route = { true, open_flood, NULL, flood };

static struct result run_beside(struct trial trial, const char *variant, struct party neighbour)
{
    trial.neighbour = neighbour;
    trial.neighbour.route = &flood_route;
    trial.neighbour.uid = UID_OF_WEIGHT_25;
    return trial_run(variant, &trial);
}

static void compare(const char *variant, struct result result, struct result alone,
                    struct goal goal)
{
    report_figure((struct figure){ "urgent p99", variant, "us", MEASURED(result, latency.p99_us),
                                   MEASURED(alone, latency.p99_us), goal });
    report_figure((struct figure){ "flood", variant, "/s",
                                   MEASURED(result, neighbour_kernels_per_s), .baseline = NAN });
}

void measure_flood_row(void)
{
    const struct gpuarb_contract always_skipped = { .flags = GPUARB_SKIP_LATE, .deadline_ns = 1 };
    const struct goal goal = { .at_most = 1.2 }, none = { 0 };
    struct trial trial = {
        .method = measure_arrivals,
        .jobs = MAX(bench.samples / 4, MIN(bench.samples, 300)),
        .subject = hosted_party(&urgent_job),
    };
    struct result alone, requests, launches, quiet;

    if (geteuid() != 0) {
        report_skip("two tenants are two users, and only root can become those");
        return;
    }
    trial.subject.contract = urgent_contract(contentions[0]);
    trial.subject.contract.flags |= GPUARB_BUSY_POLL;
    alone = trial_run("alone", &trial);
    requests = run_beside(trial, "requests",
                          (struct party){ .depth = FLOOD_DEPTH, .contract = always_skipped });
    launches = run_beside(trial, "launches", (struct party){ .depth = FLOOD_DEPTH });
    quiet = run_beside(trial, "no flood", (struct party){ .depth = 1 });
    compare("requests", requests, alone, goal);
    compare("launches", launches, alone, goal);
    compare("no flood", quiet, alone, none);

    /* Another tenant's kernels cost a context switch even without a flood, so compare with that. */
    report_figure((struct figure){ "over no flood", "launches", "us",
                                   MEASURED(launches, latency.p99_us),
                                   MEASURED(quiet, latency.p99_us), none });
}
