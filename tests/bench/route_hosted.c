/* Jobs through gpuarbd: prepared and then started, or sent whole over the socket. */
#include <stdlib.h>

#include "tests/bench/bench.h"

static struct party self;
static gpuarb_client *client;
static gpuarb_queue queue;
static gpuarb_prepared prepared;
static struct gpuarb_arg arguments[2];
static struct gpuarb_step *steps;

static int explain(int r, struct reason *why)
{
    return r < 0 ? fail(why, r, "%s", gpuarb_error()) : 0;
}

static int make_steps(gpuarb_module module, gpuarb_buffer sink, struct reason *why)
{
    free(steps);
    steps = calloc(self.launches, sizeof(*steps));
    if (!steps)
        return fail_no_memory(why);
    arguments[0] = (struct gpuarb_arg)GPUARB_POINTER(sink);
    arguments[1] = (struct gpuarb_arg)GPUARB_VALUE(self.launch.rounds);
    for (unsigned i = 0; i < self.launches; i++)
        steps[i] =
            (struct gpuarb_step)GPUARB_LAUNCH(.module = module, .kernel = self.launch.kernel,
                                              .grid = { self.launch.blocks },
                                              .block = { self.launch.threads }, .args = arguments,
                                              .arg_count = self.launch.rounds ? 2 : 0);
    return 0;
}

/* An earlier client of this process stays connected, and idle. */
static int open_socket(const struct party *party, struct reason *why)
{
    struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = bench.socket);
    gpuarb_module module;
    gpuarb_buffer sink;
    int r = gpuarb_connect(&options, &client);

    self = *party;
    self.contract.size = sizeof(self.contract);
    if (r == 0)
        r = gpuarb_queue_open(client, &self.contract, &queue, NULL);
    if (r == 0)
        r = gpuarb_module_load_file(client, queue, bench.module, &module);
    if (r == 0)
        r = gpuarb_device_alloc(client, queue, sizeof(float), &sink);
    return r == 0 ? make_steps(module, sink, why) : explain(r, why);
}

static int open_prepared(const struct party *party, struct reason *why)
{
    int r = open_socket(party, why);

    return r < 0 ? r : explain(gpuarb_prepare(client, queue, steps, self.launches, &prepared), why);
}

static int start(gpuarb_job *job, struct reason *why)
{
    if (self.route == &prepared_route)
        return explain(gpuarb_start(client, prepared, NULL, job), why);
    return explain(gpuarb_submit(client, queue, steps, self.launches, NULL, job), why);
}

static int collect(gpuarb_job job, struct gpuarb_receipt *receipt, struct reason *why)
{
    int r = explain(gpuarb_wait(client, job, GPUARB_FOREVER, receipt), why);

    if (r < 0)
        return r;
    if (receipt->outcome != GPUARB_OK && receipt->outcome != GPUARB_LATE)
        return fail(why, -EIO, "a job ended as %s: %s", gpuarb_outcome_name(receipt->outcome),
                    receipt->reason);
    if (!receipt->start_ns || !receipt->end_ns)
        return fail(why, -EIO, "a receipt has no device times");
    return 0;
}

static int run(struct sample *sample, struct reason *why)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    int64_t called = clock_now(), seen;
    gpuarb_job job;
    int r = start(&job, why);

    if (r == 0)
        r = collect(job, &receipt, why);
    seen = clock_now();
    *sample = (struct sample){
        .total_ns = seen - called,
        .phase_ns = {
            [PHASE_TO_RELEASE] = receipt.release_ns - called,
            [PHASE_TO_GRANT] = receipt.grant_ns - receipt.release_ns,
            [PHASE_TO_START] = receipt.start_ns - receipt.grant_ns,
            [PHASE_TO_END] = receipt.end_ns - receipt.start_ns,
            [PHASE_TO_SEEN] = seen - receipt.end_ns,
        },
    };
    return r;
}

static int pipeline(uint64_t jobs, struct progress *progress, struct reason *why)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    uint64_t started = 0, finished = 0;
    gpuarb_job job;
    int r = 0;

    while (r == 0) {
        if (started < jobs && started - finished < self.depth && !progress->stop) {
            r = start(&job, why);
            started++;
        } else if (finished < started) {
            r = collect(GPUARB_ANY_JOB, &receipt, why);
            finished++;
            progress->kernels += self.launches;
        } else {
            break;
        }
    }
    return r;
}

const struct route prepared_route = { true, open_prepared, run, pipeline };
const struct route socket_route = { true, open_socket, run, pipeline };
