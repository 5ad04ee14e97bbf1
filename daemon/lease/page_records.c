/* What the daemon does with each record that a program writes to its lease page. */
#include <string.h>

#include "daemon/lease/page_link.h"
#include "daemon/lease/ranks.h"
#include "daemon/sched/receipt.h"

static int take_release(struct page_link *paged, const struct lease_record *record)
{
    struct grant_state *grant_state = &paged->grant_state;
    struct client *client = page_client(paged);
    Gpuarb__Job terms = GPUARB__JOB__INIT;
    struct reason why;
    struct job *job;
    int r;

    if (record->job <= grant_state->job || map_get(&client->jobs, record->job))
        return -EPROTO;
    terms.number = record->job;
    terms.label = paged->label;
    terms.release_ns = record->released.at_ns;
    if (record->flags & LEASE_DEADLINE_AT)
        terms.deadline_at_ns = record->released.deadline_ns;
    else
        terms.deadline_ns = record->released.deadline_ns;
    terms.priority = record->released.priority;
    if (record->flags & LEASE_OWN_PRIORITY)
        terms.own_priority_case = GPUARB__JOB__OWN_PRIORITY_PRIORITY;
    paged->lease->queue.launch_bound = record->flags & LEASE_LAUNCH_BOUND;
    queue_update_overlap(&paged->lease->queue);
    arbiter_note_waits(&paged->lease->queue.scheduled,
                       record->flags >> LEASE_WAITS_SHIFT & LEASE_WAITS_MAX);
    r = lease_release(paged->lease, &terms, record->flags & LEASE_PACED, &job, &why);
    if (r == 0)
        lease_job_of(job)->totals = &paged->totals;

    paged->label[0] = '\0';
    paged->released_ns = clock_now();
    grant_state->job = record->job;
    grant_state->outcome = r == 0 ? OUTCOME_NONE : OUTCOME_FAILED;
    grant_state->grant.go = false;
    page_post_later(paged);
    if (r == 0)
        page_seek_pregrant(paged);
    else /* or else each refused job would be followed by another that starts unasked */
        page_lose_pregrant(paged);
    if (r == 0 && (record->flags & LEASE_PREGRANTED))
        lease_started(job, record->released.at_ns);
    if (r != 0 && paged->lease->has_receipts)
        receipt_send_refusal(client, record->job, r, &why);
    return 0;
}

static int take_label(struct page_link *paged, const struct lease_record *record)
{
    size_t had = strlen(paged->label), more = strnlen(record->label, sizeof(record->label));

    if (had + more > LABEL_MAX_BYTES)
        return -EPROTO;
    memcpy(paged->label + had, record->label, more);
    paged->label[had + more] = '\0';
    return 0;
}

static bool is_runners_outcome(uint32_t outcome)
{
    return outcome != OUTCOME_NONE && outcome != OUTCOME_LATE && outcome < OUTCOME_COUNT;
}

int page_take_record(struct page_link *paged, const struct lease_record *record)
{
    struct job *job = lease_find(paged->lease, record->job);

    switch (record->kind) {
    case LEASE_RELEASED:
        return take_release(paged, record);
    case LEASE_LABEL:
        return take_label(paged, record);
    case LEASE_STARTED:
        if (job)
            lease_started(job, record->started.at_ns);
        return 0;
    case LEASE_USED:
        if (job)
            lease_used(job, &(struct usage){
                                .began_ns = record->used.began_ns,
                                .until_ns = record->used.until_ns,
                                .used_ns = record->used.used_ns,
                                .longest_ns = record->used.longest_ns,
                                .drained = record->flags & LEASE_DRAINED,
                                .wanted_ns = record->used.wanted_ns,
                            });
        return 0;
    case LEASE_ENDED:
        if (!is_runners_outcome(record->ended.outcome))
            return -EPROTO;
        if (job)
            lease_ended(job, (enum outcome)record->ended.outcome,
                        (struct span){ record->ended.start_ns, record->ended.end_ns });
        return 0;
    case LEASE_NEXT_REQUEST:
        if (job)
            lease_next_request(job, record->next_request.previous_end_ns,
                               record->next_request.release_ns);
        return 0;
    case LEASE_OWED:
        if (job)
            lease_owed(job, record->owed.used_ns);
        return 0;
    case LEASE_STALLED:
        if (job)
            ranks_note_stall(paged->lease, record->stalled.since_ns, record->stalled.at_ns);
        return 0;
    default:
        return -EPROTO;
    }
}
