/*
 * What gpuarbd shares with a queue that runs in its client's own context. The client makes the
 * memory. The daemon posts notices in it and never reads them back; the client writes the rest, and
 * the daemon copies whatever it reads and then checks it. Instants are on the daemon's clock.
 */
#pragma once

#include <stdalign.h>

#include "core/grant.h"
#include "proto/ring.h"

/* How often each side shows a sign of life, while the queue has a job. */
#define LEASE_HEARTBEAT_NS (20 * MSEC)

/* A runner stops obeying a daemon that has shown none for this long. */
#define LEASE_LAPSE_NS (500 * MSEC)

/* The daemon polls for the end of a job this short, if the device will idle until it hears of it.
 */
#define LEASE_AWAITED_JOB_NS (3 * MSEC)

enum {
    LEASE_LAYOUT = 1, /* of all that is in this file, and of struct lease_client */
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

struct grant_state {
    uint64_t job;          /* the newest that the daemon has heard of */
    uint64_t grants;       /* counts those given to the queue's jobs */
    uint32_t outcome;      /* of that job, once the daemon has ended it */
    uint32_t preemptions;  /* counts the holds during which the hardware could preempt the queue */
    struct grant grant;    /* that job's */
    struct grant pregrant; /* for a later job, until the daemon hears of it */
};

enum lease_record_kind {
    LEASE_RELEASED = 1,
    LEASE_STARTED,
    LEASE_USED,
    LEASE_ENDED,
};

enum {
    LEASE_OWN_PRIORITY = 1 << 0,
    LEASE_PACED = 1 << 1,      /* its runner obeys holds and reports use; else it is one unit */
    LEASE_PREGRANTED = 1 << 2, /* it started at once, on the pregrant */
    LEASE_DRAINED = 1 << 3,
    LEASE_LAUNCH_BOUND = 1 << 4, /* it leaves the device mostly idle, so lower work may overlap */

    /* These bits hold how many times its program has lately waited for the device in one job. */
    LEASE_WAITS_SHIFT = 8,
    LEASE_WAITS_MAX = 255,
};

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
    };
};

/* Words, so that either side may copy them while the other writes. */
#define LEASE_WORDS(bytes) (((bytes) + sizeof(uint64_t) - 1) / sizeof(uint64_t))
typedef _Atomic(uint64_t) lease_word;

struct lease_page {
    atomic_uint layout;

    /* The daemon's. */
    alignas(RING_CACHE_LINE) atomic_uint seqcount; /* odd while the grant_state changes; a futex */
    lease_word grant_state[LEASE_WORDS(sizeof(struct grant_state))];
    alignas(RING_CACHE_LINE) lease_word daemon_heartbeats;
    atomic_uint read;

    /* One side raises a flag before it sleeps. The other takes it down and wakes it. */
    alignas(RING_CACHE_LINE) atomic_uint daemon_asleep;
    atomic_uint wants_heartbeat; /* the daemon has given up on the runner, and sleeps through no
                                    heartbeat */
    alignas(RING_CACHE_LINE) atomic_uint runner_asleep;

    /* The runner's. */
    alignas(RING_CACHE_LINE) atomic_uint written;
    alignas(RING_CACHE_LINE) lease_word runner_heartbeats;
    lease_word launches[LAUNCH_KINDS];
    lease_word warning[LEASE_WORDS(LEASE_TEXT_BYTES)];
    struct {
        lease_word name[LEASE_WORDS(LEASE_NAME_BYTES)];
        lease_word calls;
    } unpaced[LEASE_UNPACED_MAX];
    lease_word records[LEASE_RECORDS][LEASE_WORDS(sizeof(struct lease_record))];
};

/* True for the one caller that takes the flag down. */
static inline bool lease_take_flag(atomic_uint *flag)
{
    return atomic_load(flag) && atomic_exchange(flag, 0);
}

void lease_words_store(lease_word *to, const void *from, size_t bytes);
void lease_words_load(void *to, const lease_word *from, size_t bytes);
