/*
 * The client's side of a lease page, used by the library and the gate. It needs only libc. Any
 * thread may make any call. Only lease_client_wait() blocks. Instants are on the caller's clock.
 *
 * A page's jobs begin one after another. Only the newest job may launch, though earlier ones may
 * not have ended.
 *
 * The library passes its struct lease_client to the gate, which may come from another release, so
 * changing this struct means changing LEASE_LAYOUT.
 */
#pragma once

#include <pthread.h>

#include "proto/lease_page.h"

struct lease_client {
    struct lease_page *page;

    /* The owner sets these once the daemon has the page. */
    int socket;               /* the owner closes it */
    uint32_t socket_identity; /* see socket_guard.h */
    uint64_t queue;
    int64_t clock_offset_ns; /* the daemon's clock minus ours */
    bool busy_poll;

    pthread_mutex_t lock; /* guards the rest */
    unsigned seqcount;
    struct grant_state grant_state;
    unsigned written; /* records */
    unsigned unended; /* jobs */

    uint64_t job; /* the newest job, which the flags below describe */
    bool paced, pregranted, started, ended;
    bool awaits_grant; /* the job has used up the grant whose count is spent_grant */
    uint64_t spent_grant;
    unsigned drained_seqcount; /* the hold for which a drain was last reported */
    int64_t unstoppable_ns;    /* the estimated length of a job that is not paced */

    uint64_t daemon_heartbeats;
    int64_t heard_ns;  /* when its heartbeat last changed; 0 if none was due until now */
    bool lapsed;       /* the daemon has sent no heartbeat for LEASE_LAPSE_NS */
    bool orphaned;     /* the daemon has hung up */
    bool defers_kicks; /* if set, the owner must call lease_client_flush() to wake the daemon */
};

struct lease_terms {
    uint64_t job;        /* must be higher than the last job's number */
    int64_t deadline_ns; /* from now; 0 for the queue's */
    int32_t priority;
    uint32_t flags;    /* the flags of a LEASE_RELEASED record */
    const char *label; /* may be NULL */
};

enum lease_verdict {
    LEASE_GO,
    LEASE_HOLD,
    LEASE_UNMANAGED, /* the daemon is stopped or gone; the grant sets no limits */
    LEASE_OVER,      /* either side has ended the job; the grant sets no limits */
};

struct lease_view {
    enum lease_verdict verdict;
    uint64_t job;
    bool heard; /* the daemon has read this job's release */
    unsigned seqcount;
    struct grant grant;
};

/* Creates the page. Returns its descriptor, which the caller sends with the contract and closes. */
int lease_client_init(struct lease_client *client, struct reason *why);
void lease_client_free(struct lease_client *client);

/*
 * The same for the first of an array of LEASE_PAGES_MAX pages. lease_client_add_page() puts the
 * next page of the array to use. The client of an added page needs no freeing.
 */
int lease_client_init_array(struct lease_client *first, struct reason *why);
void lease_client_add_page(struct lease_client *first, unsigned index, struct lease_client *added);
void lease_client_free_array(struct lease_client *first);

/* Releases a job. Returns -EAGAIN, with no job, if the page is too full of unread records. */
int lease_client_begin(struct lease_client *client, const struct lease_terms *terms, int64_t now);

/*
 * Finds out what the newest job may do. Call it before each launch. The first call that lets the
 * job go also tells the daemon that the job has started.
 */
void lease_client_check(struct lease_client *client, struct lease_view *view, int64_t now);

/* Like lease_client_check(), but tells the daemon nothing. Returns whether the job has started. */
bool lease_client_peek(struct lease_client *client, struct lease_view *view, int64_t now);

/* Returns when the view may be out of date, at `until`, or after LEASE_HEARTBEAT_NS. */
void lease_client_wait(struct lease_client *client, const struct lease_view *view, int64_t until);

/*
 * Reports the usage and clears it, or leaves it as it is if the page is full. Repeated reports of
 * one drain are dropped. After a report with wanted_ns, the verdict is LEASE_HOLD until there is a
 * new grant.
 */
void lease_client_used(struct lease_client *client, uint64_t job, struct usage *usage);

/*
 * Call once for each job begun. The instants are when it ran on the device, or 0 if it never did.
 */
void lease_client_end(struct lease_client *client, uint64_t job, enum outcome outcome,
                      int64_t start_ns, int64_t end_ns);

/* Whether the daemon wants this optional kind of record. */
static inline bool lease_client_wants(const struct lease_client *client,
                                      enum lease_record_kind kind)
{
    return atomic_load_explicit(&client->page->wanted, memory_order_relaxed) & 1U << kind;
}

/* These write the optional records about the newest job, unless the page is full. */
void lease_client_next_request(struct lease_client *client, int64_t previous_end_ns,
                               int64_t release_ns);
void lease_client_stalled(struct lease_client *client, int64_t since_ns, int64_t now);

/* The page's escape_ns, on the caller's clock. */
int64_t lease_client_escape(const struct lease_client *client);

/* Says that the device was idle for this much of the use that has been, or will be, charged. */
void lease_client_add_gaps(struct lease_client *client, int64_t gaps_ns);

/* The first sums the use in the records that the daemon has not read. The second reports such use.
 */
int64_t lease_client_unread_use(struct lease_client *client);
void lease_client_owe(struct lease_client *client, int64_t used_ns);

/* A count that changes whenever the runner's work in flight may have been preempted. */
uint32_t lease_client_preemptions(struct lease_client *client);

/* Wakes the daemon if it is asleep and has records to read. That costs a system call. */
void lease_client_flush(struct lease_client *client);

/* Due every LEASE_HEARTBEAT_NS until every job has ended. lease_client_check() also sends one. */
void lease_client_heartbeat(struct lease_client *client);

/* Asks the socket whether the daemon has hung up. If so, the verdict becomes LEASE_UNMANAGED. */
bool lease_client_is_orphaned(struct lease_client *client);

/* Whether the connection is already known to be broken. */
bool lease_client_has_hung_up(struct lease_client *client);

/* Whether the daemon is stopped or gone, as far as is known without a system call. */
bool lease_client_is_unmanaged(struct lease_client *client, int64_t now);

/* Whether the newest job has begun, has not ended, and is managed by the daemon. */
bool lease_client_is_in_force(struct lease_client *client, int64_t now);

/* These publish counts and a warning for `gpuarbctl status`. Counts add to the earlier ones. */
void lease_client_count(struct lease_client *client, enum launch_kind kind);
void lease_client_count_unpaced(struct lease_client *client, const char *entry_point,
                                uint64_t calls);
void lease_client_warn(struct lease_client *client, const char *text);

/*
 * The gate exports a function of this name and type. The library calls it with open true before
 * each lease, and with open false afterwards. In between, and while the lease is in force, the gate
 * paces the process's launches on that device by the lease's grant and reports their usage, but the
 * library begins and ends the job. After the second call returns, the gate no longer touches the
 * client. A false result means that the gate will not pace this lease.
 */
#define GATE_LEASE_HOOK "gpuarb_gate_lease"
typedef bool gate_lease_hook(uint32_t layout, struct lease_client *client, const char *uuid,
                             bool open);

/*
 * After the first call, the library calls this export if the lease names a stream. The handle and
 * the thread are those of struct gpu_stream.
 */
#define GATE_STREAM_HOOK "gpuarb_gate_stream"
typedef void gate_stream_hook(const struct lease_client *client, void *handle, uintptr_t thread);

/*
 * The library calls this export with pending true when it leaves a lease waiting for its grant, and
 * with false once the program has that grant. Meanwhile, most launches need not consider the lease.
 */
#define GATE_PENDING_HOOK "gpuarb_gate_pending"
typedef void gate_pending_hook(const struct lease_client *client, bool pending);

/*
 * Work that is still in flight after the lease's second call is charged to the gate's own queue,
 * unless a lease pays for it. The library calls this export before that call, with covers true, if
 * the lease's job lasts until its stream has run. It calls again, with false, when that job ends.
 */
#define GATE_COVER_HOOK "gpuarb_gate_cover"
typedef void gate_cover_hook(const char *uuid, bool covers);
