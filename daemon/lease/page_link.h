/* What the files behind lease_paged.h share. */
#pragma once

#include "daemon/lease/lease_paged.h"
#include "proto/lease_page.h"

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

static inline struct client *page_client(const struct page_link *paged)
{
    return paged->lease->queue.object.client;
}

/* page_grants.c */

/* Writes grant_state to the page, either now or in the next pages_flush(). */
void page_post(struct page_link *paged);
void page_post_later(struct page_link *paged);

void page_heartbeat(struct page_link *paged);
void page_send_grant(struct lease_queue *lease, struct job *job);
void page_send_end(struct lease_queue *lease, struct job *job);
void page_seek_pregrant(struct page_link *paged);
void page_lose_pregrant(struct page_link *paged);

/* page_records.c */

/* Returns -EPROTO for an invalid record. A record about a job that has already ended is ignored. */
int page_take_record(struct page_link *paged, const struct lease_record *record);
