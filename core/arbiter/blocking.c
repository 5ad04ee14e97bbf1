/*
 * A grant does not free the device, because the launches of the job that lost its grant cannot be
 * taken back. This file works out how long a granted job waited behind such a launch, and whose
 * launch that was. The result goes only into the job's receipt; no decision depends on it.
 */
#include "core/arbiter/internal.h"

/* A shorter wait cannot be told apart from the time that a runner takes to wake up and launch. */
#define SHORTEST_BLOCKING_NS (100 * USEC)

static bool is_in_the_way(const struct arbiter_job *held, const struct arbiter_job *job)
{
    return held->started && held->queue != job->queue &&
           partition_are_rivals(held->queue, &held->grant.cus, job->queue, &job->fitted);
}

void blocking_note_grant(struct arbiter_job *job, int64_t now)
{
    job->blocking.since_ns = job->leading ? now : NEVER;
    if (!job->leading || job->grant_ns != now)
        return;
    list_for_each (held, &job->queue->arbiter->draining, struct arbiter_job, in_draining) {
        if (is_in_the_way(held, job)) {
            job->blocking.by = held->queue->id;
            job->blocking.in_flight = true;
        }
    }
}

void blocking_note_drained(const struct arbiter_job *held, int64_t ended_ns)
{
    const struct arbiter_context *context = held->queue->context;

    list_for_each (job, &held->queue->arbiter->granted, struct arbiter_job, in_granted) {
        struct blocking *blocking = &job->blocking;
        bool outlasted_grant = ended_ns > blocking->since_ns;
        bool preempted = context != job->queue->context && context_is_preemptible(context);

        /* A job does not wait for the end of a launch that it preempts. */
        if (!is_in_the_way(held, job) || (outlasted_grant && preempted))
            continue;
        if (blocking->by == held->queue->id)
            blocking->in_flight = false;
        if (outlasted_grant) {
            blocking->ns += ended_ns - blocking->since_ns;
            blocking->since_ns = ended_ns;
            blocking->by = held->queue->id;
        }
    }
}

/*
 * Until its start, the job certainly waited for a launch that was in flight. After its start, the
 * job may have run beside that launch, so only the time beyond its queue's shortest run counts.
 */
void arbiter_completed(struct arbiter_job *job, int64_t start_ns, int64_t end_ns)
{
    struct blocking *blocking = &job->blocking;
    int64_t *shortest_ns = &job->queue->shortest_run_ns;
    int64_t run_ns = end_ns - start_ns, until_start_ns = MAX(start_ns - job->grant_ns, 0);
    int64_t before_ns = blocking->in_flight ? until_start_ns : MIN(blocking->ns, until_start_ns);
    int64_t after_ns = MAX(blocking->ns - before_ns, 0);

    if (after_ns < SHORTEST_BLOCKING_NS && (!*shortest_ns || run_ns < *shortest_ns))
        *shortest_ns = run_ns;
    blocking->ns = before_ns + MIN(after_ns, MAX(run_ns - *shortest_ns, 0));
    if (!job->grant.go)
        blocking_note_drained(job, end_ns);
}

void blocking_add_to_hold(struct arbiter_job *job)
{
    if (job->blocking.ns < SHORTEST_BLOCKING_NS)
        return;
    if (job->blocking.ns > job->held_ns)
        job->held_by = job->blocking.by;
    job->held_ns += job->blocking.ns;
}
