#include "daemon/lease/ranks.h"

#include "daemon/state/run.h"

/* A rank that must give way to others gets one launch in this time, which only ends a deadlock. */
#define SLOW_ESCAPE_NS (50 * MSEC)

/*
 * Work that is stalled for longer, although the other ranks were let go, is waiting for something
 * else. A rank that owes its cap more than this has to pay first.
 */
#define LONGEST_STALL_NS (200 * MSEC)
#define LARGEST_DEBT_NS (250 * MSEC)

/* The longest that a held rank goes on launching after a report of a stall. */
#define LONGEST_ESCAPE_NS MSEC

#define for_each_rank(rank, run) list_for_each (rank, &(run)->ranks, struct lease_queue, in_ranks)

/* Returns NULL unless the queue is a rank of a run that has used several GPUs. */
static struct tenant_run *run_of(const struct lease_queue *rank)
{
    struct tenant_run *run = rank->queue.object.client->run;

    return list_linked(&rank->in_ranks) && run->spans_devices ? run : NULL;
}

void ranks_join(struct lease_queue *rank)
{
    struct tenant_run *run = rank->queue.object.client->run;
    const struct lease_queue *first;

    if (!run || !rank->open_ended)
        return;
    first = list_first(&run->ranks, struct lease_queue, in_ranks);
    run->spans_devices = first && (run->spans_devices || first->queue.device != rank->queue.device);
    list_append(&run->ranks, &rank->in_ranks);
    lease_want(rank, LEASE_STALLED, run->wants_stalls);
}

void ranks_leave(struct lease_queue *rank)
{
    list_remove(&rank->in_ranks);
}

/* A report wakes the daemon, so the ranks send none while no rank is waiting. */
static void want_stalls(struct tenant_run *run, bool wanted)
{
    if (run->wants_stalls != wanted)
        for_each_rank(rank, run) lease_want(rank, LEASE_STALLED, wanted);
    run->wants_stalls = wanted;
}

void ranks_note_waiting(struct lease_queue *rank)
{
    if (run_of(rank))
        want_stalls(run_of(rank), true);
}

/* Ranks that their caps hold and release together seldom wait for each other. */
void ranks_note_use(struct lease_queue *rank)
{
    struct tenant_run *run = run_of(rank);
    int64_t until_ns = run ? arbiter_capped_until(&rank->queue.scheduled) : 0;

    if (until_ns <= rank->reported_until_ns)
        return;
    for_each_rank(other, run) if (other->queue.device != rank->queue.device)
        arbiter_withhold_burst(&other->queue.scheduled, until_ns);
}

static const struct arbiter_job *waiting_job(const struct lease_queue *rank)
{
    const struct arbiter_queue *queue = &rank->queue.scheduled;
    const struct arbiter_job *job = list_first(&queue->jobs, struct arbiter_job, in_queue);

    return job && !job->grant.go ? job : NULL;
}

/*
 * A rank may be many launches behind. It gets half as long as the stall has lasted, so that it
 * catches up quickly, but does not get as far ahead of the stalled rank as it was behind.
 */
static void let_go(struct lease_queue *rank, const struct arbiter_job *job, int64_t stall_ns,
                   int64_t at_ns)
{
    if (stall_ns < LONGEST_STALL_NS && !arbiter_is_outranked(job) &&
        arbiter_capped_until(job->queue) - at_ns < LARGEST_DEBT_NS)
        rank->escape_ns = at_ns + MIN(stall_ns / 2, LONGEST_ESCAPE_NS);
    else if (at_ns - MAX(rank->escape_ns, at_ns - stall_ns) >= SLOW_ESCAPE_NS)
        rank->escape_ns = at_ns;
    else
        return;
    atomic_store(&rank->page->escape_ns, (uint64_t)rank->escape_ns);
    rank->link->wake(rank);
}

void ranks_note_stall(struct lease_queue *rank, int64_t since_ns, int64_t at_ns)
{
    struct tenant_run *run = run_of(rank);
    bool any_waits = false;

    if (!run)
        return;
    at_ns = CLAMP(at_ns, 0, clock_now());
    since_ns = CLAMP(since_ns, 0, at_ns);
    for_each_rank(other, run)
    {
        const struct arbiter_job *job = waiting_job(other);

        any_waits |= job != NULL;
        if (job && !job->queue->paused && other->queue.device != rank->queue.device)
            let_go(other, job, at_ns - since_ns, at_ns);
    }
    want_stalls(run, any_waits);
}
