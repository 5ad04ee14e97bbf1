/*
 * Measures how the cost of the arbiter's decisions grows with the number of queues. The benchmark
 * acts as the runners, on a virtual clock. Every queue always has jobs ready, and an urgent queue
 * preempts them at regular intervals.
 */
#include <stdlib.h>

#include "core/arbiter/arbiter.h"
#include "tests/bench/rows.h"

#define STEP_NS MSEC /* device time between two usage reports */

enum {
    FEW_QUEUES = 40,
    MANY_QUEUES = 4000,
    QUEUES_PER_TENANT = 10,
    JOBS_PER_QUEUE = 2,
    STEPS_PER_JOB = 3,
    STEPS_PER_URGENT_JOB = 16,
    STEPS_PER_ROUND = 60000, /* enough for every queue to have turns */
    ROUNDS = 5,
};

struct job {
    struct arbiter_job core;
    struct list in_running;
    unsigned steps_left;
};

struct world {
    struct arbiter arbiter;
    struct arbiter_tenant *tenants;
    struct arbiter_context *contexts; /* one for each tenant */
    struct arbiter_queue *queues;     /* the urgent queue is last */
    struct job *jobs;
    struct job urgent;
    bool urgent_pending;
    struct list running;
    int64_t now;
    uint64_t released;
};

static void release(struct world *world, struct job *job, struct arbiter_queue *queue)
{
    int64_t deadline_ns = queue->contract.deadline_ns;

    *job = (struct job){
        .core = { .id = ++world->released,
                  .queue = queue,
                  .release_ns = world->now,
                  .deadline_ns = deadline_ns ? world->now + deadline_ns : NEVER },
        .steps_left = job == &world->urgent ? 1 : STEPS_PER_JOB,
    };
    list_init(&job->in_running);
    arbiter_release(&job->core, world->now);
}

static void report_use(const struct world *world, struct job *job, int64_t ns, bool drained)
{
    const struct usage usage = { world->now - ns, world->now, ns, ns, .drained = drained };

    arbiter_used(&job->core, &usage);
}

static void follow_grant(struct world *world, struct job *job)
{
    if (!job->core.grant.go) {
        list_remove(&job->in_running);
        report_use(world, job, 0, true);
    } else if (!list_linked(&job->in_running)) {
        list_append(&world->running, &job->in_running);
    }
}

static void take_actions(struct world *world)
{
    struct arbiter_job *core;
    enum action action;

    while ((core = arbiter_next(&world->arbiter, world->now, &action))) {
        struct job *job = container_of(core, struct job, core);

        if (action == ACTION_GRANT)
            follow_grant(world, job);
        else if (action == ACTION_END && job == &world->urgent)
            world->urgent_pending = false;
        else if (action == ACTION_END)
            release(world, job, core->queue);
    }
}

/* Runs one step of the oldest job in the queue that has been granted for longest. */
static int run_step(struct world *world, struct reason *why)
{
    struct job *job;

    if (list_empty(&world->running))
        return fail(why, -EDEADLK, "the arbiter left the device idle");
    job = list_first(&world->running, struct job, in_running);
    job = list_first(&job->core.queue->jobs, struct job, core.in_queue);
    if (!job->core.started)
        arbiter_started(&job->core);
    world->now += STEP_NS;
    report_use(world, job, STEP_NS, --job->steps_left == 0);
    if (job->steps_left == 0) {
        list_remove(&job->in_running);
        arbiter_finish(&job->core, OUTCOME_OK);
    }
    take_actions(world);
    return 0;
}

static int run_round(struct world *world, struct arbiter_queue *urgent, struct reason *why)
{
    int r = 0;

    for (unsigned step = 0; r == 0 && step < STEPS_PER_ROUND; step++) {
        if (step % STEPS_PER_URGENT_JOB == 0 && !world->urgent_pending) {
            world->urgent_pending = true;
            release(world, &world->urgent, urgent);
            take_actions(world);
        }
        r = run_step(world, why);
    }
    return r;
}

static int open_queue(struct world *world, unsigned index, unsigned tenant,
                      const struct contract *contract, struct reason *why)
{
    struct arbiter_queue *queue = &world->queues[index];

    *queue = (struct arbiter_queue){
        .id = index + 1,
        .context = &world->contexts[tenant],
        .name = "queue",
        .tenant = &world->tenants[tenant],
    };
    return arbiter_open_queue(&world->arbiter, queue, contract, why);
}

/* Half of the tenants order their queues by deadline, and half by weight. */
static int populate(struct world *world, unsigned queues, struct reason *why)
{
    int r = 0;

    for (unsigned i = 0; i < queues / QUEUES_PER_TENANT; i++) {
        world->tenants[i].weight = 50 * (1 + i % 4);
        arbiter_init_tenant(&world->tenants[i]);
        arbiter_add_context(&world->arbiter, &world->contexts[i]);
    }
    for (unsigned i = 0; r == 0 && i < queues; i++) {
        unsigned tenant = i / QUEUES_PER_TENANT;
        const struct contract contract = {
            .weight = 100 * (1 + i % 3),
            .deadline_ns = tenant % 2 ? (10 + i % 7) * MSEC : 0,
            .timeout_ns = 10 * SEC,
        };

        r = open_queue(world, i, tenant, &contract, why);
        for (unsigned n = 0; r == 0 && n < JOBS_PER_QUEUE; n++)
            release(world, &world->jobs[i * JOBS_PER_QUEUE + n], &world->queues[i]);
    }
    if (r == 0)
        r = open_queue(world, queues, 0, &(struct contract){ .priority = 50, .timeout_ns = SEC },
                       why);
    return r;
}

/* Takes the fastest round, since noise only ever adds time. Each step causes one decision. */
static int time_rounds(struct world *world, unsigned queues, struct result *result,
                       struct reason *why)
{
    int64_t best_ns = NEVER;
    int r = populate(world, queues, why);

    for (unsigned round = 0; r == 0 && round < ROUNDS; round++) {
        int64_t began = clock_now(), took;

        r = run_round(world, &world->queues[queues], why);
        took = clock_now() - began;
        best_ns = MIN(best_ns, took);
        trial_heartbeat();
    }
    result->samples = STEPS_PER_ROUND;
    result->seconds = (double)best_ns / SEC;
    return r;
}

static int measure_decisions(const struct trial *trial, const struct progress *neighbour,
                             struct result *result, struct reason *why)
{
    const struct arbiter_settings settings = {
        .policy = &policy_arbiter,
        .cus = { .count = 132, .granule = 2 },
        .priority_levels = 6,
        .max_blocking_ns = DEFAULT_MAX_BLOCKING_NS,
    };
    size_t queues = trial->jobs;
    struct world world = {
        .tenants = calloc(queues / QUEUES_PER_TENANT, sizeof(*world.tenants)),
        .contexts = calloc(queues / QUEUES_PER_TENANT, sizeof(*world.contexts)),
        .queues = calloc(queues + 1, sizeof(*world.queues)),
        .jobs = calloc(queues * JOBS_PER_QUEUE, sizeof(*world.jobs)),
        .now = SEC,
    };
    int r = world.tenants && world.contexts && world.queues && world.jobs ? 0 : fail_no_memory(why);

    (void)neighbour;
    arbiter_init(&world.arbiter, &settings);
    list_init(&world.running);
    if (r == 0)
        r = time_rounds(&world, trial->jobs, result, why);
    free(world.tenants);
    free(world.contexts);
    free(world.queues);
    free(world.jobs);
    return r;
}

static double decision_ns(const char *name, unsigned queues)
{
    struct result result =
        trial_run(name, &(struct trial){ .method = measure_decisions, .jobs = queues });

    return MEASURED(result, seconds) * SEC / result.samples;
}

void measure_decision_row(void)
{
    double few_ns = decision_ns("40 queues", FEW_QUEUES);
    double many_ns = decision_ns("4,000 queues", MANY_QUEUES);

    report_figure((struct figure){ "4,000 queues", "over 40", "ns", many_ns, few_ns,
                                   (struct goal){ .at_most = 3 } });
}
