/* What the daemon writes to a lease page: grants, outcomes, pregrants and heartbeats. */
#include <string.h>

#include "base/spin.h"
#include "daemon/lease/page_link.h"
#include "daemon/sched/receipt.h"

enum {
    /*
     * Every decision recomputes the pregrants, so their number is limited. The jobs of a queue that
     * has no pregrant wait for a grant from the daemon.
     */
    PREGRANTS_PER_DEVICE = 64,
    PREGRANTS_PER_QUEUE = 4,
};

static struct page_link *page_of(struct job *job)
{
    return container_of(lease_job_of(job)->totals, struct page_link, totals);
}

void page_post_later(struct page_link *paged)
{
    if (!list_linked(&paged->in_unposted))
        list_append(&page_client(paged)->daemon->unposted_pages, &paged->in_unposted);
}

static void send_notice(const struct page_link *paged)
{
    lease_word *notice_for = &paged->totals.page->notice_for;
    uint64_t job = atomic_load(notice_for) ? atomic_exchange(notice_for, 0) : 0;

    if (job)
        client_send(page_client(paged), REPLY(0, PAGE_NOTICE, .page_notice = job));
}

void page_post(struct page_link *paged)
{
    struct lease_page *page = paged->totals.page;

    list_remove(&paged->in_unposted);
    atomic_store_explicit(&page->seqcount, ++paged->seqcount, memory_order_relaxed);
    lease_words_store(page->grant_state, &paged->grant_state, sizeof(paged->grant_state));
    atomic_store(&page->seqcount, ++paged->seqcount); /* ordered before the read of runner_asleep */
    if (lease_take_flag(&page->runner_asleep))
        futex_wake(&page->seqcount);
    send_notice(paged);
}

void page_heartbeat(struct page_link *paged)
{
    atomic_store_explicit(&paged->totals.page->daemon_heartbeats, ++paged->daemon_heartbeats,
                          memory_order_relaxed);
}

void page_send_grant(struct lease_queue *lease, struct job *job)
{
    struct page_link *paged = page_of(job);

    (void)lease;
    if (job->number != paged->grant_state.job)
        return;
    paged->grant_state.grant = lease_grant_encode(&job->scheduled.grant);
    paged->grant_state.grants++;
    paged->grant_state.preemptions += !job->scheduled.grant.go && job->scheduled.grant.preemptible;
    page_post_later(paged);
}

void page_send_end(struct lease_queue *lease, struct job *job)
{
    struct page_link *paged = page_of(job);

    if (lease->has_receipts)
        receipt_send(job, &(Gpuarb__Receipt)GPUARB__RECEIPT__INIT);
    if (job->number != paged->grant_state.job)
        return;
    paged->grant_state.outcome = job->scheduled.outcome;
    page_post_later(paged);
}

/* Pregrants */

void page_lose_pregrant(struct page_link *paged)
{
    paged->lease->queue.device->pregranted_count -= list_linked(&paged->in_pregranted);
    list_remove(&paged->in_pregranted);
    paged->grant_state.pregrant.go = false;
    atomic_store(&paged->totals.page->alone, false); /* only update_pregrant() keeps it current */
    page_post_later(paged);
}

static int32_t priority_of(const struct page_link *paged)
{
    return paged->lease->queue.terms.contract.priority;
}

/*
 * Lists the queue for pregrants. If the list is full, the queue replaces the least recently used
 * queue whose priority is no higher, if there is one.
 */
void page_seek_pregrant(struct page_link *paged)
{
    struct device *device = paged->lease->queue.device;

    if (paged->totals.page - paged->lease->page >= PREGRANTS_PER_QUEUE)
        return;
    if (!list_linked(&paged->in_pregranted)) {
        list_for_each_safe (other, &device->pregranted, struct page_link, in_pregranted)
            if (device->pregranted_count == PREGRANTS_PER_DEVICE &&
                priority_of(other) <= priority_of(paged))
                page_lose_pregrant(other);
        if (device->pregranted_count == PREGRANTS_PER_DEVICE)
            return;
        device->pregranted_count++;
    }
    list_move_to_end(&device->pregranted, &paged->in_pregranted);
}

static bool has_one_queue(const struct arbiter *arbiter)
{
    return arbiter->priorities_in_use == 1 &&
           arbiter->queues_at[arbiter->top_priority - PRIORITY_MIN] == 1;
}

static void update_pregrant(struct device *device)
{
    int64_t now;

    if (!device->pregranted_count || device->pregrant_as_of == device->arbiter.decisions)
        return;
    device->pregrant_as_of = device->arbiter.decisions;
    now = clock_now();
    list_for_each (paged, &device->pregranted, struct page_link, in_pregranted) {
        struct grant grant = arbiter_pregrant(&paged->lease->queue.scheduled, now);
        struct lease_grant pregrant = lease_grant_encode(&grant);

        if (memcmp(&pregrant, &paged->grant_state.pregrant, sizeof(pregrant)) != 0)
            page_post_later(paged);
        paged->grant_state.pregrant = pregrant;
        atomic_store_explicit(&paged->totals.page->alone, has_one_queue(&device->arbiter),
                              memory_order_relaxed);
    }
}

void pages_flush(struct daemon *daemon)
{
    struct page_link *paged;

    for (size_t i = 0; i < daemon->device_count; i++)
        update_pregrant(&daemon->devices[i]);
    while ((paged = list_first(&daemon->unposted_pages, struct page_link, in_unposted)))
        page_post(paged);
}
