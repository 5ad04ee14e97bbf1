/*
 * A chain of three stages beside a mapper: in one process, and in three processes that pass tokens
 * through pipes. A sample lasts from the first stage's call to the last stage's end on the device.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/bench/rows.h"

enum {
    STAGES = 3,
    CHAIN_SAMPLES = 1500,
};

struct stage {
    gpuarb_client *client;
    gpuarb_prepared prepared;
};

/* What goes down a pipe: first the token of the shared buffer, and then one for each job. */
struct message {
    char token[GPUARB_TOKEN_BYTES];
    int64_t end_ns; /* from the last stage */
};

static struct stage stages[STAGES];
static int to_next, from_previous; /* the last stage's pipe leads back to the first */
static const struct route waiting_route;

static int explain(int r, struct reason *why)
{
    return r < 0 ? fail(why, r, "%s", gpuarb_error()) : 0;
}

static int prepare_stage(struct stage *stage, const struct party *party, gpuarb_queue queue,
                         gpuarb_buffer sink)
{
    const struct launch *launch = &party->launch;
    const struct gpuarb_arg args[] = { GPUARB_POINTER(sink), GPUARB_VALUE(launch->rounds) };
    struct gpuarb_step *steps = calloc(party->launches, sizeof(*steps));
    gpuarb_module module = { 0 };
    int r = steps
                ? gpuarb_module_load(stage->client, queue, bench.image, bench.image_bytes, &module)
                : -ENOMEM;

    for (unsigned i = 0; r == 0 && i < party->launches; i++)
        steps[i] = (struct gpuarb_step)GPUARB_LAUNCH(.module = module, .kernel = launch->kernel,
                                                     .grid = { launch->blocks },
                                                     .block = { launch->threads }, .args = args,
                                                     .arg_count = 2);
    if (r == 0)
        r = gpuarb_prepare(stage->client, queue, steps, party->launches, &stage->prepared);
    free(steps);
    return r;
}

/* If the token is empty, this allocates the buffer that all stages write, and sets the token. */
static int open_stage(struct stage *stage, const struct party *party, char *token)
{
    const struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = bench.socket);
    gpuarb_buffer sink;
    gpuarb_queue queue;
    int r = stage->client ? 0 : gpuarb_connect(&options, &stage->client);

    if (r == 0)
        r = gpuarb_queue_open(stage->client, &party->contract, &queue, NULL);
    if (r == 0 && *token) {
        r = gpuarb_buffer_import(stage->client, queue, token, &sink, NULL, NULL);
    } else if (r == 0) {
        r = gpuarb_device_alloc(stage->client, queue, sizeof(float), &sink);
        if (r == 0)
            r = gpuarb_buffer_export(stage->client, sink, token);
    }
    return r != 0 ? r : prepare_stage(stage, party, queue, sink);
}

/* *job is the job to wait for, or 0, and becomes the new job. */
static int start_after(const struct stage *stage, gpuarb_job *job)
{
    const gpuarb_job earlier = *job;
    const struct gpuarb_job_options options =
        GPUARB_INIT(gpuarb_job_options, .after = &earlier, .after_count = earlier != 0);

    return gpuarb_start(stage->client, stage->prepared, &options, job);
}

static int finish(const struct stage *stage, gpuarb_job job, int64_t *end_ns, struct reason *why)
{
    struct gpuarb_receipt receipt = GPUARB_EMPTY(gpuarb_receipt);
    int r = explain(gpuarb_wait(stage->client, job, GPUARB_FOREVER, &receipt), why);

    *end_ns = receipt.end_ns;
    return r == 0 && receipt.error ? fail(why, receipt.error, "%s", receipt.reason) : r;
}

/* In one process, with a queue for each stage. */

static int open_together(const struct party *party, struct reason *why)
{
    struct message message = { 0 };
    int r = 0;

    for (size_t i = 0; r == 0 && i < STAGES; i++) {
        stages[i].client = stages[0].client;
        r = open_stage(&stages[i], party, message.token);
    }
    return explain(r, why);
}

static int run_together(struct sample *sample, struct reason *why)
{
    int64_t called_ns = clock_now(), end_ns = 0;
    gpuarb_job jobs[STAGES], job = 0;
    int r = 0;

    for (size_t i = 0; r == 0 && i < STAGES; i++) {
        r = explain(start_after(&stages[i], &job), why);
        jobs[i] = job;
    }
    for (size_t i = 0; r == 0 && i < STAGES; i++)
        r = finish(&stages[i], jobs[i], &end_ns, why);
    *sample = (struct sample){ .total_ns = end_ns - called_ns };
    return r;
}

/* In three processes, each of which uses stages[0]. */

static bool passes_token_late; /* only after the job has ended, as if there were no tokens */

static int send_message(const struct message *message, struct reason *why)
{
    return write(to_next, message, sizeof(*message)) < 0 ? fail_errno(why, "write") : 0;
}

static int receive_message(struct message *message, struct reason *why)
{
    if (read(from_previous, message, sizeof(*message)) != sizeof(*message))
        return fail(why, -ECHILD, "a stage has stopped");
    return 0;
}

static int run_stage(struct message *message, bool is_last, struct reason *why)
{
    bool waits_first = is_last || passes_token_late;
    gpuarb_job job = 0;
    int r = *message->token ? gpuarb_job_import(stages->client, message->token, &job) : 0;

    r = explain(r < 0 ? r : start_after(stages, &job), why);
    if (r == 0 && !is_last)
        r = explain(gpuarb_job_export(stages->client, job, message->token), why);
    if (r == 0 && waits_first)
        r = finish(stages, job, &message->end_ns, why);
    if (r == 0)
        r = send_message(message, why);
    return r == 0 && !waits_first ? finish(stages, job, &message->end_ns, why) : r;
}

static void be_later_stage(const struct party *party, bool is_last)
{
    struct message message;
    struct reason why;
    int r = receive_message(&message, &why);

    if (r == 0)
        r = explain(open_stage(stages, party, message.token), &why);
    if (r == 0)
        r = send_message(&message, &why);
    while (r == 0 && (r = receive_message(&message, &why)) == 0)
        r = run_stage(&message, is_last, &why);
    if (r != -ECHILD)
        fprintf(stderr, "a stage of the chain: %s\n", why.text);
    _exit(EXIT_FAILURE);
}

/* Each process keeps only its own two ends, so that a stage's death reaches the first stage. */
static void keep_ends(int pipes[STAGES][2], size_t stage)
{
    from_previous = pipes[stage][0];
    to_next = pipes[(stage + 1) % STAGES][1];
    for (size_t i = 0; i < STAGES; i++)
        for (size_t end = 0; end < 2; end++)
            if (pipes[i][end] != from_previous && pipes[i][end] != to_next)
                close(pipes[i][end]);
}

static int open_apart(const struct party *party, struct reason *why)
{
    struct message message = { 0 };
    int pipes[STAGES][2], r;

    passes_token_late = party->route == &waiting_route;
    for (size_t i = 0; i < STAGES; i++)
        if (pipe(pipes[i]) < 0)
            return fail_errno(why, "pipe");
    for (size_t i = 1; i < STAGES; i++) {
        pid_t pid = fork();

        if (pid < 0)
            return fail_errno(why, "fork");
        if (pid == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            keep_ends(pipes, i);
            be_later_stage(party, i == STAGES - 1);
        }
    }
    keep_ends(pipes, 0);
    r = explain(open_stage(stages, party, message.token), why);
    if (r == 0)
        r = send_message(&message, why);
    return r < 0 ? r : receive_message(&message, why);
}

static int run_apart(struct sample *sample, struct reason *why)
{
    int64_t called_ns = clock_now();
    struct message message = { 0 };
    int r = run_stage(&message, false, why);

    if (r == 0)
        r = receive_message(&message, why);
    *sample = (struct sample){ .total_ns = message.end_ns - called_ns };
    return r;
}

static const struct route together_route = { true, .open = open_together, .run = run_together };
static const struct route apart_route = { true, .open = open_apart, .run = run_apart };
static const struct route waiting_route = { true, .open = open_apart, .run = run_apart };

static struct result run_chain(const char *name, const struct route *route, unsigned samples)
{
    struct trial trial = {
        .method = measure_arrivals,
        .jobs = MIN(bench.samples, samples),
        .subject = hosted_party(&urgent_job),
        .neighbour = hosted_party(&short_load),
    };

    trial.subject.route = route;
    trial.subject.contract = (struct gpuarb_contract)GPUARB_INIT(gpuarb_contract, .priority = 50);
    return trial_run(name, &trial);
}

static void compare(const char *variant, struct result chain, struct result together, double limit)
{
    const struct goal goal = { .at_most = limit };

    report_figure((struct figure){ "p50", variant, "us", MEASURED(chain, latency.p50_us),
                                   MEASURED(together, latency.p50_us), goal });
    report_figure((struct figure){ "p99", variant, "us", MEASURED(chain, latency.p99_us),
                                   MEASURED(together, latency.p99_us), goal });
}

void measure_chain_row(void)
{
    struct result together = run_chain("one process", &together_route, CHAIN_SAMPLES);

    compare("tokens", run_chain("tokens", &apart_route, CHAIN_SAMPLES), together, 1.1);
    compare("waiting", run_chain("waiting", &waiting_route, CHAIN_SAMPLES / 5), together, 0);
}
