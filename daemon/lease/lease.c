#include "daemon/lease/lease.h"

#include "base/units.h"
#include "core/pacing/pacer.h"
#include "daemon/lease/charge.h"
#include "daemon/lease/ranks.h"
#include "daemon/swap/occupant.h"

/* A lease is metered no more often than this, however little of its budget is left. */
#define SHORTEST_METERING_NS (200 * USEC)

#define MOST_OWED_NS SEC

static bool due_before(const struct heap_node *a, const struct heap_node *b)
{
    return container_of(a, struct lease_queue, in_due)->due_ns <
           container_of(b, struct lease_queue, in_due)->due_ns;
}

void leases_init(struct daemon *daemon)
{
    daemon->leases_due.before = due_before;
    list_init(&daemon->polled_pages);
    list_init(&daemon->unposted_pages);
}

static struct daemon *daemon_of(const struct lease_queue *lease)
{
    return lease->queue.object.client->daemon;
}

static void set_due(struct lease_queue *lease, int64_t due_ns)
{
    struct heap *heap = &daemon_of(lease)->leases_due;

    heap_remove(heap, &lease->in_due);
    lease->due_ns = due_ns;
    if (due_ns != NEVER)
        heap_push(heap, &lease->in_due);
}

void lease_poll_by(struct lease_queue *lease, int64_t due_ns)
{
    if (due_ns < lease->due_ns)
        set_due(lease, due_ns);
}

void lease_detach(struct queue *queue)
{
    struct lease_queue *lease = lease_of(queue);

    if (lease->link->destroy)
        lease->link->destroy(lease);
    set_due(lease, NEVER);
}

void lease_want(struct lease_queue *lease, enum lease_record_kind kind, bool wanted)
{
    unsigned kinds = atomic_load_explicit(&lease->page->wanted, memory_order_relaxed);

    atomic_store_explicit(&lease->page->wanted, wanted ? kinds | 1U << kind : kinds & ~(1U << kind),
                          memory_order_relaxed);
}

static bool runs_on_a_budget(const struct job *job)
{
    return job->scheduled.grant.go && job->scheduled.grant.budget_ns != NEVER;
}

/*
 * Polls a job that reports no use when its budget should run out, so that it loses its
 * reservation's rank on time.
 */
static void watch_budget(struct job *job, int64_t now)
{
    if (charge_is_by_the_clock(&job->scheduled) && runs_on_a_budget(job))
        lease_poll_by(lease_of(job->queue),
                      now + MAX(job->scheduled.grant.budget_ns, SHORTEST_METERING_NS));
}

/* Reports from the program */

static void set_silent(struct lease_queue *lease, bool silent, int64_t now)
{
    if (lease->silent == silent)
        return;
    arbiter_suspend(&lease->queue.scheduled, silent);
    lease->silent = silent;
    lease->resumed_ns = now;
    charge_note_holding(lease, now);
}

void lease_heard(struct lease_queue *lease, int64_t now)
{
    lease->heard_ns = now;
    set_silent(lease, false, now);
    if (lease->queue.pending)
        lease_poll_by(lease, now + LEASE_HEARTBEAT_NS);
}

/* Requests matter while the job has a deadline, or while its next request would have one. */
static void watch_requests(struct job *job)
{
    struct lease_queue *lease = lease_of(job->queue);

    if (lease->open_ended && lease->page)
        lease_want(lease, LEASE_NEXT_REQUEST,
                   job->queue->terms.contract.deadline_ns || job->scheduled.deadline_ns != NEVER);
}

/*
 * A gate's launches go on whether or not they have a job, so neither a quota nor a shutdown refuses
 * a gate its only job. The quota on queues limits the number of such jobs.
 */
static int make_job(struct lease_queue *lease, const Gpuarb__Job *terms, struct job **job,
                    struct reason *why)
{
    struct queue *queue = &lease->queue;
    struct client *client = queue->object.client;
    const size_t bytes = sizeof(struct lease_job);
    int r;

    if (lease->open_ended && list_empty(&queue->scheduled.jobs)) {
        r = job_check_number(client, terms, why);
        return r < 0 ? r : job_new_beyond_quota(queue, &queue->object, bytes, job, why);
    }
    r = job_check_new(client, terms, why);
    return r < 0 ? r : job_new(queue, &queue->object, bytes, job, why);
}

int lease_release(struct lease_queue *lease, const Gpuarb__Job *terms, bool paced, struct job **job,
                  struct reason *why)
{
    int64_t now = clock_now();
    int r = make_job(lease, terms, job, why);

    if (r != 0)
        return r;
    r = job_set_terms(*job, terms, lease->released_ns, now, why);
    if (r == 0)
        r = job_release(*job, now, why);
    if (r < 0) {
        job_free(*job);
        return r;
    }

    /* An open-ended job may have no timeout, so its peers must never have to wait for its end. */
    (*job)->scheduled.unstoppable = !paced && !lease->open_ended;
    daemon_of(lease)->open_ended_jobs += lease->open_ended;
    lease->awaits_use = false;
    watch_requests(*job);
    ranks_note_waiting(lease);
    lease->released_ns = (*job)->scheduled.release_ns;
    lease_heard(lease, now);
    return 0;
}

struct job *lease_find(const struct lease_queue *lease, uint64_t number)
{
    struct job *job = map_get(&lease->queue.object.client->jobs, number);

    return job && job->queue == &lease->queue && !job->scheduled.outcome ? job : NULL;
}

void lease_started(struct job *job, int64_t start_ns)
{
    const struct arbiter_job *scheduled = &job->scheduled;
    int64_t now = clock_now();

    if (scheduled->started)
        return;
    job->span.start_ns = CLAMP(start_ns, MAX(scheduled->release_ns, scheduled->grant_ns), now);
    arbiter_start_pregranted(&job->scheduled, job->span.start_ns, now);
}

void lease_used(struct job *job, const struct usage *reported)
{
    struct lease_queue *lease = lease_of(job->queue);
    int64_t now = clock_now();
    struct usage usage = job_clamp_usage(reported, job->scheduled.release_ns, now);

    if (lease->awaits_use && usage.used_ns) {
        job->span.start_ns = MAX(job->span.start_ns, usage.began_ns);
        lease->awaits_use = false;
    }
    if (!job->scheduled.unstoppable || !job->scheduled.started)
        charge_usage(job, usage, now);
}

void lease_next_request(struct job *job, int64_t previous_end_ns, int64_t release_ns)
{
    struct lease_queue *lease = lease_of(job->queue);
    int64_t now = clock_now();

    if (!lease->open_ended)
        return;
    lease_started(job, job->scheduled.release_ns);
    job->span.end_ns = CLAMP(previous_end_ns, job->span.start_ns, now);
    charge_until(job, job->span.end_ns, now);
    job_next_request(job, CLAMP(release_ns, job->scheduled.release_ns, now));
    lease->awaits_use = !charge_is_by_the_clock(&job->scheduled);
}

/* This use came before the queue was opened, so the elapsed time cannot limit it. */
void lease_owed(struct job *job, int64_t used_ns)
{
    int64_t now = clock_now();

    job_take_usage(job, (struct usage){ .began_ns = now,
                                        .until_ns = now,
                                        .used_ns = CLAMP(used_ns, 0, MOST_OWED_NS) });
}

bool lease_try_to_start(struct job *job)
{
    int64_t now = clock_now();

    if (!pacer_admits_unstoppable(&job->scheduled.grant, lease_of(job->queue)->unstoppable_ns,
                                  now)) {
        if (!job->scheduled.grant.go)
            lease_used(job, &(struct usage){ .drained = true });
        return false;
    }
    lease_heard(lease_of(job->queue), now);
    lease_started(job, now);
    return true;
}

static void finish(struct job *job, enum outcome outcome, struct span reported)
{
    struct span *span = &job->span;
    int64_t now = clock_now();

    if (job->scheduled.started) {
        span->start_ns = CLAMP(reported.start_ns, span->start_ns, now);
        span->end_ns = reported.end_ns ? CLAMP(reported.end_ns, span->start_ns, now) : now;

        /*
         * An open-ended job that the daemon ends may have been held since its last report, so that
         * time is not charged. When the program ends a job, end_ns is when its work ended.
         */
        if (reported.end_ns || !lease_of(job->queue)->open_ended ||
            charge_is_by_the_clock(&job->scheduled))
            charge_until(job, span->end_ns, now);
    }
    if (!runs_on_a_budget(job)) /* the latency of messages must not use up a budget */
        charge_idleness(job, now);
    if (outcome == OUTCOME_OK && span->end_ns > job->scheduled.deadline_ns)
        outcome = OUTCOME_LATE;
    if (ran_to_end(outcome))
        arbiter_completed(&job->scheduled, span->start_ns, span->end_ns);
    arbiter_finish(&job->scheduled, outcome);
}

void lease_ended(struct job *job, enum outcome outcome, struct span reported)
{
    if (outcome == OUTCOME_OK)
        lease_started(job, reported.start_ns);
    if (outcome == OUTCOME_FAILED)
        job_set_error(job, -EIO, "the program's own GPU runtime reported an error");
    finish(job, outcome, reported);
}

void lease_give_back(struct job *job, struct span reported)
{
    if (!job->scheduled.outcome)
        lease_ended(job, job->scheduled.started ? OUTCOME_OK : OUTCOME_CANCELLED, reported);
}

/* Actions of the arbiter */

static void revoke_overdue(struct job *job)
{
    struct reason why;

    reason_set(&why, "the lease ran past its timeout of %s, and holds others no longer",
               format_duration(job->queue->terms.contract.timeout_ns).text);
    job_set_error(job, -ETIMEDOUT, why.text);
    finish(job, OUTCOME_FAILED, (struct span){ 0 });
}

/* A paced job reports its use while it is held, so a charge by the clock must leave that out. */
static void note_grant(struct job *job, int64_t now)
{
    struct lease_queue *lease = lease_of(job->queue);

    if (lease->is_held && job->scheduled.grant.go && !job->scheduled.unstoppable)
        lease->reported_until_ns = now;
    lease->is_held = !job->scheduled.grant.go && !lease->queue.scheduled.granted;
    if (lease->is_held)
        ranks_note_waiting(lease);
}

void lease_act(struct job *job, enum action action)
{
    struct lease_queue *lease = lease_of(job->queue);
    const struct arbiter_job *scheduled = &job->scheduled;
    int64_t now = clock_now();

    charge_note_holding(lease, now);
    switch (action) {
    case ACTION_END:
        if (scheduled->started && scheduled->unstoppable)
            lease->unstoppable_ns = pacer_unstoppable_cost(
                lease->unstoppable_ns, charge_length_until(job, job->span.end_ns, 0));
        lease->link->send_end(lease, job);
        if (lease->queue.pending == 1) {
            lease->idle_ns = 0;
            lease->is_held = false;
            set_silent(lease, false, now);
            arbiter_stall(&lease->queue.scheduled, false);
            set_due(lease, NEVER);
        }
        daemon_of(lease)->open_ended_jobs -= lease->open_ended;
        job_conclude(job);
        break;
    case ACTION_OVERDUE:
        revoke_overdue(job);
        break;
    case ACTION_GRANT:
        note_grant(job, now);
        watch_budget(job, now);
        lease->link->send_grant(lease, job);
        break;
    case ACTION_RECALL:
        if (scheduled->recall != OUTCOME_SKIPPED || !scheduled->started)
            finish(job, scheduled->recall, (struct span){ 0 });
        break;
    }
}

/* Heartbeats and periodic metering */

/* In an out-of-order queue, the oldest job may still be waiting while a later job runs. */
static void charge_running_job(struct lease_queue *lease, int64_t now)
{
    list_for_each (job, &lease->queue.scheduled.jobs, struct arbiter_job, in_queue) {
        if (job->started && charge_is_by_the_clock(job))
            charge_until(job_of(job), now, now);
        if ((job->started && charge_is_by_the_clock(job)) || !job->queue->contract.out_of_order)
            return;
    }
}

/*
 * An evicted program cannot end its lease before its memory is back, and that may need the held
 * programs to finish first. The gate's own jobs need no such care, since they end without work.
 */
static bool awaits_memory(const struct lease_queue *lease)
{
    const struct occupant *occupant = lease->queue.runner->occupant;

    return !lease->open_ended && occupant && occupant->resident.asking &&
           occupant->resident.request.returning;
}

static void watch(struct lease_queue *lease, int64_t now)
{
    int64_t silence_ns = daemon_of(lease)->config->silence_timeout_ns;
    bool last_chance = now - lease->heard_ns >= silence_ns;
    int64_t due_ns = lease->link->poll(lease, last_chance, now);
    struct arbiter_job *oldest =
        list_first(&lease->queue.scheduled.jobs, struct arbiter_job, in_queue);

    set_silent(lease, now - lease->heard_ns >= silence_ns, now);
    if (lease->silent || !oldest) {
        set_due(lease, NEVER);
        return;
    }
    set_due(lease, MIN(due_ns, MIN(now + LEASE_HEARTBEAT_NS, lease->heard_ns + silence_ns)));
    watch_requests(job_of(oldest));

    arbiter_stall(&lease->queue.scheduled, awaits_memory(lease));
    if (awaits_memory(lease)) { /* the wait is charged neither as use nor as idleness */
        charge_note_holding(lease, now);
        lease->idle_ns = MIN(lease->idle_ns, 0);
        lease->reported_until_ns = now;
        return;
    }

    /* A gate that has missed heartbeats may be stopped. It will say how long its work went on. */
    if (lease->open_ended && now - lease->heard_ns > 2 * LEASE_HEARTBEAT_NS)
        return;
    charge_running_job(lease, now);
    charge_idleness(job_of(oldest), now);
}

bool leases_watch(struct daemon *daemon, int64_t now, int64_t *wake_ns)
{
    struct lease_queue *first;
    bool acted = false;

    while ((first = heap_first(&daemon->leases_due, struct lease_queue, in_due)) &&
           first->due_ns <= now) {
        watch(first, now);
        acted = true;
    }
    *wake_ns = MIN(*wake_ns, first ? first->due_ns : NEVER);
    return acted;
}
