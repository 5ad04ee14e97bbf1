#include "tests/unit/arbiter/model.h"

#include "tests/test.h"

void model_pass_time(struct model *model, int64_t ns)
{
    model->now += ns;
    for_each_job (job, model) {
        job->charged_ns += job->leading ? ns : 0;
        job->held_ns += job->queue->held ? ns : 0;
    }
}

/* Order */

static bool is_behind(const struct job *job, const struct job *other)
{
    return job > other && job->queue == other->queue && !job->queue->terms.out_of_order;
}

static bool waits_for(const struct job *job, const struct job *other)
{
    for (size_t i = 0; i < job->after_count; i++)
        if (job->after[i] == other)
            return true;
    return is_behind(job, other);
}

static bool prerequisites_ran(const struct job *job)
{
    for (size_t i = 0; i < job->after_count; i++)
        if (!ran_to_end(job->after[i]->outcome))
            return false;
    return true;
}

static bool is_ready(struct model *model, const struct job *job)
{
    for_each_job (other, model)
        if ((other == job || is_behind(job, other)) && !prerequisites_ran(other))
            return false;
    return true;
}

static bool is_better(struct rank a, struct rank b)
{
    int32_t x = a.priority + a.in_tenant, y = b.priority + b.in_tenant;

    return x > y || (x == y && a.deadline_ns < b.deadline_ns);
}

struct rank model_rank(const struct model *model, const struct queue *queue, struct rank asked)
{
    const struct policy_job job = { &queue->terms, asked.priority, asked.deadline_ns };
    struct rank rank = model->settings.policy->rank(&job);

    if (model->standing.has_own_priorities && model->settings.policy == &policy_arbiter) {
        rank.priority = model->standing.priority;
        rank.in_tenant = asked.priority - rank.priority;
    }
    return rank;
}

/* A job waits only for earlier ones, so one pass from the latest settles every rank. */
static void work_out_ranks(struct model *model)
{
    for (size_t i = model->job_count; i-- > 0;) {
        struct job *job = &model->jobs[i];

        if (!job->real)
            continue;
        job->rank = model_rank(model, job->queue, job->own_rank);
        for_each_job (waiter, model)
            if (waits_for(waiter, job) && is_better(waiter->rank, job->rank))
                job->rank = waiter->rank;
    }
}

/* Gives the device's ready jobs, best first. */
static size_t sort_ready_jobs(struct model *model, size_t device, struct job *sorted[MODEL_JOBS])
{
    size_t count = 0;

    for_each_job (job, model) {
        size_t at = count;

        if (job->queue->device != device || job->queue->suspended || !is_ready(model, job))
            continue;
        for (; at > 0 && is_better(job->rank, sorted[at - 1]->rank); at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = job;
        count++;
    }
    return count;
}

static bool are_rivals(const struct model *model, const struct job *a, const struct job *b)
{
    const struct arbiter_settings *settings = &model->settings;

    if (a->queue == b->queue || a->queue->device != b->queue->device)
        return false;
    if (!policy_enforces_ranks(settings->policy))
        return settings->policy->enforcement == ENFORCE_ONE_QUEUE;
    return (a->cus & b->cus) ||
           (a->queue->context != b->queue->context && !settings->contexts_overlap);
}

static bool blocks(const struct model *model, const struct job *ahead, const struct job *job)
{
    bool go = ahead->runner.grant.go;

    if (ahead->queue != job->queue)
        return are_rivals(model, ahead, job);
    if (!job->queue->terms.out_of_order)
        return !go;
    return (ahead->cus & job->cus) && (!go || ahead->rank.priority + ahead->rank.in_tenant >
                                                  job->rank.priority + job->rank.in_tenant);
}

/* Endings */

static bool has_expired(const struct model *model, const struct job *job)
{
    return job->queue->terms.skip_late && job->own_rank.deadline_ns <= model->now;
}

static bool may_give_up(const struct model *model, const struct job *job, enum outcome outcome)
{
    return (outcome == OUTCOME_CANCELLED && job->cancelled) ||
           (outcome == OUTCOME_SKIPPED && has_expired(model, job));
}

static bool may_end(const struct model *model, const struct job *job, enum outcome outcome)
{
    if (job->runner.has_it)
        return false;
    for (size_t i = 0; i < job->after_count; i++)
        if (job->after[i]->outcome == outcome && !ran_to_end(outcome))
            return true;
    return job->reported ? outcome == job->reported : may_give_up(model, job, outcome);
}

static bool is_ending(const struct model *model, const struct job *job)
{
    for (enum outcome outcome = OUTCOME_OK; outcome < OUTCOME_COUNT; outcome++)
        if (may_end(model, job, outcome))
            return true;
    return false;
}

/* Actions */

static void check_end(const struct model *model, struct job *job)
{
    const struct arbiter_job *real = job->real;

    assert_in_range(real->outcome, OUTCOME_OK, OUTCOME_FAILED);
    assert_true(may_end(model, job, real->outcome));
    assert_int_equal(real->held_ns, job->held_ns);
    assert_int_equal(real->held_by != 0, job->held_ns > 0);
    assert_int_not_equal(real->held_by, job->queue->id);
    if (real->failed_prerequisite)
        assert_int_equal(model->jobs[real->failed_prerequisite - 1].outcome, real->outcome);
    job->outcome = real->outcome;
}

static void check_go(struct model *model, const struct job *job)
{
    assert_true(prerequisites_ran(job));
    for_each_job (other, model) {
        if (is_behind(job, other))
            assert_true(other->runner.grant.go || is_ending(model, other));
        /* Rivals that an earlier policy had granted may hear of the new one in any order. */
        if (other->runner.grant.go && !(model->reloads && job->runner.grant.go))
            assert_false(are_rivals(model, job, other));
    }
}

void model_check_action(struct model *model, struct job *job, enum action action)
{
    assert_non_null(job->real);
    assert_true(action == ACTION_END || !job->reported);
    switch (action) {
    case ACTION_END:
        check_end(model, job);
        break;
    case ACTION_OVERDUE:
        assert_true(job->runner.has_it && !job->overdue);
        assert_true(job->charged_ns >= job->queue->terms.timeout_ns);
        job->overdue = true;
        break;
    case ACTION_GRANT:
        if (job->real->grant.go)
            check_go(model, job);
        else
            assert_true(job->runner.grant.go);
        job->runner.has_it = true;
        job->runner.grant = job->real->grant;
        break;
    case ACTION_RECALL:
        assert_true(job->runner.has_it && may_give_up(model, job, job->real->recall));
        job->runner.recall = job->real->recall;
        break;
    }
}

/* At rest */

static bool is_open_beside(const struct queue *queue, const struct job *job)
{
    return !queue->closed && queue->device == job->queue->device;
}

static unsigned level_of(struct model *model, const struct job *job)
{
    unsigned levels = model->settings.priority_levels, lower = 0;
    bool seen[PRIORITY_COUNT] = { 0 }, topmost = true;

    for_each_queue (queue, model) {
        if (!is_open_beside(queue, job))
            continue;
        topmost &= queue->max_priority <= job->rank.priority;
        lower +=
            queue->max_priority < job->rank.priority && !seen[queue->max_priority - PRIORITY_MIN];
        seen[queue->max_priority - PRIORITY_MIN] = true;
    }
    if (levels == 1 || !policy_enforces_ranks(model->settings.policy))
        return 0;
    return topmost ? levels - 1 : MIN(lower, levels - 2);
}

static void check_grant(struct model *model, const struct job *job)
{
    const struct grant *grant = &job->runner.grant;

    assert_int_equal(rank_compare(grant->rank, job->rank), 0);
    assert_int_equal(grant->level, level_of(model, job));
    if (!policy_enforces_ranks(model->settings.policy) || grant->contested)
        return;
    assert_false(job->queue->terms.out_of_order);
    for_each_queue (queue, model)
        if (queue != job->queue && is_open_beside(queue, job))
            assert_true(queue->max_priority < job->rank.priority);
}

/*
 * A queue competes with up to QUEUE_WINDOW of its best jobs. An in-order queue stops at its first
 * held job.
 */
static size_t check_who_runs(struct model *model, size_t device)
{
    struct job *sorted[MODEL_JOBS], *competing[MODEL_JOBS];
    size_t length = sort_ready_jobs(model, device, sorted), count = 0, granted = 0;

    for (size_t i = 0; i < length; i++) {
        struct job *job = sorted[i];
        size_t siblings = 0, granted_siblings = 0;
        bool blocked = false, competes;

        for (size_t k = 0; k < count; k++) {
            bool sibling = competing[k]->queue == job->queue;

            siblings += sibling;
            granted_siblings += sibling && competing[k]->runner.grant.go;
            blocked |= blocks(model, competing[k], job);
        }
        competes = siblings < QUEUE_WINDOW &&
                   (job->queue->terms.out_of_order || granted_siblings == siblings);
        assert_int_equal(job->runner.grant.go, competes && !blocked);
        if (competes)
            competing[count++] = job;
        granted += job->runner.grant.go;
        job->leading = job->runner.grant.go && granted_siblings == 0;
        job->queue->held = !job->runner.grant.go && granted_siblings == 0;
    }
    return granted;
}

static void check_timers(const struct model *model, const struct job *job)
{
    const struct contract *terms = &job->queue->terms;
    int64_t wake_ns = model->arbiters[job->queue->device].wake_ns;

    assert_true(wake_ns > model->now);
    if (terms->skip_late && !job->runner.started && !job->runner.recall)
        assert_true(wake_ns <= job->own_rank.deadline_ns);
    if (!job->overdue)
        assert_true(job->charged_ns < terms->timeout_ns);
    if (!job->overdue && job->leading)
        assert_true(wake_ns <= time_after(model->now, terms->timeout_ns - job->charged_ns));
}

void model_check_at_rest(struct model *model)
{
    size_t rightly_granted = 0, granted = 0;

    work_out_ranks(model);
    for_each_queue (queue, model)
        queue->held = false;
    for_each_job (job, model) {
        job->leading = false;
        assert_false(is_ending(model, job));
        assert_int_equal(job->runner.recall == OUTCOME_CANCELLED, job->cancelled);
        assert_int_equal(rank_compare(job->real->rank, job->rank), 0);
    }
    for (size_t device = 0; device < MODEL_DEVICES; device++)
        rightly_granted += check_who_runs(model, device);
    for_each_job (job, model) {
        check_timers(model, job);
        if (job->runner.grant.go) {
            check_grant(model, job);
            granted++;
        }
    }
    assert_int_equal(granted, rightly_granted);
}
