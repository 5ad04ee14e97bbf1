#include "client/lab/replay/replay_client.h"

#include <stdlib.h>
#include <string.h>

#include "base/spin.h"
#include "client/common/public_contract.h"
#include "client/lab/playback/release_schedule.h"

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

static int open_queue(struct stand_ins *stand_ins, const struct trace_queue *queue,
                      struct gpuarb_granted *granted, struct reason *why)
{
    struct gpuarb_cu_mask mask;
    struct gpuarb_contract contract = contract_to_public(&queue->contract, &mask);

    contract.name = queue->name;
    contract.device = queue->device[0] ? queue->device : NULL;
    granted->size = sizeof(*granted);
    return checked(gpuarb_queue_open(stand_ins->client, &contract, &stand_ins->queue, granted),
                   why);
}

int player_connect(struct player *player, const struct live_run *live, bool isolated,
                   struct reason *why)
{
    const struct gpuarb_options options =
        GPUARB_INIT(gpuarb_options, .socket = live->socket, .name = "replay",
                    .flags = isolated ? GPUARB_ISOLATED : 0);

    *player =
        (struct player){ .plan = live->plan, .run = live->run, .calibrations = live->calibrations };
    player->roles = calloc(live->plan->trace.queue_count, sizeof(*player->roles));
    if (!player->roles)
        return fail_no_memory(why);
    thread_prefer_latency();
    return checked(gpuarb_connect(&options, &player->client), why);
}

void player_close(struct player *player)
{
    gpuarb_disconnect(player->client);
    for (size_t i = 0; i < player->role_count; i++)
        stand_ins_free(&player->roles[i].stand_ins);
    free(player->roles);
    map_clear(&player->waiting);
}

int player_start_worker(struct player *player, size_t queue, struct reason *why)
{
    const char *device = player->plan->trace.queues[queue].device;
    const struct gpuarb_contract contract =
        GPUARB_INIT(gpuarb_contract, .name = "warm-up", .device = *device ? device : NULL);

    player->queue_in_hand = queue;
    return checked(gpuarb_queue_open(player->client, &contract, &player->warm_up_queue, NULL), why);
}

int player_open_queue(struct player *player, size_t queue, struct reason *why)
{
    struct queue_result *result = &player->run->queues[queue];
    struct role *role = &player->roles[player->role_count++];

    player->queue_in_hand = role->queue = queue;
    role->stand_ins.client = player->client;
    role->stand_ins.calibration = calibration_find(player->calibrations, &result->device);
    return open_queue(&role->stand_ins, &player->plan->trace.queues[queue], &result->granted, why);
}

int player_prepare(struct player *player, struct reason *why)
{
    int r = 0;

    for (struct role *role = player->roles; r == 0 && role < player->roles + player->role_count;
         role++) {
        player->queue_in_hand = role->queue;
        r = stand_ins_prepare(&role->stand_ins, &player->plan->trace, role->queue, why);
    }
    return r;
}

/* The options come with the deadline and the prerequisites. */
static int start_job(const struct role *role, const struct trace_series *series,
                     struct gpuarb_job_options options, gpuarb_job *job, struct reason *why)
{
    struct gpuarb_cu_mask mask;

    options.size = sizeof(options);
    options.flags = series->terms.has_priority ? GPUARB_OWN_PRIORITY : 0;
    options.priority = series->terms.has_priority ? (int32_t)series->terms.priority : 0;
    options.cus = (uint32_t)series->terms.cus;
    options.cu_mask = series->terms.cu_mask ? to_mask(series->terms.cu_mask, &mask) : NULL;
    return stand_ins_start(&role->stand_ins, series, &options, job, why);
}

/* Its outcome does not matter: whatever is wrong with the job shows when it is played. */
static int rehearse(const struct role *role, const struct trace_series *series, struct reason *why)
{
    gpuarb_job job = 0;
    int r = start_job(role, series, (struct gpuarb_job_options){ .deadline_ns = FAR_DEADLINE_NS },
                      &job, why);

    return r < 0 ? r : checked(gpuarb_wait(role->stand_ins.client, job, GPUARB_FOREVER, NULL), why);
}

static bool is_brief(const struct trace_series *series)
{
    return trace_kernel_time(series) <= WARM_UP_NS / 2.0;
}

static int keep_device_busy(const struct player *player, int64_t until, struct reason *why)
{
    const struct work_size size =
        work_size_for(player->roles->stand_ins.calibration, WARM_UP_KERNEL_NS, TRACE_BLOCK_NS);
    struct gpuarb_arg argument;
    const struct gpuarb_step step = work_step(&size, &argument);
    gpuarb_queue queue = player->warm_up_queue;
    gpuarb_job job;
    int r = 0;

    while (r == 0 && clock_now() < until) {
        r = gpuarb_submit(player->client, queue, &step, 1, NULL, &job);
        if (r == 0)
            r = gpuarb_wait(player->client, job, GPUARB_FOREVER, NULL);
    }
    return checked(r < 0 ? r : gpuarb_queue_close(player->client, queue), why);
}

static int rehearse_all(const struct role *role, int64_t until, struct reason *why)
{
    const struct stand_in *stand_in;
    size_t cursor = 0;
    int r = 0;

    while (r == 0 && clock_now() < until &&
           (stand_in = map_next(&role->stand_ins.by_steps, &cursor)))
        for (int i = 0; r == 0 && i < REHEARSALS && is_brief(stand_in->series); i++)
            r = rehearse(role, stand_in->series, why);
    return r;
}

int player_warm_up(struct player *player, struct reason *why)
{
    int64_t began = clock_now(), count = (int64_t)player->role_count;
    int r = 0;

    for (int64_t i = 0; r == 0 && i < count; i++) {
        player->queue_in_hand = player->roles[i].queue;
        r = rehearse_all(&player->roles[i], began + WARM_UP_NS * (i + 1) / count, why);
    }
    return r < 0 ? r : keep_device_busy(player, began + WARM_UP_NS, why);
}

/* The deadline counts from the intended release, however late the real one is. */
static int release_job(struct player *player, struct role *role, int64_t now, struct reason *why)
{
    const struct replay_plan *plan = player->plan;
    struct job_place place = { role->queue, release_take(player->run, role->queue) };
    const struct trace_series *series = plan->jobs[place.queue][place.number].series;
    struct job_result *result = &player->run->queues[place.queue].jobs[place.number];
    int64_t deadline_ns = trace_deadline(&plan->trace, series, result->release_ns);
    const struct job_result *prerequisites[AFTER_MAX];
    gpuarb_job after[AFTER_MAX];
    struct gpuarb_job_options options = {
        .deadline_ns = deadline_ns ? MAX(deadline_ns - (now - player->start_ns), 1) : 0,
        .after = after,
        .after_count = release_prerequisites(plan, player->run, place, prerequisites),
    };
    int r;

    for (size_t i = 0; i < options.after_count; i++)
        after[i] = prerequisites[i]->handle.live;
    player->queue_in_hand = role->queue;
    r = start_job(role, series, options, &result->handle.live, why);
    if (r < 0)
        return r;
    result->submit_ns = now - player->start_ns;
    result->held_back = result->release_ns < role->full_until_ns;
    role->waiting++;
    return map_put(&player->waiting, result->handle.live, result) < 0 ? fail_no_memory(why) : 0;
}

static uint32_t find_holder(const struct trace *trace, const char *name)
{
    const struct trace_queue *holder = trace_find_queue(trace, name);

    return holder ? (uint32_t)(1 + (holder - trace->queues)) : HELD_BY_OUTSIDER;
}

static void copy_receipt(const struct player *player, struct queue_result *queue,
                         struct job_result *result, const struct gpuarb_receipt *receipt)
{
    struct cu_set cus;

    memcpy(cus.words, receipt->cu_mask.words, sizeof(cus.words));
    result->outcome = receipt->outcome;
    result->started = receipt->start_ns && receipt->end_ns;
    result->grant_ns = receipt->grant_ns ? receipt->grant_ns - player->start_ns : TRACE_UNKNOWN;
    result->start_ns = receipt->start_ns - player->start_ns;
    result->end_ns = (result->started ? receipt->end_ns : clock_now()) - player->start_ns;
    result->held_ns = receipt->held_ns;
    result->held_by = receipt->held_by[0] ? find_holder(&player->plan->trace, receipt->held_by) : 0;
    result->cus = run_intern_cus(queue, &cus);
}

/* A refusal's receipt names no queue, so the role is found by where the result lies. */
static struct role *role_of(const struct player *player, const struct job_result *result)
{
    struct role *role = player->roles + player->role_count - 1;

    while (result < player->run->queues[role->queue].jobs)
        role--;
    return role;
}

static void record(struct player *player, const struct gpuarb_receipt *receipt)
{
    const struct replay_plan *plan = player->plan;
    struct job_result *result = map_remove(&player->waiting, receipt->job);
    struct role *role = role_of(player, result);
    struct queue_result *queue = &player->run->queues[role->queue];
    size_t number = (size_t)(result - queue->jobs);
    int64_t deadline_ns =
        trace_deadline(&plan->trace, plan->jobs[role->queue][number].series, result->release_ns);

    copy_receipt(player, queue, result, receipt);
    if (job_was_finished(result))
        result->outcome = deadline_ns && result->end_ns > deadline_ns ? GPUARB_LATE : GPUARB_OK;
    else if (receipt->outcome != GPUARB_SKIPPED && !queue->first_failure.text[0])
        reason_set(&queue->first_failure, "job %zu %s: %s%s", number,
                   gpuarb_outcome_name(receipt->outcome), receipt->reason,
                   receipt->error == -EDQUOT ? " (lower --max-waiting)" : "");
    if (role->waiting-- == plan_max_waiting(plan))
        role->full_until_ns = clock_now() - player->start_ns;
    atomic_fetch_add_explicit(&queue->ended, 1, memory_order_relaxed);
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

/*
 * The role whose job is due first, or NULL if all wait for receipts or have finished. The end of
 * one's closed loop can decide what another does, so then all are asked again.
 */
static struct role *next_up(struct player *player, int64_t *due_ns)
{
    struct role *first = NULL;

    *due_ns = NEVER;
    for (size_t i = 0; i < player->role_count;) {
        struct role *role = &player->roles[i];
        const struct queue_result *queue = &player->run->queues[role->queue];
        size_t next = queue->next;
        int64_t own_ns = release_next(player->plan, player->run, role->queue);

        if (own_ns < *due_ns && role->waiting < plan_max_waiting(player->plan)) {
            *due_ns = own_ns;
            first = role;
        }
        i = queue->next == next ? i + 1 : 0;
    }
    return first;
}

static int advance(struct player *player, struct role *role, int64_t due, struct reason *why)
{
    int64_t now = clock_now();

    if (due - now > WAKE_EARLY_NS)
        return collect(player, due - now - WAKE_EARLY_NS, why);
    while (now < due) /* without yielding, which beside a busy thread loses a whole time slice */
        now = clock_now();
    return release_job(player, role, now, why);
}

int player_play(struct player *player, int64_t start_ns, struct reason *why)
{
    int r = 0;

    player->start_ns = start_ns;
    while (r == 0) {
        int64_t due_ns;
        struct role *role = next_up(player, &due_ns);

        if (role)
            r = advance(player, role, time_after(start_ns, due_ns), why);
        else if (player->waiting.count > 0)
            r = collect(player, GPUARB_FOREVER, why);
        else
            break;
    }
    return r;
}
