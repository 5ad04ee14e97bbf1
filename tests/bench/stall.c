/*
 * How long one user can hold up gpuarbd's event loop within the default quotas. The neighbour does
 * one costly thing, and disconnects. The subject meanwhile times jobs that are skipped at once, and
 * so need the daemon but no device.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/status/query.h"
#include "proto/limits.h"
#include "tests/bench/rows.h"

#define PROBE_EVERY_NS (200 * USEC)

/* These are at or just under the default quotas. */
enum {
    QUEUES = 4095,
    JOBS = 65000,
    WIDE_JOBS = 12000, /* with AFTER_MAX prerequisites each, they nearly fill job_memory */
    BUFFERS = 260000,
    REPEATS = 10,
};

static const struct gpuarb_step noop = GPUARB_LAUNCH(.kernel = "noop", .elements = 1);
static gpuarb_client *client;
static gpuarb_queue queue;
static struct reason *failure;

/* Takes the result of a call to the library. */
static bool succeeds(int result)
{
    trial_heartbeat();
    if (result < 0)
        reason_set(failure, "%s", gpuarb_error());
    return result >= 0;
}

static bool connect_and_open(struct gpuarb_contract contract)
{
    const struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = bench.socket);

    contract.size = sizeof(contract);
    return succeeds(gpuarb_connect(&options, &client)) &&
           succeeds(gpuarb_queue_open(client, &contract, &queue, NULL));
}

static bool adjust(Gpuarb__Adjust__ActionCase action, Gpuarb__Amendment *amendment)
{
    Gpuarb__Adjust request = GPUARB__ADJUST__INIT;
    Gpuarb__Empty empty = GPUARB__EMPTY__INIT;
    const Gpuarb__Adjusted *adjusted;
    struct arena arena = { 0 };
    int r;

    request.which_case = GPUARB__ADJUST__WHICH_NAME;
    request.name = "burden";
    request.action_case = action;
    if (amendment)
        request.set = amendment;
    else
        request.pause = &empty;
    r = query_adjust(bench.socket, &request, &arena, &adjusted, failure);
    arena_free(&arena);
    return r == 0;
}

/* Asks for a status, and returns how many queues it has, or an error. */
static int count_queues(void)
{
    const Gpuarb__Status *status;
    struct arena arena = { 0 };
    int r = query_status(bench.socket, &arena, &status, failure);

    if (r == 0)
        r = (int)status->n_queues;
    arena_free(&arena);
    trial_heartbeat();
    return r;
}

/* Pauses the queue, and gives it jobs that each come after so many of the jobs before them. */
static bool fill_queue(unsigned jobs, unsigned prerequisites)
{
    gpuarb_job after[AFTER_MAX];
    gpuarb_prepared prepared;
    bool ok = adjust(GPUARB__ADJUST__ACTION_PAUSE, NULL) &&
              succeeds(gpuarb_prepare(client, queue, &noop, 1, &prepared));

    for (unsigned i = 0; ok && i < jobs; i++) {
        const struct gpuarb_job_options options =
            GPUARB_INIT(gpuarb_job_options, .after = after, .after_count = MIN(i, prerequisites));
        gpuarb_job job;

        ok = succeeds(gpuarb_start(client, prepared, &options, &job));
        after[i % MAX(prerequisites, 1)] = job;
    }
    return ok;
}

static bool show_many_queues(void)
{
    const struct gpuarb_contract periodic = GPUARB_INIT(gpuarb_contract, .period_ns = SEC);
    bool ok = true;

    for (int i = 0; ok && i < QUEUES; i++)
        ok = succeeds(gpuarb_queue_open(client, &periodic, &(gpuarb_queue){ 0 }, NULL));
    for (int i = 0; ok && i < REPEATS; i++)
        ok = count_queues() >= 0;
    return ok;
}

static bool lend_rank_to_a_graph(void)
{
    bool ok = fill_queue(WIDE_JOBS, AFTER_MAX);
    gpuarb_job last = WIDE_JOBS, urgent;
    const struct gpuarb_job_options options =
        GPUARB_INIT(gpuarb_job_options, .deadline_ns = SEC, .after = &last, .after_count = 1);

    ok = ok && succeeds(gpuarb_submit(client, queue, &noop, 1, &options, &urgent));
    sleep_until(clock_now() + SEC / 2);
    return ok && succeeds(gpuarb_cancel(client, urgent));
}

static bool change_and_cancel_a_backlog(void)
{
    Gpuarb__Amendment amendment = GPUARB__AMENDMENT__INIT;
    Gpuarb__Contract contract = GPUARB__CONTRACT__INIT;
    bool ok = fill_queue(JOBS, 0);

    amendment.contract = &contract;
    amendment.fields = (char *[]){ "priority" };
    amendment.n_fields = 1;
    for (contract.priority = -1; ok && contract.priority >= -REPEATS; contract.priority--)
        ok = adjust(GPUARB__ADJUST__ACTION_SET, &amendment);
    return ok && adjust(GPUARB__ADJUST__ACTION_CANCEL, NULL);
}

static bool fail_a_chain(void)
{
    return fill_queue(JOBS, 1) && succeeds(gpuarb_cancel(client, 1)) &&
           succeeds(gpuarb_wait(client, JOBS, GPUARB_FOREVER,
                                &(struct gpuarb_receipt){ .size = sizeof(struct gpuarb_receipt) }));
}

static bool run_large_plans(void)
{
    static struct gpuarb_step steps[STEPS_MAX];
    gpuarb_job job;
    bool ok = true;

    for (size_t i = 0; ok && i < STEPS_MAX; i++) {
        steps[i] = (struct gpuarb_step)GPUARB_FILL(.bytes = 4);
        ok = succeeds(gpuarb_device_alloc(client, queue, 4, &steps[i].to));
    }
    for (int i = 0; ok && i < 3; i++)
        ok = succeeds(gpuarb_submit(client, queue, steps, STEPS_MAX, NULL, &job)) &&
             succeeds(gpuarb_wait(client, job, GPUARB_FOREVER, NULL));
    return ok;
}

static bool allocate_many_buffers(void)
{
    bool ok = true;

    for (int i = 0; ok && i < BUFFERS; i++)
        ok = succeeds(gpuarb_device_alloc(client, queue, 1, &(gpuarb_buffer){ 0 }));
    return ok;
}

static const struct burden {
    const char *name;
    bool (*impose)(void);
    uint32_t flags;
} burdens[] = {
    { "queues", show_many_queues, 0 },
    { "graph", lend_rank_to_a_graph, GPUARB_OUT_OF_ORDER },
    { "backlog", change_and_cancel_a_backlog, 0 },
    { "chain", fail_a_chain, 0 },
    { "plans", run_large_plans, 0 },
    { "buffers", allocate_many_buffers, 0 },
}, *burden;

static int open_burden(const struct party *party, struct reason *why)
{
    (void)party;
    failure = why;
    return connect_and_open((struct gpuarb_contract){ .name = "burden", .flags = burden->flags })
               ? 0
               : -EIO;
}

/* The subject starts at the first progress, and stops when this returns. */
static int impose_burden(uint64_t jobs, struct progress *progress, struct reason *why)
{
    int queues;

    (void)jobs;
    (void)why;
    progress->kernels++;
    if (!burden->impose())
        return -EIO;
    gpuarb_disconnect(client);
    do
        sleep_until(clock_now() + SEC / 2);
    while ((queues = count_queues()) > 0);
    return queues;
}

static int probe(const struct trial *trial, const struct progress *neighbour, struct result *result,
                 struct reason *why)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    gpuarb_prepared prepared;
    gpuarb_job job;
    bool ok;

    (void)trial;
    failure = why;
    ok =
        connect_and_open((struct gpuarb_contract){ .flags = GPUARB_SKIP_LATE, .deadline_ns = 1 }) &&
        succeeds(gpuarb_prepare(client, queue, &noop, 1, &prepared));
    for (; ok && !neighbour->stop; result->samples++) {
        int64_t began_ns = clock_now();

        ok = succeeds(gpuarb_start(client, prepared, NULL, &job)) &&
             succeeds(gpuarb_wait(client, job, GPUARB_FOREVER, &receipt));
        result->figures[0] = MAX(result->figures[0], (double)(clock_now() - began_ns) / USEC);
        sleep_until(began_ns + PROBE_EVERY_NS);
    }
    return ok ? 0 : -EIO;
}

void measure_stall_row(void)
{
    static const struct route route = { true, open_burden, NULL, impose_burden };
    const struct trial trial = { probe, .neighbour = { &route, .uid = UID_OF_WEIGHT_25 } };

    if (geteuid() != 0) {
        report_skip("two tenants are two users, and only root can become those");
        return;
    }
    for (burden = burdens; burden < burdens + ARRAY_SIZE(burdens); burden++) {
        struct result result = trial_run(burden->name, &trial);

        report_figure((struct figure){ "longest wait", burden->name, "us",
                                       MEASURED(result, figures[0]), NAN,
                                       (struct goal){ .at_most = 1000, .absolute = true } });
    }
}
