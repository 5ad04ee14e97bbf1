/*
 * Plays an erratic daemon against two arbiters, while a model checks each action and each state of
 * rest. As in gpuarbd, events come in batches between dispatches, and acting can cause more.
 */
#include "tests/property.h"
#include "tests/unit/arbiter/model.h"

struct real_job {
    struct arbiter_job scheduled;
    struct arbiter_edge edges[MODEL_AFTER];
};

static struct model model;

static struct queue *any_open_queue(void)
{
    struct queue *chosen = NULL;
    size_t seen = 0;

    for_each_queue (queue, &model)
        if (!queue->closed && one_in(++seen))
            chosen = queue;
    return chosen;
}

static struct job *any_job(bool (*suits)(const struct job *job))
{
    struct job *chosen = NULL;
    size_t seen = 0;

    for_each_job (job, &model)
        if ((!suits || suits(job)) && one_in(++seen))
            chosen = job;
    return chosen;
}

/* Few values, so that ties are common, and both ends of the range. */
static int32_t any_priority(void)
{
    static const int32_t priorities[] = { PRIORITY_MIN, -1, 0, 0, 0, 1, PRIORITY_MAX };

    return priorities[below(ARRAY_SIZE(priorities))];
}

static unsigned any_cus(void)
{
    const unsigned all = (1U << MODEL_CUS) - 1;

    if (one_in(3))
        return all;
    return one_in(2) ? 1U << below(MODEL_CUS) : (unsigned)between(1, all);
}

/* What clients do */

static void open_queue(void)
{
    const struct policy *policy = model.settings.policy;
    struct queue *queue = &model.queues[model.queue_count];
    size_t tenant = policy->orders_across_tenants && !model.reloads ? below(MODEL_TENANTS) : 0;
    struct reason why;

    if (model.queue_count == MODEL_QUEUES)
        return;
    queue->id = ++model.queue_count;
    queue->context = below(MODEL_CONTEXTS);
    queue->terms.priority = any_priority();
    if (!policy->reserves_time && !model.reloads) /* the model knows nothing of clearing the way */
        queue->terms.period_ns = between(0, 12) * MSEC;
    queue->max_priority =
        model_rank(&model, queue,
                   (struct rank){ .priority = queue->terms.priority, .deadline_ns = NEVER })
            .priority;
    queue->terms.out_of_order = one_in(3);
    queue->terms.skip_late = one_in(3);
    queue->terms.timeout_ns = one_in(3) ? between(5, 60) : NEVER;
    queue->device = one_in(4);
    queue->real = malloc(sizeof(*queue->real));
    assert_non_null(queue->real);
    *queue->real = (struct arbiter_queue){
        .id = queue->id,
        .context = &model.contexts[queue->device][queue->context],
        .tenant = &model.tenants[queue->device][tenant],
    };
    assert_int_equal(
        arbiter_open_queue(&model.arbiters[queue->device], queue->real, &queue->terms, &why), 0);
}

static void remove_if_done(struct queue *queue)
{
    for_each_job (job, &model)
        if (job->queue == queue)
            return;
    if (queue->closed) {
        arbiter_remove_queue(queue->real);
        free(queue->real);
    }
}

static void close_queue(struct queue *queue)
{
    queue->closed = true;
    for_each_job (job, &model)
        job->cancelled |= job->queue == queue;
    arbiter_close_queue(queue->real);
    remove_if_done(queue);
}

static void close_any_queue(void)
{
    struct queue *queue = any_open_queue();

    if (queue)
        close_queue(queue);
}

static void finish(struct job *job, enum outcome outcome)
{
    job->reported = outcome;
    memset(&job->runner, 0, sizeof(job->runner));
    arbiter_finish(job->real, outcome);
}

static void release(struct job *job)
{
    struct real_job *real = calloc(1, sizeof(*real));

    assert_non_null(real);
    job->real = &real->scheduled;
    job->real->id = job->real->label = ++model.job_count;
    job->real->queue = job->queue->real;
    job->real->has_priority = job->real->has_cus = true;
    job->real->priority = job->own_rank.priority;
    job->real->deadline_ns = job->own_rank.deadline_ns;
    job->real->cus.words[0] = job->cus;
    job->real->after = real->edges;
    job->real->after_count = job->after_count;
    for (size_t i = 0; i < job->after_count; i++)
        real->edges[i].prerequisite = job->after[i]->real;
    job->queue->max_priority =
        MAX(job->queue->max_priority, model_rank(&model, job->queue, job->own_rank).priority);
    arbiter_release(job->real, model.now);
}

static void submit_to(struct queue *queue)
{
    struct job *job = &model.jobs[model.job_count];

    if (!queue || model.job_count == MODEL_JOBS)
        return;
    job->queue = queue;
    job->own_rank.priority = one_in(6) ? any_priority() : queue->terms.priority;
    job->own_rank.deadline_ns = one_in(2) ? model.now + between(-2, 60) : NEVER;
    job->cus = any_cus();
    while (job->after_count < MODEL_AFTER && one_in(3) &&
           (job->after[job->after_count] = any_job(NULL)))
        job->after_count++;
    release(job);
    if (one_in(30)) /* it comes after a job that failed some time ago */
        finish(job, OUTCOME_FAILED);
}

static void submit(void)
{
    submit_to(any_open_queue());
}

static void overfill_a_window(void)
{
    struct queue *queue = any_open_queue();

    for (int i = 0; i < QUEUE_WINDOW + 2; i++)
        submit_to(queue);
}

static void cancel(void)
{
    struct job *job = any_job(NULL);

    if (job) {
        job->cancelled = true;
        arbiter_cancel(job->real);
    }
}

/* What runners do. A runner may report before it has heard of a hold or a recall. */

static bool is_with_runner(const struct job *job)
{
    return job->runner.has_it;
}

static void start(void)
{
    struct job *job = any_job(is_with_runner);

    if (job) {
        job->runner.started = true;
        arbiter_started(job->real);
    }
}

static void end(void)
{
    static const enum outcome outcomes[] = { OUTCOME_OK, OUTCOME_OK, OUTCOME_LATE, OUTCOME_FAILED };
    struct job *job = any_job(is_with_runner);

    if (job && job->runner.recall && one_in(2))
        finish(job, job->runner.recall);
    else if (job)
        finish(job, outcomes[below(ARRAY_SIZE(outcomes))]);
}

static void suspend(struct queue *queue, bool suspended)
{
    queue->suspended = suspended;
    arbiter_suspend(queue->real, suspended);
}

static void suspend_or_resume(void)
{
    struct queue *queue = any_open_queue();

    if (queue)
        suspend(queue, one_in(5));
}

static void take_back(struct job *job)
{
    memset(&job->runner, 0, sizeof(job->runner));
    job->leading = false;
    job->charged_ns = 0;
    arbiter_take_back(job->real);
}

static void lose_runner(void)
{
    const struct job *victim = any_job(is_with_runner);

    if (!victim)
        return;
    suspend(victim->queue, true);
    for_each_job (job, &model) {
        if (job->queue == victim->queue && job->runner.has_it) {
            if (job->runner.started || job->overdue)
                finish(job, OUTCOME_FAILED);
            else
                take_back(job);
        }
    }
}

/* What the daemon does */

static void pass_time(void)
{
    int64_t until_wake = MIN(model.arbiters[0].wake_ns, model.arbiters[1].wake_ns) - model.now;

    model_pass_time(&model, until_wake > 0 && until_wake < 20 ? until_wake : between(1, 10));
}

static void work_out_max_priorities(void)
{
    for_each_queue (queue, &model) {
        const struct rank plain = { .priority = queue->terms.priority, .deadline_ns = NEVER };

        queue->max_priority = model_rank(&model, queue, plain).priority;
    }
    for_each_job (job, &model)
        if (!job->real->outcome)
            job->queue->max_priority = MAX(job->queue->max_priority,
                                           model_rank(&model, job->queue, job->own_rank).priority);
}

static void note_readmitted(struct arbiter_queue *queue, struct arbiter_group *group,
                            const struct reason *warning)
{
    assert_null(group);
    assert_false(model.queues[queue->id - 1].closed);
    assert_null(strstr(warning->text, "dropped"));
}

static void change_policy(void)
{
    const struct policy *policy = policy_table[0];

    for (size_t i = 1; policy_table[i]; i++)
        policy = one_in(i + 2) ? policy_table[i] : policy;
    if (policy == model.settings.policy)
        return;
    model.settings.policy = policy;
    for (size_t i = 0; i < MODEL_DEVICES; i++)
        arbiter_change_policy(&model.arbiters[i], policy, note_readmitted);
    work_out_max_priorities();
}

static void change_standing(void)
{
    model.standing.has_own_priorities = !model.standing.has_own_priorities;
    model.standing.priority = any_priority();
    for (size_t i = 0; i < MODEL_DEVICES; i++) {
        model.standing.user = one_in(2) ? &model.users[i] : NULL;
        arbiter_set_standing(&model.arbiters[i], &model.tenants[i][0], &model.standing);
    }
    work_out_max_priorities();
}

/* A closed queue's jobs keep the ranks that they had, which the model does not follow. */
static void reload(void)
{
    for_each_job (job, &model)
        if (job->queue->closed)
            return;
    if (model.reloads)
        (one_in(3) ? change_standing : change_policy)();
}

static void act(struct job *job, enum action action)
{
    bool handing_over = action == ACTION_GRANT && !job->runner.has_it;

    model_check_action(&model, job, action);
    if (action == ACTION_END) {
        free(job->real);
        job->real = NULL;
        remove_if_done(job->queue);
        if (one_in(50)) /* the receipt could not be sent */
            close_any_queue();
    } else if (action == ACTION_OVERDUE) {
        suspend(job->queue, true);
    } else if (handing_over && one_in(30)) {
        finish(job, OUTCOME_FAILED);
    } else if (action == ACTION_GRANT && !job->runner.grant.go) {
        arbiter_used(job->real, &(struct usage){ .drained = true });
    }
}

static void dispatch(void)
{
    for (bool acted = true; acted;) {
        acted = false;
        for (size_t i = 0; i < MODEL_DEVICES; i++) {
            struct arbiter_job *real;
            enum action action;

            for (; (real = arbiter_next(&model.arbiters[i], model.now, &action)); acted = true)
                act(&model.jobs[real->id - 1], action);
        }
    }
    model_check_at_rest(&model);
}

static void do_anything(void)
{
    static const struct {
        void (*happen)(void);
        size_t weight;
    } events[] = {
        { dispatch, 60 },   { submit, 40 },         { end, 30 },
        { pass_time, 25 },  { start, 15 },          { suspend_or_resume, 10 },
        { cancel, 5 },      { open_queue, 4 },      { reload, 4 },
        { lose_runner, 2 }, { close_any_queue, 2 }, { overfill_a_window, 1 },
    };
    size_t chosen = 0, total = 0;

    for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
        total += events[i].weight;
        if (below(total) < events[i].weight)
            chosen = i;
    }
    events[chosen].happen();
}

/* With runners that work, every job must end. The model checks that no job ends twice. */
static void drain(void)
{
    for (dispatch(); any_job(NULL); dispatch()) {
        struct job *job = any_job(is_with_runner);
        bool resumed = false;

        for_each_job (waiting, &model) {
            resumed |= waiting->queue->suspended;
            suspend(waiting->queue, false);
        }
        assert_true(job || resumed);
        if (job)
            finish(job, OUTCOME_OK);
    }
    for_each_queue (queue, &model)
        if (!queue->closed)
            close_queue(queue);
    dispatch();
    for (size_t i = 0; i < MODEL_DEVICES; i++)
        assert_int_equal(model.arbiters[i].wake_ns, NEVER);
}

static void play(const struct policy *policy, bool reloads)
{
    model = (struct model){ .settings = { .policy = policy, .cus = { MODEL_CUS, 1 } }, .now = SEC };
    model.reloads = reloads;
    model.settings.priority_levels = (unsigned)between(1, 4);
    model.settings.contexts_overlap = one_in(2);
    for (size_t i = 0; i < MODEL_DEVICES; i++) {
        arbiter_init(&model.arbiters[i], &model.settings);
        arbiter_init_user(&model.users[i]);
        for (size_t tenant = 0; tenant < MODEL_TENANTS; tenant++)
            arbiter_init_tenant(&model.tenants[i][tenant]);
        for (size_t context = 0; context < MODEL_CONTEXTS; context++)
            arbiter_add_context(&model.arbiters[i], &model.contexts[i][context]);
    }
    for (int64_t i = between(1, 5); i > 0; i--)
        open_queue();
    for (int i = 0; i < 300; i++)
        do_anything();
    drain();
}

PROPERTY(the_arbiter_policy_keeps_the_rules, 2000)
{
    play(&policy_arbiter, false);
}

PROPERTY(every_other_policy_keeps_the_rules, 200)
{
    for (const struct policy *const *policy = policy_table + 1; *policy; policy++)
        play(*policy, false);
}

PROPERTY(the_rules_hold_across_changes_of_policy_and_of_priority_scope, 1000)
{
    play(&policy_arbiter, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        property_test(the_arbiter_policy_keeps_the_rules),
        property_test(every_other_policy_keeps_the_rules),
        property_test(the_rules_hold_across_changes_of_policy_and_of_priority_scope),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
