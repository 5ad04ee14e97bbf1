/*
 * What the arbiter measures about contexts: the time for which a queue was preempted, and the
 * figures on which timeslices.c bases its choice.
 *
 * A runner cannot tell when the hardware took the GPU from it, so the use that it reports is the
 * time for which it had work in flight. The arbiter knows whom it had granted meanwhile, and takes
 * that time off.
 */
#include "core/arbiter/internal.h"

/* How long a context whose slice cannot be set counts as busy after its last work. */
#define BUSY_FOR_NS SEC

/* A longer job counts as several jobs of this length, so that an endless job is sampled too. */
#define JOB_SAMPLE_MAX_NS (100 * MSEC)

#define SHORTEST_DRAIN_MEMORY_NS (5 * SEC)
#define LONGEST_DRAIN_NS (2 * SEC) /* longer drains are all treated alike */

/* Waiting for a launch of this length and for a context switch is quicker than a preemption. */
#define SHORT_LAUNCH_NS (PREEMPTION_NS / 4)

/* Work counts as a long launch once it has run for this long, and no launch is known to have ended.
 */
#define UNENDED_LAUNCH_NS (2 * PREEMPTION_NS)

/* For how long a context must first run only short launches; see preemption_note_launches(). */
#define FIRST_SHORT_STREAK_NS (100 * MSEC)

enum {
    STREAK_DOUBLINGS_MAX = 12,

    /*
     * A drain is remembered for so many times its length, which bounds the share of time that is
     * lost to finding it again.
     */
    DRAIN_MEMORY_FACTOR = 30,
};

/* Whether the last decision granted a job whose context takes the GPU from this queue's. */
static bool preemption_affects(const struct arbiter_queue *queue)
{
    return context_running_slice(queue->context) < queue->arbiter->granted_slice_ns;
}

static void note_slice(struct arbiter *arbiter, const struct arbiter_queue *queue)
{
    if (is_answering(queue) && context_running_slice(queue->context) > arbiter->granted_slice_ns) {
        arbiter->granted_slice_ns = context_running_slice(queue->context);
        arbiter->granted_overlaps = queue->contract.overlap;
    }
}

/* The work that a minimum's turn has passed keeps its long slice, and preempts until it drains. */
void preemption_note_grants(struct arbiter *arbiter)
{
    arbiter->granted_slice_ns = 0;
    if (holds_nothing(arbiter))
        return;
    list_for_each (job, &arbiter->granted, struct arbiter_job, in_granted)
        note_slice(arbiter, job->queue);
    if (arbiter->minimums.turn.passes)
        list_for_each (job, &arbiter->undrained, struct arbiter_job, in_undrained)
            note_slice(arbiter, job->queue);
}

/* An overlapping job leaves the GPU idle for much of its time, so only half of that time counts. */
static void count_preempted(struct arbiter_queue *queue, int64_t until_ns)
{
    const struct arbiter *arbiter = queue->arbiter;
    int64_t elapsed_ns = until_ns - MAX(queue->preempted_as_of_ns, arbiter->decided_ns);

    if (elapsed_ns <= 0)
        return;
    if (preemption_affects(queue))
        queue->preempted_ns += arbiter->granted_overlaps ? elapsed_ns / 2 : elapsed_ns;
    queue->preempted_as_of_ns = until_ns;
}

int64_t preemption_deduct(struct arbiter_queue *queue, const struct usage *usage)
{
    int64_t deducted_ns;

    count_preempted(queue, usage->until_ns);
    deducted_ns = MIN(queue->preempted_ns, usage->used_ns);

    /* Any preempted time left over can only belong to time that the runner has yet to report. */
    queue->preempted_ns =
        CLAMP(queue->preempted_as_of_ns - usage->until_ns, 0, queue->preempted_ns - deducted_ns);
    return usage->used_ns - deducted_ns;
}

static void remember_drain(struct arbiter_context *context, int64_t drain_ns, int64_t now)
{
    context->drain_ns = drain_ns;
    context->next_drain_ns = 0;
    context->drain_expiry_ns = now + MAX(DRAIN_MEMORY_FACTOR * drain_ns, SHORTEST_DRAIN_MEMORY_NS);
}

void preemption_note_drain(struct arbiter_context *context, int64_t drain_ns, int64_t now)
{
    if (drain_ns < PREEMPTION_NS || !context->arbiter->settable_contexts)
        return;
    context->next_drain_ns = MAX(context->next_drain_ns, MIN(drain_ns, LONGEST_DRAIN_NS));
    if (context->next_drain_ns > context->drain_ns) {
        remember_drain(context, context->next_drain_ns, now);
        timeslices_invalidate(context->arbiter);
    }
}

/*
 * Only a worker's launches count as short, because tight pacing costs a worker little: its runner
 * has nothing else to do. A program under the gate would pay with a call to the driver per launch.
 *
 * The first long launch after a streak of short ones delays urgent work for up to a default slice.
 * Each such surprise doubles the streak that is needed, so a mixed workload stays preemptible.
 */
void preemption_note_launches(const struct arbiter_queue *queue, const struct usage *usage)
{
    struct launch_history *history = &queue->context->launches;
    bool were_short = history->are_short;

    if (queue->own_context || !queue->context->settable)
        return;
    history->unended_ns = usage->longest_ns ? 0 : history->unended_ns + usage->used_ns;
    if (usage->longest_ns > SHORT_LAUNCH_NS || history->unended_ns > UNENDED_LAUNCH_NS) {
        history->short_streak_ns = 0;
        history->surprises = MIN(history->surprises + were_short, STREAK_DOUBLINGS_MAX);
    } else {
        history->short_streak_ns += usage->used_ns;
    }
    history->are_short = history->short_streak_ns >= FIRST_SHORT_STREAK_NS << history->surprises;
    if (history->are_short != were_short)
        timeslices_invalidate(queue->arbiter);
}

int64_t preemption_expire(struct arbiter_context *context, int64_t now)
{
    if (now >= context->busy_until_ns)
        context->busy_until_ns = 0;
    if (now >= context->drain_expiry_ns)
        remember_drain(context, context->next_drain_ns, now);
    return MIN(context->busy_until_ns ? context->busy_until_ns : NEVER,
               context->drain_ns ? context->drain_expiry_ns : NEVER);
}

static void count_drain(struct arbiter_job *held, int64_t now)
{
    held->draining_ns += now - held->queue->arbiter->decided_ns;
    preemption_note_drain(held->queue->context, held->draining_ns, now);
}

void preemption_count_elapsed(struct arbiter *arbiter, int64_t now)
{
    if (!arbiter->settable_contexts || holds_nothing(arbiter))
        return;
    for_each_job_in_flight (job, arbiter)
        count_preempted(job->queue, now);

    list_for_each (held, &arbiter->draining, struct arbiter_job, in_draining)
        if (held->was_held && is_answering(held->queue) && !preemption_affects(held->queue))
            count_drain(held, now);
}

void preemption_note_work(struct arbiter_context *context, int64_t now)
{
    if (context->settable || !context->arbiter->settable_contexts)
        return;
    if (!context->busy_until_ns)
        timeslices_invalidate(context->arbiter);
    context->busy_until_ns = now + BUSY_FOR_NS;
}

/*
 * The typical length follows the mean only when they differ by a quarter, since each new slice
 * costs a runner several calls to the driver.
 */
static void sample_job_length(struct arbiter_context *context, int64_t length_ns)
{
    int64_t *mean_ns = &context->mean_job_ns, typical_ns = context->typical_job_ns;

    *mean_ns = *mean_ns ? *mean_ns + (length_ns - *mean_ns) / 8 : length_ns;
    if (context->settable && (4 * *mean_ns > 5 * typical_ns || 5 * *mean_ns < 4 * typical_ns)) {
        context->typical_job_ns = *mean_ns;
        timeslices_invalidate(context->arbiter);
    }
}

static int64_t length_of(const struct arbiter_job *job)
{
    return job->used_ns + job->gaps_ns;
}

void preemption_note_progress(const struct arbiter_job *job, int64_t used_ns)
{
    if (length_of(job) / JOB_SAMPLE_MAX_NS > (length_of(job) - used_ns) / JOB_SAMPLE_MAX_NS)
        sample_job_length(job->queue->context, JOB_SAMPLE_MAX_NS);
}

void preemption_note_end(const struct arbiter_job *job)
{
    if (job->used_ns)
        sample_job_length(job->queue->context, MIN(length_of(job), JOB_SAMPLE_MAX_NS));
}

void arbiter_note_gaps(struct arbiter_job *job, int64_t gaps_ns, int64_t now)
{
    job->gaps_ns += gaps_ns;
    preemption_note_progress(job, gaps_ns);
    arbiter_idled(job, gaps_ns, now);
}

void arbiter_note_waits(struct arbiter_queue *queue, unsigned waits)
{
    if (queue->waits == waits)
        return;
    queue->waits = waits;
    queue->context->is_summarised = false;
    timeslices_invalidate(queue->arbiter);
}
