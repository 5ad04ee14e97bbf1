/*
 * A lease is a job that runs in its client's own GPU context. The daemon cannot stop such a job. It
 * can only stop holding other jobs back for it, which it does when the program misses its
 * heartbeats, or when the job is cancelled or times out.
 */
#pragma once

#include "daemon/sched/job.h"
#include "proto/lease_page.h"

struct lease_queue;

/* How the daemon and a program talk about a queue: by socket, lease page or kernel module. */
struct lease_link {
    void (*send_grant)(struct lease_queue *lease, struct job *job);
    void (*send_end)(struct lease_queue *lease, struct job *job); /* and any receipt */

    /*
     * Looks for a heartbeat while the queue has jobs. With last_chance, the program will count as
     * silent unless one is found. Returns when to call again at the latest.
     */
    int64_t (*poll)(struct lease_queue *lease, bool last_chance, int64_t now);

    /* The rest are optional. */
    void (*renewed)(struct lease_queue *lease);
    void (*wake)(struct lease_queue *lease); /* makes the program look at its page again */
    void (*close)(struct lease_queue *lease);
    void (*destroy)(struct lease_queue *lease); /* frees everything but the struct itself */
};

/* One of a queue's pages, and how much of its running totals has been accounted for. */
struct page_totals {
    struct lease_page *page;
    uint64_t launches_recorded, gaps_taken_ns;
};

struct lease_job {
    struct job job;
    struct page_totals *totals; /* of the page that released the job; NULL if the link has none */
};

/* This is the first member of each link's own struct. */
struct lease_queue {
    struct queue queue;
    const struct lease_link *link;
    struct lease_page *page; /* NULL if the link has none; the program may write anything to it */
    unsigned page_count;     /* how many pages are in use, from that page on */

    /*
     * A job lasts for as long as the program keeps the GPU busy, as under the gate. Such a job is
     * always paced, and the daemon does not wait for it before stopping.
     */
    bool open_ended;
    bool has_receipts; /* a job without a receipt may be recorded in parts while it runs */

    struct list in_ranks; /* see ranks.h */
    int64_t escape_ns;    /* the daemon's copy of the value in the page */

    struct heap_node in_due;
    int64_t due_ns;
    int64_t heard_ns;
    bool silent;
    int64_t resumed_ns; /* when the program last fell silent or was heard again */

    int64_t released_ns; /* the last job's release time, or when the queue opened */
    /*
     * The instant at which the use charged so far would end if it were laid end to end. It never
     * passes the present, so a program cannot be charged more than the elapsed time.
     */
    int64_t charged_until_ns;
    /* The end of the latest interval that has been reported or charged. */
    int64_t reported_until_ns;
    int64_t unstoppable_ns; /* an estimate of how long the next unpaced lease will take */
    int64_t holding_since_ns;
    int64_t idle_ns; /* time granted but not used, which has yet to be charged */
    bool is_held;    /* the last grant has been withdrawn */
    bool awaits_use; /* the job's current request has not reported any use yet */
};

void leases_init(struct daemon *daemon);

/* For a queue of a program's runner. */
static inline struct lease_queue *lease_of(struct queue *queue)
{
    return container_of(queue, struct lease_queue, queue);
}

static inline struct lease_job *lease_job_of(struct job *job)
{
    return container_of(job, struct lease_job, job);
}

/* Makes the next call of link->poll() happen no later than due_ns. */
void lease_poll_by(struct lease_queue *lease, int64_t due_ns);

/* These take the program's reports. The program is not trusted, so its times are clamped. */
void lease_heard(struct lease_queue *lease, int64_t now);
int lease_release(struct lease_queue *lease, const Gpuarb__Job *terms, bool paced, struct job **job,
                  struct reason *why);
void lease_started(struct job *job, int64_t start_ns);
void lease_used(struct job *job, const struct usage *reported);
void lease_owed(struct job *job, int64_t used_ns);
void lease_ended(struct job *job, enum outcome outcome, struct span reported);
void lease_next_request(struct job *job, int64_t previous_end_ns, int64_t release_ns);

/* Asks the program for an optional kind of record, or stops asking. The queue must have a page. */
void lease_want(struct lease_queue *lease, enum lease_record_kind kind, bool wanted);

/* Ends the job unless it has ended: as a success if it had started, or else as cancelled. */
void lease_give_back(struct job *job, struct span reported);

/* For a program that cannot see its grant. Starts the job if the grant leaves time for it. */
bool lease_try_to_start(struct job *job);

/* Returns NULL unless the queue has a job with that number which has not ended. */
struct job *lease_find(const struct lease_queue *lease, uint64_t number);

/* These are the runner_ops of a program. */
void lease_detach(struct queue *queue);
void lease_act(struct job *job, enum action action);

/* The event loop calls this to poll the queues that are due. Returns true if there were any. */
bool leases_watch(struct daemon *daemon, int64_t now, int64_t *wake_ns);
