#include "client/ctl/replay/player.h"

#include <string.h>

#include "base/spin.h"

#define WAKE_EARLY_NS (100 * USEC) /* about what a sleeping CPU takes to wake */
#define WARM_UP_NS (200 * MSEC)
#define WARM_UP_KERNEL_NS (500 * USEC)
#define FAR_DEADLINE_NS (3600 * SEC)

enum {
    REHEARSALS = 3, /* enough for the daemon to learn a job's kernels and then build its graph */
};

/* Fills *mask and returns it, or NULL for the empty set. */
static const struct gpuarb_cu_mask *to_mask(const struct cu_set *set, struct gpuarb_cu_mask *mask)
{
    _Static_assert(sizeof(*set) == sizeof(*mask), "the library's masks are CU sets");
    memcpy(mask->words, set->words, sizeof(mask->words));
    return cu_set_word_count(set) ? mask : NULL;
}

static int open_queue(struct player *player, struct reason *why)
{
    const struct trace_queue *queue = player->queue;
    const struct contract *terms = &queue->contract;
    struct gpuarb_cu_mask mask;
    const struct gpuarb_contract contract = {
        .size = sizeof(contract),
        .flags = (terms->skip_late ? GPUARB_SKIP_LATE : 0) |
                 (terms->out_of_order ? GPUARB_OUT_OF_ORDER : 0) |
                 (terms->exclusive ? GPUARB_EXCLUSIVE : 0) | (terms->overlap ? GPUARB_OVERLAP : 0) |
                 (queue->busy_poll ? GPUARB_BUSY_POLL : 0),
        .name = queue->name,
        .device = queue->device[0] ? queue->device : NULL,
        .priority = terms->priority,
        .cus = terms->cu_count,
        .cu_mask = to_mask(&terms->mask, &mask),
        .deadline_ns = terms->deadline_ns,
        .timeout_ns = terms->timeout_ns,
        .period_ns = terms->period_ns,
        .budget_ns = terms->budget_ns,
        .weight = terms->weight,
        .cap = terms->cap,
    };

    player->result->granted.size = sizeof(player->result->granted);
    return checked(gpuarb_queue_open(player->client, &contract, &player->stand_ins.queue,
                                     &player->result->granted),
                   why);
}

int player_open(struct player *player, const struct plan *plan, size_t queue,
                struct queue_result *result, const char *socket, struct reason *why)
{
    const struct trace *trace = &plan->trace;
    struct gpuarb_options options =
        GPUARB_INIT(gpuarb_options, .socket = socket, .name = "replay",
                    .flags = trace->queues[queue].tenant ? GPUARB_ISOLATED : 0);
    int r;

    *player = (struct player){
        .queue = &trace->queues[queue],
        .jobs = plan->jobs[queue],
        .result = result,
        .stand_ins.calibration = &result->calibration,
        .max_waiting = plan_max_waiting(plan),
    };
    thread_prefer_latency();
    r = checked(gpuarb_connect(&options, &player->client), why);
    player->stand_ins.client = player->client;
    if (r == 0)
        r = open_queue(player, why);
    if (r == 0)
        r = stand_ins_prepare(&player->stand_ins, trace, queue, why);
    return r;
}

void player_close(struct player *player)
{
    gpuarb_disconnect(player->client);
    stand_ins_free(&player->stand_ins);
    map_clear(&player->waiting);
}

static int start_job(const struct player *player, const struct trace_series *series,
                     int64_t deadline_ns, gpuarb_job *job, struct reason *why)
{
    struct gpuarb_cu_mask mask;
    const struct gpuarb_job_options options = {
        .size = sizeof(options),
        .flags = series->terms.has_priority ? GPUARB_OWN_PRIORITY : 0,
        .priority = (int32_t)series->terms.priority,
        .cus = (uint32_t)series->terms.cus,
        .cu_mask = series->terms.cu_mask ? to_mask(series->terms.cu_mask, &mask) : NULL,
        .deadline_ns = deadline_ns,
    };

    return stand_ins_start(&player->stand_ins, series, &options, job, why);
}

/* Its outcome does not matter: whatever is wrong with the job shows when it is played. */
static int rehearse(const struct player *player, const struct trace_series *series,
                    struct reason *why)
{
    gpuarb_job job = 0;
    int r = start_job(player, series, FAR_DEADLINE_NS, &job, why);

    return r < 0 ? r : checked(gpuarb_wait(player->client, job, GPUARB_FOREVER, NULL), why);
}

static bool is_brief(const struct trace_series *series)
{
    double ns = 0;

    for (size_t i = 0; i < series->step_count; i++)
        if (series->steps[i].kind == TRACE_KERNEL)
            ns += (double)series->steps[i].amount * series->steps[i].count;
    return ns <= WARM_UP_NS / 2.0;
}

/* On a queue of its own, to keep these jobs out of the real one's figures in status. */
static int keep_device_busy(const struct player *player, int64_t until, struct reason *why)
{
    const struct gpuarb_contract contract =
        GPUARB_INIT(gpuarb_contract, .name = "warm-up",
                    .device = player->queue->device[0] ? player->queue->device : NULL);
    const struct work_size size =
        work_size_for(&player->result->calibration, WARM_UP_KERNEL_NS, TRACE_BLOCK_NS);
    struct gpuarb_arg argument;
    const struct gpuarb_step step = work_step(&size, &argument);
    gpuarb_queue queue;
    gpuarb_job job;
    int r = gpuarb_queue_open(player->client, &contract, &queue, NULL);

    while (r == 0 && clock_now() < until) {
        r = gpuarb_submit(player->client, queue, &step, 1, NULL, &job);
        if (r == 0)
            r = gpuarb_wait(player->client, job, GPUARB_FOREVER, NULL);
    }
    return checked(r < 0 ? r : gpuarb_queue_close(player->client, queue), why);
}

int player_warm_up(struct player *player, struct reason *why)
{
    const struct stand_in *stand_in;
    int64_t warm = clock_now() + WARM_UP_NS;
    size_t cursor = 0;
    int r = 0;

    while (r == 0 && clock_now() < warm &&
           (stand_in = map_next(&player->stand_ins.by_steps, &cursor)))
        for (int i = 0; r == 0 && i < REHEARSALS && is_brief(stand_in->series); i++)
            r = rehearse(player, stand_in->series, why);
    return r < 0 ? r : keep_device_busy(player, warm, why);
}

/* The deadline stays the trace's, however late the release is. */
static int release_job(struct player *player, int64_t now, struct reason *why)
{
    const struct trace_job *job = &player->jobs[player->released];
    struct job_result *result = &player->result->jobs[player->released++];
    int64_t elapsed = now - player->start_ns;
    gpuarb_job number = 0;
    int r = start_job(player, job->series,
                      job->deadline_ns ? MAX(job->deadline_ns - elapsed, 1) : 0, &number, why);

    if (r < 0)
        return r;
    result->submit_ns = elapsed;
    result->held_back = player->start_ns + job->release_ns < player->full_until_ns;
    return map_put(&player->waiting, number, result) < 0 ? fail_no_memory(why) : 0;
}

static void record(struct player *player, const struct gpuarb_receipt *receipt)
{
    struct job_result *result = map_remove(&player->waiting, receipt->job);
    size_t number = (size_t)(result - player->result->jobs);
    int64_t deadline_ns = player->jobs[number].deadline_ns;
    struct reason *failure = &player->result->first_failure;

    result->outcome = receipt->outcome;
    result->started = receipt->start_ns && receipt->end_ns;
    result->start_ns = receipt->start_ns - player->start_ns;
    result->end_ns = receipt->end_ns - player->start_ns;
    if (receipt->outcome == GPUARB_OK || receipt->outcome == GPUARB_LATE)
        result->outcome = deadline_ns && result->end_ns > deadline_ns ? GPUARB_LATE : GPUARB_OK;
    else if (receipt->outcome != GPUARB_SKIPPED && !failure->text[0])
        reason_set(failure, "job %zu %s: %s%s", number, gpuarb_outcome_name(receipt->outcome),
                   receipt->reason, receipt->error == -EDQUOT ? " (lower --max-waiting)" : "");
}

/* Takes a receipt if one comes within the time. */
static int collect(struct player *player, int64_t timeout_ns, struct reason *why)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    int r = gpuarb_wait(player->client, GPUARB_ANY_JOB, timeout_ns, &receipt);

    if (r == 0)
        record(player, &receipt);
    return r == -ETIMEDOUT ? 0 : checked(r, why);
}

static int advance(struct player *player, struct reason *why)
{
    int64_t due = player->start_ns + player->jobs[player->released].release_ns, now = clock_now();
    int r;

    if (player->waiting.count >= player->max_waiting) {
        r = collect(player, GPUARB_FOREVER, why);
        player->full_until_ns = clock_now();
        return r;
    }
    if (due - now > WAKE_EARLY_NS)
        return collect(player, due - now - WAKE_EARLY_NS, why);
    while (now < due) /* without yielding, which beside a busy thread loses a whole time slice */
        now = clock_now();
    return release_job(player, now, why);
}

int player_play(struct player *player, int64_t start_ns, struct reason *why)
{
    int r = 0;

    player->start_ns = start_ns;
    while (r == 0 && player->released < player->queue->job_count)
        r = advance(player, why);
    while (r == 0 && player->waiting.count > 0)
        r = collect(player, GPUARB_FOREVER, why);
    return r;
}
