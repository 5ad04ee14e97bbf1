/*
 * The process's work on one GPU, as the gate reports it to the daemon. A job lasts from a launch
 * until the work has drained and the program has stopped launching. Each open lease has a queue
 * of its own, which stands for the lease's job.
 *
 * A job can end while its work is in flight: the daemon may cancel it, the connection may break, or
 * a lease may begin or end. That work is "left over". It stays with the process's own queue, which
 * begins another job to pay for it.
 *
 * Every function here needs the gate's lock. Other files may read a gate_queue, but only queue.c
 * and usage.c write one.
 */
#pragma once

#include "client/common/lease_client.h"
#include "client/gate/gap_meter.h"
#include "client/gate/launch_bound.h"
#include "client/gate/stream_state.h"

enum gate_job_kind {
    GATE_JOB_PLAIN,
    GATE_JOB_OVERLAP,  /* released with LEASE_LAUNCH_BOUND */
    GATE_JOB_LEFTOVER, /* pays for left-over work, at the lowest priority so as to hold nobody */
};

struct gate_queue {
    struct list link; /* in gate.queues or gate.pending_leases */
    char uuid[UUID_BYTES];
    struct lease_client *lease_client; /* NULL while there is no connection to the daemon */
    bool library_owned;    /* the client library owns lease_client, and begins and ends the job */
    pthread_t leaseholder; /* the thread that began the lease */
    bool names_stream;     /* the lease does, with this handle and thread of struct gpu_stream */
    void *stream_handle;
    uintptr_t stream_thread;
    unsigned waiters;  /* threads that are using lease_client without the gate's lock */
    bool dormant;      /* the process's own queue has not been needed yet, and has not connected */
    bool reconnecting; /* launches must wait to see whether the daemon is still there */
    unsigned covers;   /* leases that pay for the left-over work */

    bool open; /* the queue has a job */
    uint64_t job;
    struct list busy_streams; /* the stream_states that have work in flight */
    struct usage usage;       /* not yet reported to the daemon */
    bool metered;       /* false for an uncontested job, which the daemon charges by the clock */
    int64_t owed_ns;    /* use that a broken connection did not report; the next job pays for it */
    int64_t metered_ns; /* usage is counted up to this instant */
    int64_t started_ns, launched_ns; /* the job's first launch and its latest */
    int64_t drained_ns;              /* when the job was last known to have work in flight */
    struct gap_meter gap_meter;
    int64_t gaps_ns;     /* idle time within the job's use, not yet published */
    int64_t request_ns;  /* when the job's current request began */
    int64_t any_wait_ns; /* the program's latest wait, even if that left work in flight */
    int64_t stalled_ns;  /* when a stall was last reported */

    /* The grant with this seqcount needs no pacing, and may be relied on until that instant. */
    unsigned free_seqcount;
    int64_t free_until_ns;

    struct work_key last_key; /* of the latest launch */
    int64_t waited_ns;        /* when the program saw that launch end; 0 if it has not */
    unsigned awaited; /* times that the program saw its work end since the monitor last had to */
    unsigned resumptions;    /* consecutive waits after which the program soon launched again */
    unsigned most_waits;     /* the most waits in one recent request */
    unsigned most_waits_age; /* how many requests ago that was */
    uint32_t preemptions;    /* the daemon's count, when we last read it */
    struct launch_bound launch_bound;
    enum gate_job_kind job_kind;
};

/* lease is the library's, or NULL for the process's own queue. Returns NULL if out of memory. */
struct gate_queue *gate_queue_new(const char *uuid, struct lease_client *lease);

void gate_queue_name_stream(struct gate_queue *lease, void *handle, uintptr_t thread);

/* Ends the attempt to connect, or to reconnect. lease_client is NULL if the attempt failed. */
void gate_queue_connect(struct gate_queue *queue, struct lease_client *lease_client);

/*
 * These two end the job, and drop the gate's lock until no thread is waiting on the lease_client.
 * The first then hands the lease_client back, and gate_queue_connect() must follow. The second is
 * only for a lease's queue.
 */
struct lease_client *gate_queue_disconnect(struct gate_queue *queue);
void gate_queue_free(struct gate_queue *queue);

/* Notes that the program wants to launch. After a wait, that shows whether its request goes on. */
void gate_queue_resume(struct gate_queue *queue, int64_t now);

/*
 * Whether a launch may go at once, because nothing has changed since a check found that it needs no
 * pacing. Nearly every launch of a program with no rival takes this shortcut.
 */
bool gate_queue_runs_free(const struct gate_queue *queue, int64_t now);

/* Finds out what the daemon allows the next launch. Begins a job if there is none. */
void gate_queue_check(struct gate_queue *queue, struct lease_view *view, int64_t now);

/* Retires the launches that have ended, and adds their time to the job's usage. */
void gate_queue_poll(struct gate_queue *queue, enum poll_depth depth, int64_t now);

/* The same for one stream, so that a launch costs no more however many streams are busy. */
void gate_queue_poll_stream(struct gate_queue *queue, struct stream_state *state,
                            enum poll_depth depth, int64_t now);

/* Whether the launch would exceed the budget. If so, the next report asks for a new grant. */
bool gate_queue_overspends(struct gate_queue *queue, const struct stream_state *state,
                           const struct grant *grant, int64_t cost_ns, int64_t now);

/*
 * Reports the job's usage if enough has built up, or if the daemon is waiting to hear. Also reports
 * stalled work, if the daemon wants that.
 */
void gate_queue_report(struct gate_queue *queue, const struct lease_view *view);

/* Whether the daemon lets a held launch go, because work on another GPU may be waiting for it. */
bool gate_queue_may_escape(const struct gate_queue *queue, int64_t now);

/*
 * The process's own queue writes records without waking the daemon, because that system call would
 * delay an urgent launch. Call this afterwards, once the launch has gone or the thread will wait.
 */
void gate_queue_wake_daemon(struct gate_queue *queue);

/* These drop and retake the gate's lock. The queue and its lease_client stay valid in between. */
void gate_queue_begin_wait(struct gate_queue *queue);
void gate_queue_end_wait(struct gate_queue *queue);

/* Makes a launch that is about to go part of the job. has_waited says that the gate delayed it. */
void gate_queue_charge(struct gate_queue *queue, struct stream_state *state,
                       const struct hooked_call *call, bool has_waited, int64_t now);

/*
 * Whether the daemon wants to know where each request ends. A poll that finds work ended then
 * counts as a wait.
 */
bool gate_queue_counts_requests(const struct gate_queue *queue);

/* Called when the program has waited for the device. Ends the job unless more is expected. */
void gate_queue_after_wait(struct gate_queue *queue, int64_t now);

/*
 * The monitor thread's periodic check, which sends a heartbeat and ends an idle job. Returns when
 * to call it again, or NEVER if there is no need until the next launch.
 */
int64_t gate_queue_monitor(struct gate_queue *queue, int64_t now);

/* Passes the work that a lease's queue has in flight to the process's own queue. */
void gate_queue_hand_over(struct gate_queue *lease, struct gate_queue *own, int64_t now);

void gate_queue_owe(struct gate_queue *queue, int64_t used_ns);

/* Counts a lease that begins, or ceases, to pay for the queue's left-over work. */
void gate_queue_cover(struct gate_queue *queue, bool covers);

/* Whether the queue has work in flight that nothing pays for. */
bool gate_queue_has_leftovers(const struct gate_queue *queue);

/* Any work that is still in flight is left over. */
void gate_queue_end_job(struct gate_queue *queue, int64_t now);
