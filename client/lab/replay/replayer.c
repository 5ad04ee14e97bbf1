#include "client/lab/replay/replayer.h"

#include <stdlib.h>
#include <string.h>

#include "base/spin.h"
#include "client/common/public_contract.h"
#include "client/lab/playback/release_schedule.h"
#include "client/lab/shared_context.h"
#include "client/status/query.h"
#include "core/arbiter/arbiter.h"
#include "proto/contract_message.h"

#define WAKE_EARLY_NS (100 * USEC) /* about what a sleeping CPU takes to wake */
#define WARM_UP_NS (200 * MSEC)
#define WARM_UP_KERNEL_NS (500 * USEC)
#define LONG_JOB_NS (2 * SEC)
#define LONG_TIMEOUT_NS (600 * SEC) /* gpuarbd's default for max_timeout */
#define FAR_DEADLINE_NS (3600 * SEC)

enum {
    WARM_UP_RUNS = 3, /* enough for the daemon to learn a job's kernels and then build its graph */
};

int replayer_connect(struct replayer *replayer, const struct live_run *live, bool isolated,
                     struct reason *why)
{
    const struct gpuarb_options options =
        GPUARB_INIT(gpuarb_options, .socket = live->socket, .name = "replay",
                    .flags = isolated ? GPUARB_ISOLATED : 0,
                    .context = isolated ? NULL : shared_context_name());

    *replayer = (struct replayer){ .plan = live->plan,
                                   .run = live->run,
                                   .socket = live->socket,
                                   .calibrations = live->calibrations };
    replayer->queues = calloc(live->plan->trace.queue_count, sizeof(*replayer->queues));
    if (!replayer->queues)
        return fail_no_memory(why);
    thread_prefer_latency();
    return checked(gpuarb_connect(&options, &replayer->client), why);
}

void replayer_close(struct replayer *replayer)
{
    gpuarb_disconnect(replayer->client);
    for (size_t i = 0; i < replayer->queue_count; i++)
        synthetic_jobs_free(&replayer->queues[i].synthetic);
    free(replayer->queues);
    map_clear(&replayer->waiting);
}

int replayer_start_worker(struct replayer *replayer, size_t queue, struct reason *why)
{
    const char *device = replayer->plan->trace.queues[queue].device;
    const struct gpuarb_contract contract =
        GPUARB_INIT(gpuarb_contract, .name = "warm-up", .device = *device ? device : NULL);

    replayer->current_queue = queue;
    return checked(gpuarb_queue_open(replayer->client, &contract, &replayer->warm_up_queue, NULL),
                   why);
}

/* The client library cannot change a contract, so this asks as `gpuarbctl set` does. */
static int amend_claims(const struct played_queue *played, struct contract contract,
                        struct reason *why)
{
    const char *fields[] = { contract_terms[TERM_BUDGET].key, contract_terms[TERM_CUS].key,
                             contract_terms[TERM_CU_MASK].key, contract_terms[TERM_EXCLUSIVE].key };
    Gpuarb__Amendment amendment = GPUARB__AMENDMENT__INIT;
    Gpuarb__Contract message = GPUARB__CONTRACT__INIT;
    Gpuarb__Adjust adjust = GPUARB__ADJUST__INIT;
    const Gpuarb__Adjusted *adjusted;
    struct arena arena = { 0 };
    Gpuarb__CuMask mask;
    int r;

    contract_to_message(&contract, &message, &mask);
    amendment.contract = &message;
    amendment.fields = (char **)fields;
    amendment.n_fields = ARRAY_SIZE(fields);
    adjust.which_case = GPUARB__ADJUST__WHICH_QUEUE;
    adjust.queue = played->synthetic.queue.id;
    adjust.action_case = GPUARB__ADJUST__ACTION_SET;
    adjust.set = &amendment;
    r = query_adjust(played->replayer->socket, &adjust, &arena, &adjusted, why);
    arena_free(&arena);
    return r;
}

static bool has_long_job(const struct trace *trace, size_t queue)
{
    for (size_t i = 0; i < trace->series_count; i++)
        if (trace->series[i].queue == queue && trace_kernel_time(&trace->series[i]) > LONG_JOB_NS)
            return true;
    return false;
}

static int apply_contract(void *context, const struct contract *terms, struct reason *why)
{
    struct played_queue *played = context;
    const struct replayer *replayer = played->replayer;
    const struct trace_queue *traced = &replayer->plan->trace.queues[played->queue];
    struct gpuarb_granted *granted = &replayer->run->queues[played->queue].granted;
    struct gpuarb_cu_mask mask;
    bool run_has_terms =
        traced->stands_for_run && replayer->groups->group_of[played->queue] != NO_GROUP;
    const struct contract own = run_has_terms ? arbiter_terms_in_group(terms) : *terms;
    struct gpuarb_contract contract = contract_to_public(&own, &mask);

    if (played->synthetic.queue.id)
        return amend_claims(played, own, why);
    /* The recorded program may have had no timeout, or a daemon with a longer default. */
    if (!contract.timeout_ns && plan_is_recorded(replayer->plan, played->queue) &&
        has_long_job(&replayer->plan->trace, played->queue))
        contract.timeout_ns = LONG_TIMEOUT_NS;
    contract.name = traced->name;
    contract.device = traced->device[0] ? traced->device : NULL;
    granted->size = sizeof(*granted);
    return checked(
        gpuarb_queue_open(replayer->client, &contract, &played->synthetic.queue, granted), why);
}

int replayer_open_queue(struct replayer *replayer, size_t queue, struct reason *why)
{
    struct played_queue *played = &replayer->queues[replayer->queue_count++];

    replayer->current_queue = played->queue = queue;
    played->replayer = replayer;
    played->claimant =
        (struct claimant){ replayer->plan, replayer->run, queue, apply_contract, played };
    played->synthetic.client = replayer->client;
    played->synthetic.calibration =
        calibration_find(replayer->calibrations, &replayer->run->queues[queue].device);
    return claims_open(&played->claimant, why);
}

int replayer_prepare(struct replayer *replayer, struct reason *why)
{
    int r = 0;

    for (struct played_queue *played = replayer->queues;
         r == 0 && played < replayer->queues + replayer->queue_count; played++) {
        replayer->current_queue = played->queue;
        r = synthetic_jobs_prepare(&played->synthetic, &replayer->plan->trace, played->queue, why);
    }
    return r;
}

/* The caller has set the deadline and the prerequisites in the options. */
static int start_job(const struct played_queue *played, const struct trace_series *series,
                     struct gpuarb_job_options options, gpuarb_job *job, struct reason *why)
{
    const struct cu_set *cus = series->terms.cu_mask;
    struct gpuarb_cu_mask mask;

    _Static_assert(sizeof(*cus) == sizeof(mask), "the library's masks are CU sets");
    options.size = sizeof(options);
    options.flags = series->terms.has_priority ? GPUARB_OWN_PRIORITY : 0;
    options.priority = series->terms.has_priority ? (int32_t)series->terms.priority : 0;
    options.cus = (uint32_t)series->terms.cus;
    if (cus && cu_set_word_count(cus))
        options.cu_mask = memcpy(&mask, cus, sizeof(mask));
    return synthetic_jobs_start(&played->synthetic, series, &options, job, why);
}

/* Ignores the job's outcome, because the measured run will report any fault in the job. */
static int warm_up_job(const struct played_queue *played, const struct trace_series *series,
                       struct reason *why)
{
    gpuarb_job job = 0;
    int r = start_job(played, series, (struct gpuarb_job_options){ .deadline_ns = FAR_DEADLINE_NS },
                      &job, why);

    return r < 0 ? r
                 : checked(gpuarb_wait(played->synthetic.client, job, GPUARB_FOREVER, NULL), why);
}

static bool is_brief(const struct trace_series *series)
{
    return trace_kernel_time(series) <= WARM_UP_NS / 2.0;
}

static int keep_device_busy(const struct replayer *replayer, int64_t until, struct reason *why)
{
    struct work_launch launch = calibration_work_launch(replayer->queues->synthetic.calibration,
                                                        WARM_UP_KERNEL_NS, TRACE_BLOCK_NS);
    const struct gpuarb_step step = calibration_work_step(&launch, false);
    gpuarb_queue queue = replayer->warm_up_queue;
    gpuarb_job job;
    int r = 0;

    while (r == 0 && clock_now() < until) {
        r = gpuarb_submit(replayer->client, queue, &step, 1, NULL, &job);
        if (r == 0)
            r = gpuarb_wait(replayer->client, job, GPUARB_FOREVER, NULL);
    }
    return checked(r < 0 ? r : gpuarb_queue_close(replayer->client, queue), why);
}

static int warm_up_jobs(const struct played_queue *played, int64_t until, struct reason *why)
{
    const struct synthetic_job *entry;
    size_t cursor = 0;
    int r = 0;

    while (r == 0 && clock_now() < until &&
           (entry = map_next(&played->synthetic.by_steps, &cursor)))
        for (int i = 0; r == 0 && i < WARM_UP_RUNS && is_brief(entry->series); i++)
            r = warm_up_job(played, entry->series, why);
    return r;
}

int replayer_warm_up(struct replayer *replayer, struct reason *why)
{
    int64_t began = clock_now(), count = (int64_t)replayer->queue_count;
    int r = 0;

    for (int64_t i = 0; r == 0 && i < count; i++) {
        replayer->current_queue = replayer->queues[i].queue;
        r = warm_up_jobs(&replayer->queues[i], began + WARM_UP_NS * (i + 1) / count, why);
    }
    return r < 0 ? r : keep_device_busy(replayer, began + WARM_UP_NS, why);
}

/* The deadline counts from the intended release time, even if the job is submitted late. */
static int release_job(struct replayer *replayer, struct played_queue *played, int64_t now,
                       struct reason *why)
{
    gpuarb_job after[AFTER_MAX];
    struct gpuarb_job_options options = { .after = after };
    struct job_result *result;
    struct release release;
    int64_t deadline_ns;
    int r;

    release_take(replayer->plan, replayer->run, played->queue, &release);
    result = release.result;
    deadline_ns = trace_deadline(&replayer->plan->trace, result->series, result->release_ns);
    options.deadline_ns = deadline_ns ? MAX(deadline_ns - (now - replayer->start_ns), 1) : 0;
    options.after_count = release.after_count;
    for (size_t i = 0; i < release.after_count; i++)
        after[i] = release.after[i]->handle.live;
    r = start_job(played, result->series, options, &result->handle.live, why);
    if (r < 0)
        return r;
    result->submit_ns = now - replayer->start_ns;
    result->held_back = result->release_ns < played->full_until_ns;
    played->waiting++;
    return map_put(&replayer->waiting, result->handle.live, result) < 0 ? fail_no_memory(why) : 0;
}

static uint32_t find_holder(const struct trace *trace, const char *name)
{
    const struct trace_queue *holder = trace_find_queue(trace, name);

    return holder ? (uint32_t)(1 + (holder - trace->queues)) : HELD_BY_OUTSIDER;
}

static void copy_receipt(const struct replayer *replayer, struct queue_result *queue,
                         struct job_result *result, const struct gpuarb_receipt *receipt)
{
    struct cu_set cus;

    memcpy(cus.words, receipt->cu_mask.words, sizeof(cus.words));
    result->outcome = receipt->outcome;
    result->started = receipt->start_ns && receipt->end_ns;
    result->grant_ns = receipt->grant_ns ? receipt->grant_ns - replayer->start_ns : TRACE_UNKNOWN;
    result->start_ns = receipt->start_ns - replayer->start_ns;
    result->end_ns = (result->started ? receipt->end_ns : clock_now()) - replayer->start_ns;
    result->held_ns = receipt->held_ns;
    result->held_by =
        receipt->held_by[0] ? find_holder(&replayer->plan->trace, receipt->held_by) : 0;
    result->cus = run_intern_cus(queue, &cus);
}

/*
 * The receipt of a refused job names no queue, so this finds the queue from the address of the
 * job's result. The queues' results lie in one array, in trace order.
 */
static struct played_queue *played_queue_of(const struct replayer *replayer,
                                            const struct job_result *result)
{
    struct played_queue *played = replayer->queues + replayer->queue_count - 1;

    while (result < replayer->run->queues[played->queue].jobs)
        played--;
    return played;
}

static void record(struct replayer *replayer, const struct gpuarb_receipt *receipt)
{
    const struct replay_plan *plan = replayer->plan;
    struct job_result *result = map_remove(&replayer->waiting, receipt->job);
    struct played_queue *played = played_queue_of(replayer, result);
    struct queue_result *queue = &replayer->run->queues[played->queue];
    size_t number = (size_t)(result - queue->jobs);
    int64_t deadline_ns = trace_deadline(&plan->trace, result->series, result->release_ns);

    copy_receipt(replayer, queue, result, receipt);
    if (job_was_finished(result))
        result->outcome = deadline_ns && result->end_ns > deadline_ns ? GPUARB_LATE : GPUARB_OK;
    else if (receipt->outcome != GPUARB_SKIPPED && !queue->first_failure.text[0])
        reason_set(&queue->first_failure, "job %zu %s: %s%s", number,
                   gpuarb_outcome_name(receipt->outcome), receipt->reason,
                   receipt->error == -EDQUOT ? " (lower --max-waiting)" : "");
    if (played->waiting-- == plan_max_waiting(plan))
        played->full_until_ns = clock_now() - replayer->start_ns;
    atomic_fetch_add_explicit(&queue->ended, 1, memory_order_relaxed);
}

/* Records one receipt, if any arrives before the timeout. */
static int collect(struct replayer *replayer, int64_t timeout_ns, struct reason *why)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    int r = gpuarb_wait(replayer->client, GPUARB_ANY_JOB, timeout_ns, &receipt);

    if (r == 0)
        record(replayer, &receipt);
    return r == -ETIMEDOUT ? 0 : checked(r, why);
}

/*
 * Returns the queue whose next job is due first, or NULL if every queue has finished or is waiting
 * for a receipt. When one queue omits jobs, the jobs of other queues that depend on them are
 * omitted too, so the scan then starts again.
 */
static struct played_queue *next_due_queue(struct replayer *replayer, int64_t *due_ns)
{
    struct played_queue *first = NULL;

    *due_ns = NEVER;
    for (size_t i = 0; i < replayer->queue_count;) {
        struct played_queue *played = &replayer->queues[i];
        const struct queue_result *queue = &replayer->run->queues[played->queue];
        size_t next = queue->next;
        int64_t own_ns = release_next(replayer->plan, replayer->run, played->queue);

        claims_give_back(&played->claimant);
        if (own_ns < *due_ns && played->waiting < plan_max_waiting(replayer->plan)) {
            *due_ns = own_ns;
            first = played;
        }
        i = queue->next == next ? i + 1 : 0;
    }
    return first;
}

static int advance(struct replayer *replayer, struct played_queue *played, int64_t due,
                   struct reason *why)
{
    int64_t now = clock_now();
    int r;

    if (due - now > WAKE_EARLY_NS)
        return collect(replayer, due - now - WAKE_EARLY_NS, why);
    replayer->current_queue = played->queue;
    r = claims_take(&played->claimant, why);
    if (r < 0)
        return r;
    /* Spin without yielding, because a yield to a busy thread would lose a whole CPU time slice. */
    do
        now = clock_now();
    while (now < due);
    return release_job(replayer, played, now, why);
}

int replayer_play(struct replayer *replayer, int64_t start_ns, struct reason *why)
{
    int r = 0;

    replayer->start_ns = start_ns;
    while (r == 0) {
        int64_t due_ns;
        struct played_queue *played = next_due_queue(replayer, &due_ns);

        if (played)
            r = advance(replayer, played, time_after(start_ns, due_ns), why);
        else if (replayer->waiting.count > 0)
            r = collect(replayer, GPUARB_FOREVER, why);
        else
            break;
    }
    return r;
}
