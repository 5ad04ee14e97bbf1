#include "daemon/lease/charge.h"

#include "daemon/lease/ranks.h"

void charge_note_holding(struct lease_queue *lease, int64_t now)
{
    if (lease->holding_since_ns)
        lease->idle_ns += now - lease->holding_since_ns;
    lease->holding_since_ns = !lease->silent && arbiter_occupies(&lease->queue.scheduled) ? now : 0;
}

/*
 * Returns how much of this use was gaps between launches. The gate publishes gaps apart from use,
 * so a few may be left for the next charge.
 */
static int64_t take_gaps(struct page_totals *totals, int64_t used_ns)
{
    uint64_t total_ns = atomic_load(&totals->page->gaps_ns);
    int64_t new_ns = (int64_t)(total_ns - totals->gaps_taken_ns);
    int64_t gaps_ns = CLAMP(new_ns, 0, used_ns);
    int64_t left_ns = CLAMP(new_ns - gaps_ns, -LEASE_HEARTBEAT_NS, LEASE_HEARTBEAT_NS);

    totals->gaps_taken_ns = total_ns - (uint64_t)left_ns;
    return gaps_ns;
}

/*
 * A program that never drains would have the earliest deadline for ever. So once its job is late,
 * the job ranks as if each piece of progress had released the rest.
 */
static void postpone_if_late(struct job *job, int64_t now)
{
    int64_t deadline_ns = job->queue->terms.contract.deadline_ns;

    if (now > job->scheduled.deadline_ns && !job->scheduled.outcome)
        arbiter_postpone(&job->scheduled, deadline_ns ? now + deadline_ns : NEVER);
}

void charge_usage(struct job *job, struct usage usage, int64_t now)
{
    struct lease_queue *lease = lease_of(job->queue);
    struct page_totals *totals = lease_job_of(job)->totals;
    int64_t from = MAX(lease->charged_until_ns, usage.began_ns), gaps_ns;

    usage.used_ns = CLAMP(usage.used_ns, 0, now - from);
    lease->charged_until_ns = from + usage.used_ns;
    lease->reported_until_ns = MAX(lease->reported_until_ns, usage.until_ns);
    lease->idle_ns -= usage.used_ns;
    if (lease->open_ended && usage.used_ns)
        postpone_if_late(job, now);
    gaps_ns = totals ? take_gaps(totals, usage.used_ns) : 0;
    if (gaps_ns)
        arbiter_note_gaps(&job->scheduled, gaps_ns, usage.until_ns);
    usage.used_ns -= gaps_ns;
    job_take_usage(job, usage);
    ranks_note_use(lease);
    if (!lease->has_receipts)
        lease->queue.object.client->daemon->observer->progressed(job);
    charge_note_holding(lease, now);
}

/*
 * Whether a charge from began_ns to until_ns would take in a time for which the program was
 * stopped. An end that lies well within that time is one that the program has measured.
 */
static bool spans_a_stop(const struct lease_queue *lease, int64_t began_ns, int64_t until_ns,
                         int64_t now)
{
    int64_t resumed_ns = lease->silent ? now : lease->resumed_ns;

    return lease->page && began_ns < resumed_ns && until_ns > resumed_ns - LEASE_HEARTBEAT_NS;
}

int64_t charge_length_until(const struct job *job, int64_t until_ns, int64_t used_ns)
{
    if (lease_of(job->queue)->resumed_ns > job->span.start_ns && lease_of(job->queue)->page)
        return job->scheduled.used_ns + used_ns;
    return until_ns - job->span.start_ns;
}

void charge_until(struct job *job, int64_t until_ns, int64_t now)
{
    const struct lease_queue *lease = lease_of(job->queue);
    int64_t began_ns = MAX(lease->reported_until_ns, job->span.start_ns), used_ns;

    until_ns = MAX(until_ns, began_ns);
    used_ns = until_ns - began_ns;
    if (spans_a_stop(lease, began_ns, until_ns, now)) {
        int64_t expected_ns = job->scheduled.unstoppable ? lease->unstoppable_ns : 0;

        used_ns = CLAMP(expected_ns - job->scheduled.used_ns, 0, used_ns);
    }
    charge_usage(job,
                 (struct usage){
                     .began_ns = began_ns,
                     .until_ns = until_ns,
                     .used_ns = used_ns,
                     .longest_ns = job->scheduled.unstoppable
                                       ? charge_length_until(job, until_ns, used_ns)
                                       : 0,
                 },
                 now);
}

void charge_idleness(struct job *job, int64_t now)
{
    struct lease_queue *lease = lease_of(job->queue);

    charge_note_holding(lease, now);
    if (lease->idle_ns > 0)
        arbiter_idled(&job->scheduled, lease->idle_ns, now);
    lease->idle_ns = 0;
}

bool charge_is_by_the_clock(const struct arbiter_job *job)
{
    return job->unstoppable || (job->grant.go && !job->grant.contested);
}
