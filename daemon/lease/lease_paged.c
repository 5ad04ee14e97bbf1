#include "daemon/lease/lease_paged.h"

#include <fcntl.h>
#include <stdlib.h>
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
    PREGRANTS_PER_QUEUE = 4,
};

/* The daemon's side of one page. */
struct page_link {
    struct lease_queue *lease;
    struct page_totals totals;
    struct list in_queue, in_client, in_polled, in_unposted, in_pregranted;
    bool corrupt;
    int64_t active_ns, released_ns;

    /* The daemon's own copies of values in the page, which the program could overwrite. */
    unsigned seqcount, read;
    uint64_t daemon_heartbeats, runner_heartbeats;
    struct grant_state grant_state;
    char label[LABEL_MAX_BYTES + 1]; /* of the next job to be released */
};

struct paged_queue {
    struct lease_queue lease;
    unsigned pages_mapped;
    struct list pages;
    struct page_link first;
};

static struct list *pages_of(struct lease_queue *lease)
{
    return &container_of(lease, struct paged_queue, lease)->pages;
}

static struct page_link *page_of(struct job *job)
{
    return container_of(lease_job_of(job)->totals, struct page_link, totals);
}

static struct client *client_of(const struct page_link *paged)
{
    return paged->lease->queue.object.client;
}

/* Writing to the page */

static void post_later(struct page_link *paged)
{
    if (!list_linked(&paged->in_unposted))
        list_append(&client_of(paged)->daemon->unposted_pages, &paged->in_unposted);
}

static void send_notice(const struct page_link *paged)
{
    lease_word *notice_for = &paged->totals.page->notice_for;
    uint64_t job = atomic_load(notice_for) ? atomic_exchange(notice_for, 0) : 0;

    if (job)
        client_send(client_of(paged), REPLY(0, PAGE_NOTICE, .page_notice = job));
}

static void post(struct page_link *paged)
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

static void heartbeat(struct page_link *paged)
{
    atomic_store_explicit(&paged->totals.page->daemon_heartbeats, ++paged->daemon_heartbeats,
                          memory_order_relaxed);
}

static void send_grant(struct lease_queue *lease, struct job *job)
{
    struct page_link *paged = page_of(job);

    (void)lease;
    if (job->number != paged->grant_state.job)
        return;
    paged->grant_state.grant = lease_grant_encode(&job->scheduled.grant);
    paged->grant_state.grants++;
    paged->grant_state.preemptions += !job->scheduled.grant.go && job->scheduled.grant.preemptible;
    post_later(paged);
}

static void send_end(struct lease_queue *lease, struct job *job)
{
    struct page_link *paged = page_of(job);

    if (lease->has_receipts)
        receipt_send(job, &(Gpuarb__Receipt)GPUARB__RECEIPT__INIT);
    if (job->number != paged->grant_state.job)
        return;
    paged->grant_state.outcome = job->scheduled.outcome;
    post_later(paged);
}

static void wake_program(struct lease_queue *lease)
{
    list_for_each (paged, pages_of(lease), struct page_link, in_queue)
        post_later(paged);
}

/* Pregrants */

static void lose_pregrant(struct page_link *paged)
{
    paged->lease->queue.device->pregranted_count -= list_linked(&paged->in_pregranted);
    list_remove(&paged->in_pregranted);
    paged->grant_state.pregrant.go = false;
    atomic_store(&paged->totals.page->alone, false); /* only update_pregrant() keeps it current */
    post_later(paged);
}

static int32_t priority_of(const struct page_link *paged)
{
    return paged->lease->queue.terms.contract.priority;
}

/*
 * Lists the queue for pregrants. If the list is full, the queue replaces the least recently used
 * queue whose priority is no higher, if there is one.
 */
static void seek_pregrant(struct page_link *paged)
{
    struct device *device = paged->lease->queue.device;

    if (paged->totals.page - paged->lease->page >= PREGRANTS_PER_QUEUE)
        return;
    if (!list_linked(&paged->in_pregranted)) {
        list_for_each_safe (other, &device->pregranted, struct page_link, in_pregranted)
            if (device->pregranted_count == PREGRANTS_PER_DEVICE &&
                priority_of(other) <= priority_of(paged))
                lose_pregrant(other);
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
            post_later(paged);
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
        post(paged);
}

/* Reading from the page */

static int take_release(struct page_link *paged, const struct lease_record *record)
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
    post_later(paged);
    if (r == 0)
        seek_pregrant(paged);
    else /* or else each refused job would be followed by another that starts unasked */
        lose_pregrant(paged);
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

/* A record about a job that the daemon has already ended is ignored. */
static int take_record(struct page_link *paged, const struct lease_record *record)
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

static unsigned unread(const struct page_link *paged)
{
    return atomic_load(&paged->totals.page->written) - paged->read;
}

static void start_polling(struct page_link *paged, int64_t now)
{
    struct daemon *daemon = client_of(paged)->daemon;

    paged->active_ns = daemon->active_ns = now;
    if (!list_linked(&paged->in_polled)) {
        atomic_store(&paged->totals.page->daemon_asleep, 0);
        list_append(&daemon->polled_pages, &paged->in_polled);
    }
}

/*
 * Returns how many records were read. This only marks a corrupt page and never drops the client,
 * because the caller may be handling one of that client's requests.
 */
static unsigned read_records(struct page_link *paged, unsigned most)
{
    unsigned waiting = unread(paged), count = 0;
    int64_t now;

    if (!waiting || !most)
        return 0;
    paged->corrupt |= waiting > LEASE_RECORDS;
    for (; count < MIN(waiting, most) && !paged->corrupt; count++) {
        struct lease_record record;

        lease_words_load(&record, paged->totals.page->records[paged->read++ % LEASE_RECORDS],
                         sizeof(record));
        paged->corrupt = take_record(paged, &record) < 0;
    }
    heartbeat(paged);
    atomic_store(&paged->totals.page->read, paged->read);
    now = clock_now();
    lease_heard(paged->lease, now);
    start_polling(paged, now);
    return count;
}

static void link_page(struct paged_queue *queue, struct page_link *paged)
{
    struct lease_queue *lease = &queue->lease;

    *paged = (struct page_link){ .lease = lease, .totals.page = &lease->page[lease->page_count++] };
    list_append(&queue->pages, &paged->in_queue);
    list_append(&client_of(paged)->pages, &paged->in_client);
    list_init(&paged->in_polled);
    list_init(&paged->in_unposted);
    list_init(&paged->in_pregranted);
    lease->queue.scheduled.extra_window = lease->page_count - 1;
}

/*
 * Reading a page makes it resident, so each extra page counts against the tenant's job_memory. A
 * page that does not fit is tried again at each kick and heartbeat.
 */
static void link_new_pages(struct paged_queue *queue)
{
    struct lease_queue *lease = &queue->lease;
    struct tenant *tenant = lease->queue.object.client->tenant;
    unsigned extra = MIN(atomic_load(&lease->page->extra_pages), queue->pages_mapped - 1);

    while (lease->page_count <= extra && !queue->first.corrupt) {
        struct page_link *paged = NULL;
        struct reason unused;

        if (quota_check(tenant, QUOTA_JOB_MEMORY, sizeof(struct lease_page), &unused) == 0)
            paged = malloc(sizeof(*paged));
        if (!paged)
            break;
        quota_charge(tenant, QUOTA_JOB_MEMORY, sizeof(struct lease_page));
        link_page(queue, paged);
        start_polling(paged, clock_now());
    }
    atomic_store_explicit(&lease->page->refused_from,
                          lease->page_count <= extra ? lease->page_count : 0, memory_order_relaxed);
}

/* The kick came from a page whose flag the program has taken. */
static void take_kick(struct lease_queue *lease)
{
    link_new_pages((struct paged_queue *)lease);
    list_for_each (paged, pages_of(lease), struct page_link, in_queue) {
        heartbeat(paged);
        if (paged->totals.page == lease->page || !atomic_load(&paged->totals.page->daemon_asleep))
            start_polling(paged, lease->heard_ns);
    }
}

/* The limit bounds a request's cost: it reads no more records than one page can hold. */
void pages_catch_up(struct client *client)
{
    unsigned most = LEASE_RECORDS;

    list_for_each (paged, &client->pages, struct page_link, in_client)
        most -= read_records(paged, most);
}

void pages_resume(struct client *client)
{
    list_for_each (paged, &client->pages, struct page_link, in_client)
        start_polling(paged, clock_now());
}

static bool stop_polling(struct page_link *paged)
{
    atomic_store(&paged->totals.page->daemon_asleep, 1); /* ordered before the read in unread() */
    if (!client_is_backlogged(client_of(paged)) && (unread(paged) || paged->corrupt))
        return false;
    list_remove(&paged->in_polled);
    return true;
}

static bool should_poll_for_end(const struct page_link *paged, int64_t now)
{
    return paged->grant_state.grant.go && !paged->grant_state.outcome &&
           now - paged->released_ns < LEASE_AWAITED_JOB_NS &&
           arbiter_holds_paced_job(&paged->lease->queue.device->arbiter);
}

static void poll_page(struct page_link *paged, int64_t now)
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
    else if (!paged->lease->queue.terms.contract.busy_poll &&
             now - paged->active_ns > SPIN_WINDOW_NS)
        stop_polling(paged);
}

/* The list rotates in each turn, so that a tenant's pages share its limit on records fairly. */
void pages_poll(struct daemon *daemon)
{
    struct list *polled = &daemon->polled_pages, waiting;
    struct page_link *paged;
    int64_t now;

    if (list_empty(polled))
        return;
    now = clock_now();
    list_move_to_end(polled, polled->next);
    list_init(&waiting);
    list_insert_before(polled, &waiting);
    list_remove(polled);
    while ((paged = list_pop(&waiting, struct page_link, in_polled))) {
        list_append(polled, &paged->in_polled);
        poll_page(paged, now);
    }
}

bool pages_sleep(struct daemon *daemon)
{
    list_for_each_safe (paged, &daemon->polled_pages, struct page_link, in_polled)
        if (!stop_polling(paged))
            return false;
    return true;
}

static void exchange_heartbeats(struct page_link *paged, bool last_chance, int64_t now)
{
    uint64_t heartbeats;

    /*
     * A backlogged client's page is not read. With heartbeats, its program would keep waiting for
     * answers that do not come.
     */
    if (!client_is_backlogged(client_of(paged)))
        heartbeat(paged);
    if (last_chance)
        atomic_store(&paged->totals.page->wants_heartbeat, 1); /* ordered before the next load */
    heartbeats = atomic_load(&paged->totals.page->runner_heartbeats);
    if (heartbeats != paged->runner_heartbeats)
        lease_heard(paged->lease, now);
    paged->runner_heartbeats = heartbeats;
}

static int64_t poll_heartbeats(struct lease_queue *lease, bool last_chance, int64_t now)
{
    link_new_pages((struct paged_queue *)lease);
    list_for_each (paged, pages_of(lease), struct page_link, in_queue)
        exchange_heartbeats(paged, last_chance, now);
    return NEVER;
}

/* Opening and closing */

/* Records that the program wrote before it closed the queue are still processed. */
static void close_pages(struct lease_queue *lease)
{
    link_new_pages((struct paged_queue *)lease);
    list_for_each (paged, pages_of(lease), struct page_link, in_queue) {
        read_records(paged, LEASE_RECORDS);
        list_remove(&paged->in_client);
        list_remove(&paged->in_polled);
        lose_pregrant(paged);
    }
    ranks_leave(lease);
}

static void destroy_pages(struct lease_queue *lease)
{
    struct paged_queue *queue = (struct paged_queue *)lease;

    list_for_each_safe (paged, &queue->pages, struct page_link, in_queue) {
        if (list_linked(&paged->in_unposted))
            post(paged);
        if (paged != &queue->first) {
            quota_refund(client_of(paged)->tenant, QUOTA_JOB_MEMORY, sizeof(struct lease_page));
            free(paged);
        }
    }
    munmap(lease->page, queue->pages_mapped * sizeof(*lease->page));
}

static const struct lease_link paged_link = {
    .send_grant = send_grant,
    .send_end = send_end,
    .poll = poll_heartbeats,
    .renewed = take_kick,
    .wake = wake_program,
    .close = close_pages,
    .destroy = destroy_pages,
};

/* Returns how many pages the memfd holds. */
static int map_pages(int fd, struct lease_page **pages, struct reason *why)
{
    uint64_t size = 0;
    void *memory = NULL;
    int r = memfd_check(fd, F_SEAL_GROW, &size, why);
    bool fits = size == sizeof(**pages) || size == LEASE_PAGES_MAX * sizeof(**pages);

    if (r == 0 && fits)
        r = memfd_map(fd, size, &memory, why);
    if (r < 0)
        return r;
    if (fits) {
        *pages = memory;
        if (atomic_load(&(*pages)->layout) == LEASE_LAYOUT)
            return (int)(size / sizeof(**pages));
        munmap(memory, size);
    }
    return fail(why, -EPROTONOSUPPORT, "that is not a lease page of layout %d, as gpuarbd %s has",
                LEASE_LAYOUT, GPUARB_VERSION);
}

int paged_lease_handle_open(struct request *request)
{
    const Gpuarb__Contract *contract = request->message->open_paged;
    struct paged_queue *paged;
    struct lease_page *page = NULL;
    struct queue *queue;
    int count, r;

    if (contract->runner == GPUARB__RUNNER__RUNNER_WORKER)
        return fail(&request->why, -EINVAL, "a worker's queue takes no lease page");
    count = map_pages(request->fd, &page, &request->why);
    if (count < 0)
        return count;
    r = program_runner_open_queue(request, contract, &paged_link, sizeof(*paged), &queue);
    if (r != 0) {
        munmap(page, (size_t)count * sizeof(*page));
        return r;
    }
    paged = (struct paged_queue *)queue;
    paged->lease.page = page;
    paged->pages_mapped = (unsigned)count;
    lease_want(&paged->lease, LEASE_OWED, true);
    list_init(&paged->pages);
    link_page(paged, &paged->first);
    atomic_store(&page->daemon_asleep, 1);
    seek_pregrant(&paged->first);
    ranks_join(&paged->lease);
    object_settle(&queue->object, 0, NULL);
    return 0;
}
