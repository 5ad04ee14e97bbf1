/*
 * A job's timeout counts the time in which its launch could run on the device. That includes the
 * time after a hold, until the job has drained, because a hold does not stop a running kernel. It
 * leaves out the time that other contexts take, and the time spent behind another job's launch.
 */
#include "core/arbiter/internal.h"

/* Restoring a context takes this much of each slice; two contexts at 128 us keep a sixth. */
#define RESTORE_NS (SHORTEST_SLICE_NS - SHORTEST_SLICE_NS / 6)

/* A longer timeout is looked at again after this much of it, which keeps the arithmetic in range.
 */
#define FARTHEST_WAKE_NS (1000 * SEC)

/*
 * A policy that holds nothing can have any number of jobs granted. Beyond a crowd of them, timeouts
 * are not updated at every decision, but only after this time for each job.
 */
#define HOLDOFF_PER_JOB_NS (20 * USEC)
#define CROWD 256

/* Iterates over the granted jobs, and then over the undrained jobs. */
static struct arbiter_job *next_on_device(struct arbiter *arbiter, struct arbiter_job *job)
{
    if (job && !job->grant.go)
        return list_at(&arbiter->undrained, job->in_undrained.next, struct arbiter_job,
                       in_undrained);
    job = list_at(&arbiter->granted, (job ? &job->in_granted : &arbiter->granted)->next,
                  struct arbiter_job, in_granted);
    return job ? job : list_first(&arbiter->undrained, struct arbiter_job, in_undrained);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument declares a variable. */
#define for_each_job_on_device(job, arbiter)                                                       \
    for (struct arbiter_job *job = next_on_device(arbiter, NULL); job;                             \
         job = next_on_device(arbiter, job))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Two jobs can keep each other off CUs only if their contexts have the same slot for a suspect. */
static const struct arbiter_job **suspect_slot(const struct arbiter_job *job)
{
    struct arbiter *arbiter = job->queue->arbiter;

    return arbiter->settings.contexts_block ? &arbiter->suspect : &job->queue->context->suspect;
}

void timeouts_note_hold(struct arbiter_job *job)
{
    if (list_linked(&job->in_undrained))
        return;
    job->timeout.rate = 0;
    list_append(&job->queue->arbiter->undrained, &job->in_undrained);
}

/* A report of a drain can answer an earlier hold, so a later report of use overrules it. */
void timeouts_note_usage(struct arbiter_job *job, const struct usage *usage)
{
    if (usage->longest_ns || usage->drained) {
        job->timeout.launch_age_ns = 0;
        job->timeout.was_overtaken = false;
    }
    if (usage->drained)
        list_remove(&job->in_undrained);
    else if (usage->used_ns && job->handed && !job->grant.go && !job->outcome)
        timeouts_note_hold(job);
}

void timeouts_note_end(const struct arbiter_job *job)
{
    list_for_each (held, &job->queue->arbiter->undrained, struct arbiter_job, in_undrained)
        if (ran_to_end(job->outcome) && suspect_slot(held) == suspect_slot(job))
            held->timeout.was_overtaken = true;
}

static int64_t time_left(const struct arbiter_job *job)
{
    int64_t timeout_ns = job->queue->contract.timeout_ns;

    return timeout_ns && !job->overdue ? MAX(timeout_ns - job->timeout.counted_ns, 0) : NEVER;
}

void timeouts_count_elapsed(struct arbiter *arbiter, int64_t now)
{
    if (now < arbiter->timeouts_holdoff_ns)
        return;
    for_each_job_on_device(job, arbiter)
    {
        int64_t elapsed_ns =
            (int64_t)(job->timeout.rate * (double)(now - arbiter->timeouts_counted_ns));

        job->timeout.counted_ns += elapsed_ns;
        job->timeout.launch_age_ns += elapsed_ns;
        if (job->timeout.rate > 0 && time_left(job) == 0) {
            job->overdue = true;
            arbiter_post_action(job, ACTION_OVERDUE);
        }
    }
}

/*
 * Whether no earlier work of the job's own queue is ahead of it. A program that is stopped cannot
 * report a drain, so its held job counts only if that job cannot be stopped.
 */
static bool is_at_head(const struct arbiter_job *job)
{
    const struct arbiter_queue *queue = job->queue;

    if (job->grant.go)
        return job->leading;
    return job->started && (!queue->suspended || job->unstoppable) &&
           (queue->contract.out_of_order || queue->jobs.next == &job->in_queue);
}

/* Whether the job's launch has run for longer than its queue's earlier launches would suggest. */
static bool seems_hung(const struct arbiter_job *job)
{
    int64_t usual_ns = job->queue->longest_launch_ns;

    return job->started && (job->timeout.was_overtaken || !usual_ns ||
                            job->timeout.launch_age_ns / 2 - usual_ns > job->grant.report_ns);
}

static bool share_cus(const struct arbiter_job *a, const struct arbiter_job *b)
{
    return a != b && suspect_slot(a) == suspect_slot(b) &&
           cu_set_intersects(&a->grant.cus, &b->grant.cus);
}

/*
 * Of two hosted launches on the same CUs, either may be waiting for the other, and no driver tells
 * which. A timeout kills a worker, so only one timeout runs. That is the timeout of the oldest
 * launch that seems hung, or else of the granted job, whose stream has the higher priority. A
 * program's own launch stops no timeout, since nothing could end that launch.
 */
static bool waits_behind_another(const struct arbiter_job *job)
{
    const struct arbiter_job *suspect = *suspect_slot(job);
    struct arbiter *arbiter = job->queue->arbiter;

    if (job->queue->own_context || !enforces_ranks(arbiter))
        return false;
    if (suspect && share_cus(suspect, job))
        return true;
    if (!job->grant.go && !seems_hung(job))
        list_for_each (granted, &arbiter->granted, struct arbiter_job, in_granted)
            if (granted->leading && !granted->queue->own_context && share_cus(granted, job))
                return true;
    return false;
}

static bool is_older(const struct arbiter_job *a, const struct arbiter_job *b)
{
    if (a->timeout.launch_age_ns != b->timeout.launch_age_ns)
        return a->timeout.launch_age_ns > b->timeout.launch_age_ns;
    return a->id < b->id;
}

/* Finds the suspects. Returns the sum of the slices of the contexts that have work. */
static int64_t survey_contexts(struct arbiter *arbiter)
{
    int64_t round_ns = 0;

    arbiter->suspect = NULL;
    for_each_job_on_device(job, arbiter)
    {
        struct arbiter_context *context = job->queue->context;
        const struct arbiter_job **suspect = suspect_slot(job);

        if (context->surveyed_in != arbiter->decisions) {
            context->surveyed_in = arbiter->decisions;
            context->suspect = NULL;
            round_ns += is_answering(job->queue) ? context_running_slice(context) : 0;
        }
        if (!job->queue->own_context && !job->overdue && is_at_head(job) && seems_hung(job) &&
            (!*suspect || is_older(job, *suspect)))
            *suspect = job;
    }
    return round_ns;
}

/* The fraction of the device's time that the context can use, while contexts take turns on it. */
static double share_of_round(const struct arbiter_context *context, int64_t round_ns)
{
    int64_t slice_ns = context_running_slice(context), useful_ns = slice_ns - RESTORE_NS;

    if (!context->arbiter->settings.has_time_slices || round_ns <= slice_ns)
        return 1;
    return (double)useful_ns / (double)round_ns;
}

int64_t timeouts_update(struct arbiter *arbiter, int64_t now)
{
    int64_t round_ns, due_ns = NEVER, jobs = 0;

    if (now < arbiter->timeouts_holdoff_ns)
        return arbiter->timeouts_holdoff_ns;
    round_ns = survey_contexts(arbiter);
    for_each_job_on_device(job, arbiter)
    {
        bool runs = is_at_head(job) && !waits_behind_another(job);
        double rate = runs ? share_of_round(job->queue->context, round_ns) : 0;
        int64_t left_ns = time_left(job);

        jobs++;
        job->timeout.rate = rate;
        if (!runs || left_ns == NEVER)
            continue;
        if (rate < 1) /* this rounds up */
            left_ns = (int64_t)((double)(MIN(left_ns, FARTHEST_WAKE_NS) + 1) / rate);
        due_ns = MIN(due_ns, time_after(now, left_ns));
    }
    arbiter->timeouts_counted_ns = now;
    if (jobs > CROWD && holds_nothing(arbiter))
        arbiter->timeouts_holdoff_ns = now + jobs * HOLDOFF_PER_JOB_NS;
    return due_ns;
}
