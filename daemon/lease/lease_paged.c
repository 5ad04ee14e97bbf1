#include "daemon/lease/lease_paged.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/memfd.h"
#include "base/spin.h"
#include "daemon/lease/program_runner.h"
#include "daemon/lease/ranks.h"
#include "daemon/sched/receipt.h"
#include "proto/lease_page.h"

enum {
    TENANT_RECORDS_PER_TURN = 64,

    /*
     * Every decision recomputes the pregrants, so their number is limited. The jobs of a queue that
     * has no pregrant wait for a grant from the daemon.
     */
    PREGRANTS_PER_DEVICE = 64,
};

struct paged_queue {
    struct lease_queue lease;
    struct list in_client, in_polled, in_unposted, in_pregranted;
    bool corrupt;
    int64_t active_ns, released_ns;

    /* The daemon's own copies of values in the page, which the program could overwrite. */
    unsigned seqcount, read;
    uint64_t daemon_heartbeats, runner_heartbeats;
    struct grant_state grant_state;
};

static struct client *client_of(const struct paged_queue *paged)
{
    return paged->lease.queue.object.client;
}

/* Writing to the page */

static void post_later(struct paged_queue *paged)
{
    if (!list_linked(&paged->in_unposted))
        list_append(&client_of(paged)->daemon->unposted_pages, &paged->in_unposted);
}

static void post(struct paged_queue *paged)
{
    struct lease_page *page = paged->lease.page;

    list_remove(&paged->in_unposted);
    atomic_store_explicit(&page->seqcount, ++paged->seqcount, memory_order_relaxed);
    lease_words_store(page->grant_state, &paged->grant_state, sizeof(paged->grant_state));
    atomic_store(&page->seqcount, ++paged->seqcount); /* ordered before the read of runner_asleep */
    if (lease_take_flag(&page->runner_asleep))
        futex_wake(&page->seqcount);
}

static void heartbeat(struct paged_queue *paged)
{
    atomic_store_explicit(&paged->lease.page->daemon_heartbeats, ++paged->daemon_heartbeats,
                          memory_order_relaxed);
}

static void send_grant(struct lease_queue *lease, struct job *job)
{
    struct paged_queue *paged = (struct paged_queue *)lease;

    if (job->number != paged->grant_state.job)
        return;
    paged->grant_state.grant = lease_grant_encode(&job->scheduled.grant);
    paged->grant_state.grants++;
    paged->grant_state.preemptions += !job->scheduled.grant.go && job->scheduled.grant.preemptible;
    post_later(paged);
}

static void send_end(struct lease_queue *lease, struct job *job)
{
    struct paged_queue *paged = (struct paged_queue *)lease;

    if (lease->has_receipts)
        receipt_send(job, &(Gpuarb__Receipt)GPUARB__RECEIPT__INIT);
    if (job->number != paged->grant_state.job)
        return;
    paged->grant_state.outcome = job->scheduled.outcome;
    post_later(paged);
}

static void wake_program(struct lease_queue *lease)
{
    post_later((struct paged_queue *)lease);
}

/* Pregrants */

static void lose_pregrant(struct paged_queue *paged)
{
    paged->lease.queue.device->pregranted_count -= list_linked(&paged->in_pregranted);
    list_remove(&paged->in_pregranted);
    paged->grant_state.pregrant.go = false;
    post_later(paged);
}

static int32_t priority_of(const struct paged_queue *paged)
{
    return paged->lease.queue.terms.contract.priority;
}

/*
 * Lists the queue for pregrants. If the list is full, the queue replaces the least recently used
 * queue whose priority is no higher, if there is one.
 */
static void seek_pregrant(struct paged_queue *paged)
{
    struct device *device = paged->lease.queue.device;

    if (!list_linked(&paged->in_pregranted)) {
        list_for_each_safe (other, &device->pregranted, struct paged_queue, in_pregranted)
            if (device->pregranted_count == PREGRANTS_PER_DEVICE &&
                priority_of(other) <= priority_of(paged))
                lose_pregrant(other);
        if (device->pregranted_count == PREGRANTS_PER_DEVICE)
            return;
        device->pregranted_count++;
    }
    list_move_to_end(&device->pregranted, &paged->in_pregranted);
}

static void update_pregrant(struct device *device)
{
    int64_t now;

    if (!device->pregranted_count || device->pregrant_as_of == device->arbiter.decisions)
        return;
    device->pregrant_as_of = device->arbiter.decisions;
    now = clock_now();
    list_for_each (paged, &device->pregranted, struct paged_queue, in_pregranted) {
        struct grant grant = arbiter_pregrant(&paged->lease.queue.scheduled, now);
        struct lease_grant pregrant = lease_grant_encode(&grant);

        if (memcmp(&pregrant, &paged->grant_state.pregrant, sizeof(pregrant)) != 0)
            post_later(paged);
        paged->grant_state.pregrant = pregrant;
    }
}

void pages_flush(struct daemon *daemon)
{
    struct paged_queue *paged;

    for (size_t i = 0; i < daemon->device_count; i++)
        update_pregrant(&daemon->devices[i]);
    while ((paged = list_first(&daemon->unposted_pages, struct paged_queue, in_unposted)))
        post(paged);
}

/* Reading from the page */

static int take_release(struct paged_queue *paged, const struct lease_record *record)
{
    struct grant_state *grant_state = &paged->grant_state;
    struct client *client = client_of(paged);
    Gpuarb__Job terms = GPUARB__JOB__INIT;
    struct reason why;
    struct job *job;
    int r;

    if (record->job <= grant_state->job || map_get(&client->jobs, record->job))
        return -EPROTO;
    terms.number = record->job;
    terms.release_ns = record->released.at_ns;
    if (record->flags & LEASE_DEADLINE_AT)
        terms.deadline_at_ns = record->released.deadline_ns;
    else
        terms.deadline_ns = record->released.deadline_ns;
    terms.priority = record->released.priority;
    if (record->flags & LEASE_OWN_PRIORITY)
        terms.own_priority_case = GPUARB__JOB__OWN_PRIORITY_PRIORITY;
    paged->lease.queue.launch_bound = record->flags & LEASE_LAUNCH_BOUND;
    queue_update_overlap(&paged->lease.queue);
    arbiter_note_waits(&paged->lease.queue.scheduled,
                       record->flags >> LEASE_WAITS_SHIFT & LEASE_WAITS_MAX);
    r = lease_release(&paged->lease, &terms, record->flags & LEASE_PACED, &job, &why);

    paged->released_ns = clock_now();
    grant_state->job = record->job;
    grant_state->outcome = r == 0 ? OUTCOME_NONE : OUTCOME_FAILED;
    grant_state->grant.go = false;
    post_later(paged);
    if (r == 0)
        seek_pregrant(paged);
    else /* or else each refused job would be followed by another that starts unasked */
        lose_pregrant(paged);
    if (r == 0 && (record->flags & LEASE_PREGRANTED))
        lease_started(job, record->released.at_ns);
    if (r != 0 && paged->lease.has_receipts)
        receipt_send_refusal(client, record->job, r, &why);
    return 0;
}

static bool is_runners_outcome(uint32_t outcome)
{
    return outcome != OUTCOME_NONE && outcome != OUTCOME_LATE && outcome < OUTCOME_COUNT;
}

/* A record about a job that the daemon has already ended is ignored. */
static int take_record(struct paged_queue *paged, const struct lease_record *record)
{
    struct job *job = lease_find(&paged->lease, record->job);

    switch (record->kind) {
    case LEASE_RELEASED:
        return take_release(paged, record);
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
            ranks_note_stall(&paged->lease, record->stalled.since_ns, record->stalled.at_ns);
        return 0;
    default:
        return -EPROTO;
    }
}

static unsigned unread(const struct paged_queue *paged)
{
    return atomic_load(&paged->lease.page->written) - paged->read;
}

static void start_polling(struct paged_queue *paged, int64_t now)
{
    struct daemon *daemon = client_of(paged)->daemon;

    paged->active_ns = daemon->active_ns = now;
    if (!list_linked(&paged->in_polled)) {
        atomic_store(&paged->lease.page->daemon_asleep, 0);
        list_append(&daemon->polled_pages, &paged->in_polled);
    }
}

/*
 * Returns how many records were read. This only marks a corrupt page and never drops the client,
 * because the caller may be handling one of that client's requests.
 */
static unsigned read_records(struct paged_queue *paged, unsigned most)
{
    unsigned waiting = unread(paged), count = 0;
    int64_t now;

    if (!waiting || !most)
        return 0;
    paged->corrupt |= waiting > LEASE_RECORDS;
    for (; count < MIN(waiting, most) && !paged->corrupt; count++) {
        struct lease_record record;

        lease_words_load(&record, paged->lease.page->records[paged->read++ % LEASE_RECORDS],
                         sizeof(record));
        paged->corrupt = take_record(paged, &record) < 0;
    }
    heartbeat(paged);
    atomic_store(&paged->lease.page->read, paged->read);
    now = clock_now();
    lease_heard(&paged->lease, now);
    start_polling(paged, now);
    return count;
}

static void take_kick(struct lease_queue *lease)
{
    heartbeat((struct paged_queue *)lease);
    start_polling((struct paged_queue *)lease, lease->heard_ns);
}

/* The limit bounds a request's cost: it reads no more records than one page can hold. */
void pages_catch_up(struct client *client)
{
    unsigned most = LEASE_RECORDS;

    list_for_each (paged, &client->pages, struct paged_queue, in_client)
        most -= read_records(paged, most);
}

void pages_resume(struct client *client)
{
    list_for_each (paged, &client->pages, struct paged_queue, in_client)
        start_polling(paged, clock_now());
}

static bool stop_polling(struct paged_queue *paged)
{
    atomic_store(&paged->lease.page->daemon_asleep, 1); /* ordered before the read in unread() */
    if (!client_is_backlogged(client_of(paged)) && (unread(paged) || paged->corrupt))
        return false;
    list_remove(&paged->in_polled);
    return true;
}

static bool should_poll_for_end(const struct paged_queue *paged, int64_t now)
{
    return paged->grant_state.grant.go && !paged->grant_state.outcome &&
           now - paged->released_ns < LEASE_AWAITED_JOB_NS &&
           arbiter_holds_paced_job(&paged->lease.queue.device->arbiter);
}

static void poll_page(struct paged_queue *paged, int64_t now)
{
    struct client *client = client_of(paged);
    struct tenant *tenant = client->tenant;

    if (tenant->page_turn != client->daemon->turn) {
        tenant->page_turn = client->daemon->turn;
        tenant->records_read = 0;
    }
    if (!client_is_backlogged(client))
        tenant->records_read += read_records(paged, TENANT_RECORDS_PER_TURN - tenant->records_read);
    if (paged->corrupt)
        client_drop(client, -EPROTO, &(struct reason){ "a lease page is corrupt" });
    else if (should_poll_for_end(paged, now))
        start_polling(paged, now);
    else if (!paged->lease.queue.terms.contract.busy_poll &&
             now - paged->active_ns > SPIN_WINDOW_NS)
        stop_polling(paged);
}

/* The list rotates in each turn, so that a tenant's pages share its limit on records fairly. */
void pages_poll(struct daemon *daemon)
{
    struct list *polled = &daemon->polled_pages, waiting;
    struct paged_queue *paged;
    int64_t now;

    if (list_empty(polled))
        return;
    now = clock_now();
    list_move_to_end(polled, polled->next);
    list_init(&waiting);
    list_insert_before(polled, &waiting);
    list_remove(polled);
    while ((paged = list_pop(&waiting, struct paged_queue, in_polled))) {
        list_append(polled, &paged->in_polled);
        poll_page(paged, now);
    }
}

bool pages_sleep(struct daemon *daemon)
{
    list_for_each_safe (paged, &daemon->polled_pages, struct paged_queue, in_polled)
        if (!stop_polling(paged))
            return false;
    return true;
}

static int64_t poll_heartbeats(struct lease_queue *lease, bool last_chance, int64_t now)
{
    struct paged_queue *paged = (struct paged_queue *)lease;
    uint64_t heartbeats;

    /*
     * A backlogged client's page is not read. With heartbeats, its program would keep waiting for
     * answers that do not come.
     */
    if (!client_is_backlogged(client_of(paged)))
        heartbeat(paged);
    if (last_chance)
        atomic_store(&paged->lease.page->wants_heartbeat, 1); /* ordered before the next load */
    heartbeats = atomic_load(&paged->lease.page->runner_heartbeats);
    if (heartbeats != paged->runner_heartbeats)
        lease_heard(lease, now);
    paged->runner_heartbeats = heartbeats;
    return NEVER;
}

/* Opening and closing */

/* Records that the program wrote before it closed the queue are still processed. */
static void close_page(struct lease_queue *lease)
{
    struct paged_queue *paged = (struct paged_queue *)lease;

    read_records(paged, LEASE_RECORDS);
    list_remove(&paged->in_client);
    list_remove(&paged->in_polled);
    lose_pregrant(paged);
    ranks_leave(lease);
}

static void destroy_page(struct lease_queue *lease)
{
    struct paged_queue *paged = (struct paged_queue *)lease;

    if (list_linked(&paged->in_unposted))
        post(paged);
    munmap(paged->lease.page, sizeof(*paged->lease.page));
}

static const struct lease_link paged_link = {
    .send_grant = send_grant,
    .send_end = send_end,
    .poll = poll_heartbeats,
    .renewed = take_kick,
    .wake = wake_program,
    .close = close_page,
    .destroy = destroy_page,
};

static int map_page(int fd, struct lease_page **page, struct reason *why)
{
    uint64_t size;
    void *memory;
    int r = memfd_check(fd, F_SEAL_GROW, &size, why);

    if (r == 0 && size == sizeof(**page))
        r = memfd_map(fd, sizeof(**page), &memory, why);
    if (r != 0)
        return r;
    if (size == sizeof(**page)) {
        *page = memory;
        if (atomic_load(&(*page)->layout) == LEASE_LAYOUT)
            return 0;
        munmap(memory, sizeof(**page));
    }
    return fail(why, -EPROTONOSUPPORT, "that is not a lease page of layout %d, as gpuarbd %s has",
                LEASE_LAYOUT, GPUARB_VERSION);
}

int paged_lease_handle_open(struct request *request)
{
    const Gpuarb__Contract *contract = request->message->open_paged;
    struct paged_queue *paged;
    struct lease_page *page;
    struct queue *queue;
    int r;

    if (contract->runner == GPUARB__RUNNER__RUNNER_WORKER)
        return fail(&request->why, -EINVAL, "a worker's queue takes no lease page");
    r = map_page(request->fd, &page, &request->why);
    if (r != 0)
        return r;
    r = program_runner_open_queue(request, contract, &paged_link, sizeof(*paged), &queue);
    if (r != 0) {
        munmap(page, sizeof(*page));
        return r;
    }
    paged = (struct paged_queue *)queue;
    paged->lease.page = page;
    lease_want(&paged->lease, LEASE_OWED, true);
    list_append(&request->client->pages, &paged->in_client);
    list_init(&paged->in_polled);
    list_init(&paged->in_unposted);
    list_init(&paged->in_pregranted);
    atomic_store(&page->daemon_asleep, 1);
    seek_pregrant(paged);
    ranks_join(&paged->lease);
    object_settle(&queue->object, 0, NULL);
    return 0;
}
