/* The routes through gpuarbd: jobs are prepared and then started, or submitted over the socket. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/bench/bench.h"

static struct party self;
static gpuarb_client *client;
static gpuarb_queue queue;
static gpuarb_prepared prepared;
static struct gpuarb_granted granted = { .size = sizeof(granted) };
static struct gpuarb_step *steps;

static int explain(int r, struct reason *why)
{
    return r < 0 ? fail(why, r, "%s", gpuarb_error()) : 0;
}

static int make_upload(struct gpuarb_step *step)
{
    void *data;
    int r;

    *step = (struct gpuarb_step)GPUARB_COPY(.bytes = self.launch.upload_bytes);
    r = gpuarb_host_alloc(client, queue, step->bytes, &step->from, &data);
    return r < 0 ? r : gpuarb_device_alloc(client, queue, step->bytes, &step->to);
}

static int make_launch(struct gpuarb_step *step)
{
    static const uint32_t first_block = 0;
    static struct gpuarb_arg arguments[] = {
        { .offset = 0 }, /* the sink */
        GPUARB_VALUE(self.launch.rounds),
        GPUARB_VALUE(first_block),
    };
    int r;

    *step = (struct gpuarb_step)GPUARB_LAUNCH(.kernel = self.launch.kernel,
                                              .grid = { self.launch.blocks },
                                              .block = { self.launch.threads }, .args = arguments,
                                              .arg_count = self.launch.rounds ? 2 : 0);
    if (self.launch.built_in) {
        step->args = &arguments[1];
        step->arg_count = 1;
        return 0;
    }
    if (self.launch.sliceable) {
        step->flags = GPUARB_SLICEABLE;
        step->offset_arg = step->arg_count++;
    }
    r = gpuarb_module_load(client, queue, bench.image, bench.image_bytes, &step->module);
    return r < 0 ? r : gpuarb_device_alloc(client, queue, sizeof(float), &arguments[0].buffer);
}

static int repeat_step(const struct gpuarb_step *step, struct reason *why)
{
    free(steps);
    steps = calloc(self.launches, sizeof(*steps));
    if (!steps)
        return fail_no_memory(why);
    for (unsigned i = 0; i < self.launches; i++)
        steps[i] = *step;
    return 0;
}

/* Each call opens a new connection. Those of earlier calls stay connected and idle. */
static int open_socket(const struct party *party, struct reason *why)
{
    struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = bench.socket,
                                                .flags = party->own_worker ? GPUARB_ISOLATED : 0);
    struct gpuarb_step step;
    int r = gpuarb_connect(&options, &client);

    self = *party;
    self.contract.size = sizeof(self.contract);
    if (r == 0)
        r = gpuarb_queue_open(client, &self.contract, &queue, &granted);
    if (r == 0)
        r = self.launch.kernel ? make_launch(&step) : make_upload(&step);
    return r == 0 ? repeat_step(&step, why) : explain(r, why);
}

struct cu_set granted_cus(void)
{
    struct cu_set cus;

    _Static_assert(sizeof(cus) == sizeof(granted.cu_mask), "both are the same bits");
    memcpy(&cus, &granted.cu_mask, sizeof(cus));
    return cus;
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

static int keep_in_flight(uint64_t jobs, struct progress *progress, struct reason *why)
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
            trial_heartbeat();
        } else {
            break;
        }
    }
    return r;
}

struct churn {
    struct progress *progress;
    atomic_bool stop;
    int error;
    struct reason why;
};

static void *keep_churning(void *argument)
{
    struct churn *churn = argument;
    gpuarb_buffer buffer;
    int r = 0;

    while (r == 0 && !churn->stop) {
        r = gpuarb_device_alloc(client, queue, self.churn_bytes, &buffer);
        if (r == 0)
            r = gpuarb_buffer_free(client, buffer);
        churn->progress->allocations++;
    }
    churn->error = explain(r, &churn->why);
    return NULL;
}

static int pipeline(uint64_t jobs, struct progress *progress, struct reason *why)
{
    struct churn churn = { .progress = progress };
    pthread_t thread;
    int r;

    if (!self.churn_bytes)
        return keep_in_flight(jobs, progress, why);
    if (pthread_create(&thread, NULL, keep_churning, &churn) != 0)
        return fail(why, -EAGAIN, "cannot start a thread");
    r = keep_in_flight(jobs, progress, why);
    churn.stop = true;
    pthread_join(thread, NULL);
    return r == 0 && churn.error ? fail(why, churn.error, "%s", churn.why.text) : r;
}

const struct route prepared_route = { true, open_prepared, run, pipeline };
const struct route socket_route = { true, open_socket, run, pipeline };
