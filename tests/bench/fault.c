/* A kernel faults beside a bystander in the same worker, while another tenant keeps working. */
#include <unistd.h>

#include "tests/bench/rows.h"

#define KEPT_BYTES GIB
#define PIECE_BYTES (64 * MIB)

struct program {
    gpuarb_client *client;
    gpuarb_queue queue;
};

static int open_program(struct program *program, int priority)
{
    struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = bench.socket);
    struct gpuarb_contract contract = GPUARB_INIT(gpuarb_contract, .priority = priority);
    int r = gpuarb_connect(&options, &program->client);

    return r < 0 ? r : gpuarb_queue_open(program->client, &contract, &program->queue, NULL);
}

static int submit(const struct program *program, struct gpuarb_step step, struct reason *why)
{
    int r = gpuarb_submit(program->client, program->queue, &step, 1, NULL, NULL);

    return r < 0 ? fail(why, r, "%s", gpuarb_error()) : 0;
}

static int expect(const struct program *program, enum gpuarb_outcome outcome, struct reason *why)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    int r = gpuarb_wait(program->client, GPUARB_ANY_JOB, GPUARB_FOREVER, &receipt);

    trial_heartbeat();
    if (r < 0)
        return fail(why, r, "%s", gpuarb_error());
    if (receipt.outcome != outcome)
        return fail(why, -EIO, "a job ended as %s: %s", gpuarb_outcome_name(receipt.outcome),
                    receipt.reason);
    return 0;
}

static int run(const struct program *program, struct gpuarb_step step, struct reason *why)
{
    int r = submit(program, step, why);

    return r < 0 ? r : expect(program, GPUARB_OK, why);
}

static int number_words(const struct program *owner, gpuarb_buffer kept, struct reason *why)
{
    const uint32_t first = 0, words = KEPT_BYTES / sizeof(uint32_t);
    const struct gpuarb_arg arguments[] = {
        GPUARB_POINTER(kept),
        GPUARB_VALUE(first),
        GPUARB_VALUE(words),
    };

    return run(owner,
               (struct gpuarb_step)GPUARB_LAUNCH(.kernel = "iota", .elements = words,
                                                 .args = arguments, .arg_count = 3),
               why);
}

static int check_words(const struct program *owner, gpuarb_buffer kept, struct reason *why)
{
    struct gpuarb_step download = GPUARB_COPY(.from = kept, .bytes = PIECE_BYTES);
    uint32_t expected = 0;
    void *data;
    int r = gpuarb_host_alloc(owner->client, owner->queue, PIECE_BYTES, &download.to, &data);

    if (r < 0)
        return fail(why, r, "%s", gpuarb_error());
    for (; r == 0 && download.from_offset < KEPT_BYTES; download.from_offset += PIECE_BYTES) {
        r = run(owner, download, why);
        for (size_t i = 0; r == 0 && i < PIECE_BYTES / sizeof(uint32_t); i++, expected++)
            if (((const uint32_t *)data)[i] != expected)
                r = fail(why, -EIO, "word %u of the bystander's buffer has changed", expected);
    }
    return r;
}

static int measure_recovery(const struct trial *trial, const struct progress *neighbour,
                            struct result *result, struct reason *why)
{
    struct gpuarb_step trap = GPUARB_LAUNCH(.kernel = "trap", .block = { 1 });
    struct program culprit, bystander;
    gpuarb_buffer kept;
    int64_t began;
    int r;

    (void)trial;
    (void)neighbour;
    if (open_program(&culprit, 1) < 0 || open_program(&bystander, 0) < 0 ||
        gpuarb_module_load(culprit.client, culprit.queue, bench.image, bench.image_bytes,
                           &trap.module) < 0 ||
        gpuarb_device_alloc(bystander.client, bystander.queue, KEPT_BYTES, &kept) < 0)
        return fail(why, -EIO, "%s", gpuarb_error());
    r = number_words(&bystander, kept, why);

    began = clock_now();
    if (r == 0)
        r = submit(&culprit, trap, why);
    if (r == 0)
        r = submit(&bystander, (struct gpuarb_step)GPUARB_LAUNCH(.kernel = "noop", .block = { 1 }),
                   why);
    if (r == 0)
        r = expect(&culprit, GPUARB_FAILED, why);
    result->latency.p50_us = (double)(clock_now() - began) / USEC;
    if (r == 0)
        r = expect(&bystander, GPUARB_OK, why);
    result->seconds = (double)(clock_now() - began) / SEC;
    result->samples = 1;
    return r < 0 ? r : check_words(&bystander, kept, why);
}

void measure_fault_row(void)
{
    const struct load other_tenant = for_any_user(&short_load, "built-in short");
    struct trial trial = { .method = measure_recovery, .neighbour = hosted_party(&other_tenant) };
    struct result result;

    if (geteuid() != 0) {
        report_skip("the other tenant is another user, and only root can become one");
        return;
    }
    trial.neighbour.uid = UID_OF_WEIGHT_25;
    result = trial_run("a trap", &trial);
    report_figure((struct figure){ "job failed", modes[MODE_DEFAULT].name, "ms",
                                   MEASURED(result, latency.p50_us) / 1000, NAN,
                                   (struct goal){ 0 } });
    report_figure((struct figure){ "running again",
                                   modes[MODE_DEFAULT].name,
                                   "ms",
                                   MEASURED(result, seconds) * 1000,
                                   NAN,
                                   { .at_most = 1500, .absolute = true } });
}
