/* The state that all of the daemon's layers share. Only the event loop's thread may touch it. */
#pragma once

#include <limits.h>
#include <uv.h>

#include "base/heap.h"
#include "base/list.h"
#include "base/map.h"
#include "base/tree.h"
#include "core/cpu_sharing.h"
#include "daemon/config/settings.h"
#include "proto/limits.h"
#include "proto/wire.h"

struct daemon {
    const struct config *config; /* a reload replaces the configuration */
    struct settings *settings;
    struct list reloads; /* the first is in progress, and the others wait */
    uv_loop_t loop;      /* loop.data points to this struct */
    bool draining;       /* new jobs are refused, and the daemon stops after the last job */
    struct restart *restart;
    bool refuses_hosted_jobs; /* a restart waits only for those that were accepted */

    int64_t started_ns;
    int64_t active_ns; /* when the loop last had work; it spins for a while after that */
    uint64_t turn;     /* counts the iterations of the loop */
    uint64_t last_id;  /* handles, jobs, workers and resources share one series of ids */

    struct device *devices;
    size_t device_count;
    struct unusable_gpu *unusable_gpus;
    size_t unusable_count;
    struct list tenants, tenant_stats;
    struct list runs, idle_runs;                 /* idle runs are in the order of becoming idle */
    struct list adjustments, tenant_adjustments; /* the former are of runs and queues */
    struct adjustment_file *adjustment_file;
    char state_prefix[PATH_MAX]; /* add a name to get the path of a file that outlives the daemon */
    uint64_t live_bytes, peak_bytes; /* roughly what tenants hold of the heap; see heap_trimmer.h */
    struct list tenants_with_chores; /* in the order of their turns */

    /* For connection/. */
    const struct client_ops *client_ops;
    struct list class_sockets;
    char class_socket_parent[PATH_MAX];
    struct list clients;
    int exits_fd; /* an epoll descriptor over the clients' pidfds */
    uv_poll_t exits;
    struct map exchanges;  /* by id */
    struct list polled;    /* clients that have packets to read, or whose rings are being polled */
    struct list unflushed; /* clients that have replies to send */
    struct arena arena;    /* reset after each request */
    _Alignas(16) char packet[PACKET_MAX];

    /* For usage/. */
    struct usage_meters *meters;

    /* For sched/. */
    struct job_observer *observer;
    struct map queues;          /* by id */
    struct tree ordered_queues; /* the admitted queues, with their ids as major keys */
    unsigned polled_queues;
    struct list auto_polled; /* queues, in the order in which their polling expires */

    /* For swap/. */
    int64_t evictions_due_ns;

    /* For hosted/. */
    struct list workers;
    struct cpu_sharing cpu_sharing;
    int shared_cpu; /* as the workers were last told */

    /* For lease/. */
    struct heap leases_due;
    uint64_t open_ended_jobs; /* may last for days, so draining does not wait for them */
    struct list polled_pages, unposted_pages;
};

static inline uint64_t daemon_new_id(struct daemon *daemon)
{
    return ++daemon->last_id;
}
