/*
 * The daemon's one loop. Handlers only change state and queue messages; after each batch of
 * them the loop lets the arbiters act, then sends what has piled up, to workers first.
 */
#pragma once

#include <uv.h>

#include "base/heap.h"
#include "base/list.h"
#include "base/map.h"
#include "daemon/admin/recorder.h"
#include "daemon/config/settings.h"
#include "daemon/connection/listener.h"
#include "daemon/hosted/crash_history.h"
#include "daemon/lease/shim.h"
#include "daemon/sched/survey.h"
#include "proto/limits.h"
#include "proto/wire.h"

struct daemon {
    const struct config *config; /* a reload replaces it */
    struct settings *settings;
    struct list reloads; /* the first is under way */
    uv_loop_t loop;
    uv_signal_t signals[3];
    uv_poll_t alarm; /* a timerfd, since libuv's timers count milliseconds */
    int alarm_fd;
    int64_t alarm_ns;
    bool draining; /* it takes no new jobs, and stops when the last has ended */
    int64_t drain_by_ns;
    bool stopping;
    uv_timer_t watchdog;

    int64_t started_ns;
    int64_t active_ns; /* when there was last something to do */
    uint64_t turn;
    uint64_t last_id; /* one series for handles, jobs, workers and resources */
    unsigned polled_queues;
    struct list auto_polled; /* queues, the soonest to lapse first */

    struct listener listener;
    struct shim shim;
    struct device *devices;
    size_t device_count;
    struct list tenants, tenant_stats;
    struct list workers;
    struct list clients;
    struct list polled;    /* clients with packets to read, or rings being watched */
    struct list unflushed; /* clients with replies to send */
    struct map queues;
    struct recorder recorder;
    struct heap leases_due;
    uint64_t gated_jobs; /* which may last for days, and lose nothing when we stop */
    struct list polled_pages, unposted_pages;
    struct crash_history crash_history;
    struct surveyor surveyor;

    struct arena arena; /* for the request in hand */
    _Alignas(16) char packet[PACKET_MAX];
};

/* Serves until SIGINT, or until it has drained after SIGTERM. SIGHUP reloads. */
int server_run(struct settings *settings, struct reason *why);

uint64_t tenants_pending_jobs(const struct daemon *daemon);

static inline uint64_t daemon_new_id(struct daemon *daemon)
{
    return ++daemon->last_id;
}
