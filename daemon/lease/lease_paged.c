#include "daemon/lease/lease_paged.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/memfd.h"
#include "base/spin.h"
#include "daemon/lease/page_link.h"
#include "daemon/lease/program_runner.h"
#include "daemon/lease/ranks.h"

enum {
    TENANT_RECORDS_PER_TURN = 64,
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

/* Polling */

static unsigned unread(const struct page_link *paged)
{
    return atomic_load(&paged->totals.page->written) - paged->read;
}

static void start_polling(struct page_link *paged, int64_t now)
{
    struct daemon *daemon = page_client(paged)->daemon;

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
        paged->corrupt = page_take_record(paged, &record) < 0;
    }
    page_heartbeat(paged);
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
    list_append(&page_client(paged)->pages, &paged->in_client);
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
        page_heartbeat(paged);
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
    if (!client_is_backlogged(page_client(paged)) && (unread(paged) || paged->corrupt))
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
    struct client *client = page_client(paged);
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
    if (!client_is_backlogged(page_client(paged)))
        page_heartbeat(paged);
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
        page_lose_pregrant(paged);
    }
    ranks_leave(lease);
}

static void destroy_pages(struct lease_queue *lease)
{
    struct paged_queue *queue = (struct paged_queue *)lease;

    list_for_each_safe (paged, &queue->pages, struct page_link, in_queue) {
        if (list_linked(&paged->in_unposted))
            page_post(paged);
        if (paged != &queue->first) {
            quota_refund(page_client(paged)->tenant, QUOTA_JOB_MEMORY, sizeof(struct lease_page));
            free(paged);
        }
    }
    munmap(lease->page, queue->pages_mapped * sizeof(*lease->page));
}

static void wake_program(struct lease_queue *lease)
{
    list_for_each (paged, pages_of(lease), struct page_link, in_queue)
        page_post_later(paged);
}

static const struct lease_link paged_link = {
    .send_grant = page_send_grant,
    .send_end = page_send_end,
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
    page_seek_pregrant(&paged->first);
    ranks_join(&paged->lease);
    object_settle(&queue->object, 0, NULL);
    return 0;
}
