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

#define for_each_rank(rank, set) list_for_each (rank, &(set)->members, struct lease_queue, in_ranks)

static struct rank_set *set_for(const struct lease_queue *rank)
{
    struct client *client = rank->queue.object.client;

    return client->run ? &client->run->ranks : &client->tenant->unwrapped;
}

/* Returns NULL unless the queue is in a set that has used several GPUs. */
static struct rank_set *set_of(const struct lease_queue *rank)
{
    return list_linked(&rank->in_ranks) && set_for(rank)->spans_devices ? set_for(rank) : NULL;
}

static bool may_be_partners(const struct lease_queue *rank, const struct lease_queue *other)
{
    return other->queue.device != rank->queue.device &&
           (rank->queue.object.client->run || other->queue.class_run == rank->queue.class_run);
}

void ranks_join(struct lease_queue *rank)
{
    struct rank_set *set = set_for(rank);
    const struct lease_queue *first = list_first(&set->members, struct lease_queue, in_ranks);

    if (!rank->open_ended)
        return;
    set->spans_devices = first && (set->spans_devices || first->queue.device != rank->queue.device);
    list_append(&set->members, &rank->in_ranks);
    lease_want(rank, LEASE_STALLED, set->wants_stalls);
}

void ranks_leave(struct lease_queue *rank)
{
    list_remove(&rank->in_ranks);
}

/* A report wakes the daemon, so the ranks send none while no rank is waiting. */
static void want_stalls(struct rank_set *set, bool wanted)
{
    if (set->wants_stalls != wanted)
        for_each_rank(rank, set) lease_want(rank, LEASE_STALLED, wanted);
    set->wants_stalls = wanted;
}

void ranks_note_waiting(struct lease_queue *rank)
{
    if (set_of(rank))
        want_stalls(set_of(rank), true);
}

/* Ranks that their caps hold and release together seldom wait for each other. */
void ranks_note_use(struct lease_queue *rank)
{
    struct rank_set *set = set_of(rank);
    int64_t until_ns = set ? arbiter_capped_until(&rank->queue.scheduled) : 0;

    if (until_ns <= rank->reported_until_ns)
        return;
    for_each_rank(other, set) if (may_be_partners(rank, other))
        arbiter_withhold_burst(&other->queue.scheduled, until_ns);
}

static const struct arbiter_job *waiting_job(const struct lease_queue *rank)
{
    const struct arbiter_queue *queue = &rank->queue.scheduled;
    const struct arbiter_job *job = list_first(&queue->jobs, struct arbiter_job, in_queue);

    return job && !job->grant.go ? job : NULL;
}

/* Programs outside a run may have nothing to do with each other, so only a cap gives way to them.
 */
static bool may_escape(const struct lease_queue *rank, int64_t now)
{
    const struct arbiter_queue *queue = &rank->queue.scheduled;

    return rank->queue.object.client->run ? !queue->paused
                                          : arbiter_stop(queue, now) == STOP_CAPPED;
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
    struct rank_set *set = set_of(rank);
    bool any_waits = false;

    if (!set)
        return;
    at_ns = CLAMP(at_ns, 0, clock_now());
    since_ns = CLAMP(since_ns, 0, at_ns);
    for_each_rank(other, set)
    {
        const struct arbiter_job *job = waiting_job(other);

        any_waits |= job != NULL;
        if (job && may_be_partners(rank, other) && may_escape(other, at_ns))
            let_go(other, job, at_ns - since_ns, at_ns);
    }
    want_stalls(set, any_waits);
}
