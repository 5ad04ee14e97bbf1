/*
 * The runner's side of a lease page, for the client library and the gate. It needs only libc. Any
 * thread may make any call; none blocks but lease_client_wait(), and none waits for the daemon's
 * answer. Instants are on the caller's clock.
 *
 * Jobs begin one after another. Only the newest may launch, though earlier ones may not have ended.
 */
#pragma once

#include <pthread.h>

#include "proto/lease_page.h"

struct lease_client {
    struct lease_page *page;

    /* Set once the daemon has the page. */
    int socket; /* borrowed */
    uint64_t queue;
    int64_t clock_offset_ns; /* the daemon's clock less ours */
    bool busy_poll;

    pthread_mutex_t lock; /* guards the rest */
    unsigned seqcount;
    struct grant_state grant_state;
    unsigned written, unended;

    uint64_t job; /* the newest */
    bool paced, pregranted, started, ended;
    bool awaits_grant;
    uint64_t spent_grant;
    unsigned drained_seqcount;
    int64_t unit_ns; /* how long a job takes, for those that are not paced */

    uint64_t daemon_heartbeats;
    int64_t heard_ns; /* 0: the daemon owed us nothing until now */
    bool lapsed, orphaned;
    bool
        defers_kicks; /* the owner sets it, and then calls lease_client_flush() after other calls */
};

struct lease_terms {
    uint64_t job;        /* higher than the last */
    int64_t deadline_ns; /* from now; 0 for the queue's */
    int32_t priority;
    uint32_t flags; /* LEASE_OWN_PRIORITY, LEASE_PACED, LEASE_LAUNCH_BOUND, and the waits */
};

enum lease_verdict {
    LEASE_GO,
    LEASE_HOLD,
    LEASE_UNMANAGED, /* the daemon is stopped or gone; the grant sets no limits */
    LEASE_OVER,      /* the job has ended, by either side's doing; likewise */
};

struct lease_view {
    enum lease_verdict verdict;
    uint64_t job;
    bool heard; /* the daemon has judged this job */
    unsigned seqcount;
    struct grant grant;
};

/* Returns the page's descriptor, to be sent with the contract and then closed. */
int lease_client_init(struct lease_client *client, struct reason *why);
void lease_client_free(struct lease_client *client);

/* Releases a job. -EAGAIN, and no job, if the daemon has left too much unread. */
int lease_client_begin(struct lease_client *client, const struct lease_terms *terms, int64_t now);

/* What the newest job may do: look before each launch. The first look that lets it go starts it. */
void lease_client_check(struct lease_client *client, struct lease_view *view, int64_t now);

/* Returns when the view may be out of date, at the instant, or after LEASE_HEARTBEAT_NS. */
void lease_client_wait(struct lease_client *client, const struct lease_view *view, int64_t until);

/*
 * Reports as struct usage says, and clears it; it is kept if there is no room. A drain may be
 * reported at every look. After wanted_ns, looks say LEASE_HOLD until there is a new grant.
 */
void lease_client_used(struct lease_client *client, uint64_t job, struct usage *usage);

/* Once for each job begun. The instants are the device's, or 0 for a job that never started. */
void lease_client_end(struct lease_client *client, uint64_t job, enum outcome outcome,
                      int64_t start_ns, int64_t end_ns);

/* A count that changes whenever the runner's work in flight may have been preempted. */
uint32_t lease_client_preemptions(struct lease_client *client);

/* Wakes the daemon if it is asleep and has records to read. That costs a system call. */
void lease_client_flush(struct lease_client *client);

/* A sign of life, due every LEASE_HEARTBEAT_NS while a job has not ended. Each look is one. */
void lease_client_heartbeat(struct lease_client *client);

/* Whether the daemon has hung up. It costs a system call; looks then say LEASE_UNMANAGED. */
bool lease_client_is_orphaned(struct lease_client *client);

/* Whether the daemon is stopped or gone, as far as is known without a system call. */
bool lease_client_is_unmanaged(struct lease_client *client, int64_t now);

/* For status. Counts are added to those so far. */
void lease_client_count(struct lease_client *client, enum launch_kind kind);
void lease_client_count_unpaced(struct lease_client *client, const char *entry_point,
                                uint64_t calls);
void lease_client_warn(struct lease_client *client, const char *text);

/*
 * The gate exports a function of this name and type, and the library calls it around each lease.
 * In between, the gate has no job of its own on that device: it paces the process's launches by the
 * client's looks and reports their use to it, but neither begins nor ends its job. Once the closing
 * call returns, it leaves the client alone. False means that it will not pace them.
 */
#define GATE_LEASE_HOOK "gpuarb_gate_lease"
typedef bool gate_lease_hook(uint32_t layout, struct lease_client *client, const char *uuid,
                             bool open);
