#include "tests/unit/arbiter/timeline.h"

#include <stdio.h>

#include "tests/test.h"

struct job {
    struct arbiter_job scheduled;
    struct arbiter_edge edges[PREREQUISITES_MAX];
    const char *name;
    int64_t left_ns;
    bool go; /* as its runner last heard */
};

static struct {
    struct arbiter arbiters[2];
    struct arbiter_tenant tenants[2][TIMELINE_CONTEXTS];
    struct arbiter_context contexts[2][TIMELINE_CONTEXTS];
    struct arbiter_queue queues[8];
    struct job jobs[32];
    size_t queue_count, job_count;
    int64_t now, noted_ns;
    char text[2048];
} world;

void timeline_begin(struct arbiter_settings settings)
{
    memset(&world, 0, sizeof(world));
    world.now = TIMELINE_ORIGIN_NS;
    settings.priority_levels = MAX(settings.priority_levels, 1);
    for (size_t i = 0; i < ARRAY_SIZE(world.arbiters); i++) {
        arbiter_init(&world.arbiters[i], &settings);
        for (size_t context = 0; context < TIMELINE_CONTEXTS; context++) {
            arbiter_init_tenant(&world.tenants[i][context]);
            arbiter_add_context(&world.arbiters[i], &world.contexts[i][context]);
        }
    }
}

struct arbiter_queue *timeline_queue(size_t device, size_t tenant, size_t context,
                                     struct contract contract)
{
    struct arbiter_queue *added = &world.queues[world.queue_count];
    struct reason why;

    assert_true(world.queue_count < ARRAY_SIZE(world.queues));
    added->id = ++world.queue_count;
    added->context = &world.contexts[device][context];
    added->tenant = &world.tenants[device][tenant];
    assert_int_equal(arbiter_open_queue(&world.arbiters[device], added, &contract, &why), 0);
    return added;
}

struct arbiter_job *timeline_submit(const char *name, struct job_terms terms)
{
    struct job *job = &world.jobs[world.job_count];
    struct arbiter_job *scheduled = &job->scheduled;
    struct reason why;

    assert_true(world.job_count < ARRAY_SIZE(world.jobs));
    job->name = name;
    job->left_ns = (terms.takes ? terms.takes : USUAL_WORK) * USEC;
    scheduled->id = scheduled->label = ++world.job_count;
    scheduled->queue = terms.queue;
    scheduled->has_priority = terms.priority;
    scheduled->priority = terms.priority;
    scheduled->deadline_ns = terms.deadline ? TIMELINE_ORIGIN_NS + terms.deadline * USEC : NEVER;
    scheduled->has_cus = terms.cus;
    if (terms.cus)
        assert_int_equal(cu_set_parse(&scheduled->cus, terms.cus, &why), 0);
    scheduled->after = job->edges;
    for (size_t i = 0; i < PREREQUISITES_MAX && terms.after[i]; i++)
        job->edges[scheduled->after_count++].prerequisite = terms.after[i];
    arbiter_release(scheduled, world.now);
    return scheduled;
}

static void note(const char *what, const struct job *job)
{
    size_t length = strlen(world.text);

    if (world.noted_ns == world.now)
        snprintf(world.text + length - 1, sizeof(world.text) - length, ", %s %s\n", what,
                 job->name);
    else
        snprintf(world.text + length, sizeof(world.text) - length, "%jd: %s %s\n",
                 (intmax_t)((world.now - TIMELINE_ORIGIN_NS) / USEC), what, job->name);
    world.noted_ns = world.now;
}

static void act(struct job *job, enum action action)
{
    static const char *const outcomes[] = { "?", "ok", "late", "skipped", "cancelled", "failed" };
    struct arbiter_job *scheduled = &job->scheduled;

    switch (action) {
    case ACTION_END:
        note(outcomes[scheduled->outcome], job);
        break;
    case ACTION_OVERDUE:
        note("overdue", job);
        arbiter_finish(scheduled, OUTCOME_FAILED);
        break;
    case ACTION_GRANT:
        if (job->go != scheduled->grant.go)
            note(scheduled->grant.go ? "go" : "hold", job);
        job->go = scheduled->grant.go;
        if (!job->go)
            arbiter_used(scheduled, &(struct usage){ .drained = true });
        break;
    case ACTION_RECALL:
        note("recall", job);
        if (scheduled->recall == OUTCOME_CANCELLED || !scheduled->started)
            arbiter_finish(scheduled, scheduled->recall);
        break;
    }
}

static void dispatch(void)
{
    for (bool acted = true; acted;) {
        acted = false;
        for (size_t i = 0; i < ARRAY_SIZE(world.arbiters); i++) {
            struct arbiter_job *job;
            enum action action;

            for (; (job = arbiter_next(&world.arbiters[i], world.now, &action)); acted = true)
                act(container_of(job, struct job, scheduled), action);
        }
    }
}

static bool is_running(const struct job *job)
{
    const struct arbiter_queue *queue = job->scheduled.queue;

    if (!job->go || job->scheduled.outcome)
        return false;
    return queue->contract.out_of_order || queue->jobs.next == &job->scheduled.in_queue;
}

static int64_t next_event(void)
{
    int64_t next = MIN(world.arbiters[0].wake_ns, world.arbiters[1].wake_ns);

    for (size_t i = 0; i < world.job_count; i++)
        if (is_running(&world.jobs[i]))
            next = MIN(next, world.now + world.jobs[i].left_ns);
    return next;
}

static void advance_to(int64_t instant)
{
    assert_true(instant > world.now);
    for (struct job *job = world.jobs; job < world.jobs + world.job_count; job++) {
        if (is_running(job)) {
            arbiter_started(&job->scheduled);
            job->left_ns -= instant - world.now;
        }
    }
    world.now = instant;
    for (struct job *job = world.jobs; job < world.jobs + world.job_count; job++) {
        bool late = instant > job->scheduled.deadline_ns;

        if (job->left_ns == 0)
            arbiter_finish(&job->scheduled, late ? OUTCOME_LATE : OUTCOME_OK);
    }
    dispatch();
}

void run_until(int64_t instant)
{
    int64_t until = TIMELINE_ORIGIN_NS + instant * USEC;

    dispatch();
    while (world.now < until)
        advance_to(MIN(next_event(), until));
}

void lose_runner(struct arbiter_queue *queue)
{
    arbiter_suspend(queue, true);
    list_for_each_safe (job, &queue->jobs, struct job, scheduled.in_queue) {
        job->go = false;
        if (job->scheduled.started)
            arbiter_finish(&job->scheduled, OUTCOME_FAILED);
        else if (job->scheduled.handed)
            arbiter_take_back(&job->scheduled);
    }
}

const char *timeline_finish(void)
{
    dispatch();
    while (next_event() != NEVER)
        advance_to(next_event());
    return world.text;
}
