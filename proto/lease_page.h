/*
 * The lease page: memory that gpuarbd shares with a queue whose work runs in the client's own GPU
 * context. The client (the "runner" below) creates the page. The daemon publishes grants in it and
 * never reads them back. The runner writes everything else, so the daemon copies whatever it reads
 * and then validates the copy. All instants are on the daemon's clock.
 *
 * A page holds the grant of one job. A queue with several open leases uses a page for each, from an
 * array of LEASE_PAGES_MAX in one memfd. The memory of the unused pages is never touched.
 *
 * A running program keeps its old library and gate when the daemon is upgraded, so no byte of this
 * layout may move. A new field goes into padding, and zero must mean that the other side lacks it.
 * lease_page.c asserts the sizes and offsets.
 */
#pragma once

#include <stdalign.h>

#include "core/grant.h"
#include "proto/ring.h"

/* How often each side increments its heartbeat counter while the queue has a job. */
#define LEASE_HEARTBEAT_NS (20 * MSEC)

/* A runner ignores its grant once the daemon has sent no heartbeat for this long. */
#define LEASE_LAPSE_NS (500 * MSEC)

/*
 * For this long after a job's release, the daemon polls the page for the job's end, if other work
 * is held until then.
 */
#define LEASE_AWAITED_JOB_NS (3 * MSEC)

enum {
    LEASE_LAYOUT = 1, /* the version of this file's layouts, and of struct lease_client */
    LEASE_PAGES_MAX = 1024,
    LEASE_RECORDS = 256,
    LEASE_UNPACED_MAX = 16,
    LEASE_NAME_BYTES = 64,
    LEASE_TEXT_BYTES = 256,
};

enum launch_kind {
    LAUNCH_PLAIN,
    LAUNCH_EXTENDED,
    LAUNCH_COOPERATIVE,
    LAUNCH_GRAPH,
    LAUNCH_COPY,
    LAUNCH_KINDS,
};

/*
 * A grant as the page stores it. core/grant.h explains the fields; struct grant is free to change,
 * and this copy is not. There is no implicit padding, so memcmp() can compare two of these.
 */
struct lease_grant {
    bool go, contested, rivals_periodic, preemptible;
    uint32_t level;
    int64_t allowance_ns, report_ns, budget_ns;
    int64_t gap_opened_ns, gap_ends_ns, gap_longest_ns;
    int32_t priority;
    uint32_t padding;
    int64_t deadline_ns;
    uint64_t cus[16];
};

/* Everything that the daemon tells the runner. */
struct grant_state {
    uint64_t job;             /* the newest job whose release the daemon has read */
    uint64_t grants;          /* how many grants the queue's jobs have been given */
    uint32_t outcome;         /* that job's outcome, once the daemon has ended it */
    uint32_t preemptions;     /* how many holds came while the hardware could preempt the queue */
    struct lease_grant grant; /* applies to that job */
    struct lease_grant pregrant; /* applies to a later job, until the daemon reads its release */
};

enum lease_record_kind {
    LEASE_RELEASED = 1,
    LEASE_STARTED,
    LEASE_USED,
    LEASE_ENDED,

    /* A runner writes these kinds only when the page's `wanted` asks for them. */
    LEASE_NEXT_REQUEST, /* the job goes on, but the program has seen one request's results */
    LEASE_STALLED,      /* the job's work is overdue, and may be waiting for another GPU */
    LEASE_OWED,         /* use that the runner could not report before it reconnected */
    LEASE_LABEL,        /* the next part of the label of the job whose release follows */
};

/* A record's flags. */
enum {
    LEASE_OWN_PRIORITY = 1 << 0, /* the job's priority replaces the queue's */
    LEASE_PACED = 1 << 1,        /* the runner obeys holds in mid-job and reports the job's usage */
    LEASE_PREGRANTED = 1 << 2,   /* the job started at its release, on the pregrant */
    LEASE_DRAINED = 1 << 3,      /* the job is held and has nothing in flight */
    LEASE_LAUNCH_BOUND = 1 << 4, /* the job leaves the GPU mostly idle, so lower work may overlap */
    LEASE_DEADLINE_AT = 1 << 5,  /* the job's deadline_ns is an instant, not a duration */

    /* These bits hold how many times the program has lately waited for the device in one job. */
    LEASE_WAITS_SHIFT = 8,
    LEASE_WAITS_MAX = 255,
};

/* One event in a job's life, as the runner reports it to the daemon. */
struct lease_record {
    uint32_t kind;
    uint32_t flags;
    uint64_t job;
    union {
        struct {
            int64_t at_ns;
            int64_t deadline_ns;
            int32_t priority;
        } released;
        struct {
            int64_t at_ns;
        } started;
        struct {
            int64_t began_ns, until_ns, used_ns, longest_ns, wanted_ns;
        } used;
        struct {
            int64_t start_ns, end_ns;
            uint32_t outcome;
        } ended;
        struct {
            int64_t previous_end_ns, release_ns;
        } next_request;
        struct {
            int64_t since_ns, at_ns;
        } stalled;
        struct {
            int64_t used_ns;
        } owed;
        char label[40]; /* not terminated if it is full */
    };
};

/* Structs and strings are stored as atomic words, so one side may copy while the other writes. */
#define LEASE_WORDS(bytes) (((bytes) + sizeof(uint64_t) - 1) / sizeof(uint64_t))
typedef _Atomic(uint64_t) lease_word;

struct lease_page {
    atomic_uint layout;

    /* Written by the daemon. The seqcount is odd while grant_state changes, and is also a futex. */
    alignas(RING_CACHE_LINE) atomic_uint seqcount;
    lease_word grant_state[LEASE_WORDS(sizeof(struct grant_state))];
    alignas(RING_CACHE_LINE) lease_word daemon_heartbeats;
    atomic_uint read;   /* how many records the daemon has read */
    atomic_uint wanted; /* a bit for each optional kind of record that the daemon wants */

    /* A held job whose last work ended before this instant may make one more launch. */
    lease_word escape_ns;

    /* The device had no other queue at the last decision, so no job waits for this queue's end. */
    atomic_uint alone;

    /* In a queue's first page: the daemon has no room for the pages from this index on; or 0. */
    atomic_uint refused_from;

    /*
     * One side sets a flag before it sleeps, and the other side clears the flag and wakes it.
     * wants_heartbeat means that the daemon has stopped checking a silent runner, whose next
     * heartbeat must therefore wake the daemon.
     */
    alignas(RING_CACHE_LINE) atomic_uint daemon_asleep;
    atomic_uint wants_heartbeat;
    alignas(RING_CACHE_LINE) atomic_uint runner_asleep;

    /*
     * A thread can sleep on only one seqcount. A runner that waits for many pages puts a job's
     * number here instead. At its next write, the daemon clears this and sends a page notice.
     */
    lease_word notice_for;

    /* Written by the runner. launches, warning and unpaced are only for `gpuarbctl status`. */
    alignas(RING_CACHE_LINE) atomic_uint written; /* how many records the runner has written */
    atomic_uint extra_pages; /* in a queue's first page: how many pages after it are in use */
    alignas(RING_CACHE_LINE) lease_word runner_heartbeats;
    lease_word launches[LAUNCH_KINDS];
    lease_word warning[LEASE_WORDS(LEASE_TEXT_BYTES)];
    struct {
        lease_word name[LEASE_WORDS(LEASE_NAME_BYTES)];
        lease_word calls;
    } unpaced[LEASE_UNPACED_MAX];
    lease_word records[LEASE_RECORDS][LEASE_WORDS(sizeof(struct lease_record))];

    /* A running total of the part of the jobs' use in which the device was idle. It may fall. */
    lease_word gaps_ns;
};

/* Clears a sleep flag. Returns true to the one caller that found it set, which must wake the peer.
 */
static inline bool lease_take_flag(atomic_uint *flag)
{
    return atomic_load(flag) && atomic_exchange(flag, 0);
}

void lease_words_store(lease_word *to, const void *from, size_t bytes);
void lease_words_load(void *to, const lease_word *from, size_t bytes);

struct lease_grant lease_grant_encode(const struct grant *grant);
void lease_grant_decode(struct grant *to, const struct lease_grant *from);
