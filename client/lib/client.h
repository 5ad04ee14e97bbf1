/*
 * One connection to the daemon, shared by the caller's threads.
 *
 * The library has no reader thread. It uses the leader/followers pattern: the first thread that has
 * to wait becomes the leader, reads replies for everybody, and wakes each follower whose wait is
 * over. When the leader's own wait is over, a follower takes its place.
 *
 * send_lock is taken before lock, and lock before the monitor's. Only send_lock is ever held while
 * waiting.
 */
#pragma once

#include <gpuarb.h>
#include <pthread.h>

#include "base/list.h"
#include "base/map.h"
#include "client/lib/channel.h"
#include "client/lib/monitor.h"
#include "client/lib/receipts.h"

struct gpuarb_client {
    /* These do not change once the client is connected. */
    struct gpuarb_device *devices;
    size_t device_count;
    int64_t clock_offset_ns; /* the daemon's clock minus ours */
    bool inherited;          /* this is a forked child's copy, so no other field may be used */
    struct list link;        /* in the list of all the process's clients */

    /* Its holder is the channel's sender. That keeps jobs in the order of their numbers. */
    pthread_mutex_t send_lock;

    pthread_mutex_t lock; /* guards the rest */
    bool has_leader;      /* some thread is the channel's receiver */
    struct list followers;
    struct list calls;
    uint64_t last_tag;
    struct receipts receipts;
    struct map host_buffers;
    struct map busy_queues;
    int64_t polled_until_ns;   /* until then, the daemon is polling for one of our queues */
    int64_t leases_checked_ns; /* by gpuarb_wait_watched() */

    bool gone;
    struct reason close_reason;

    struct client_channel channel;
    struct lease_monitor monitor;
};

/* Every public function that takes a client calls this first. */
int client_check(const gpuarb_client *client, struct reason *why);

static inline void client_lock(gpuarb_client *client)
{
    pthread_mutex_lock(&client->lock);
}

/* Also updates the readiness of gpuarb_fd() to match whatever changed under the lock. */
static inline void client_unlock(gpuarb_client *client)
{
    receipts_signal(&client->receipts);
    pthread_mutex_unlock(&client->lock);
}

/* Any thread may evaluate a condition, with the lock held. */
typedef bool wait_condition(const gpuarb_client *client, const void *subject);

/*
 * Waits until a reply makes the condition true. Call with the lock, which is dropped while waiting.
 * Returns 0, -ETIMEDOUT or -EPIPE, and sets no reason.
 */
int client_await(gpuarb_client *client, wait_condition *condition, const void *subject,
                 int64_t timeout_ns);

/* Like client_await() with a condition that never holds: it only reads and dispatches replies. */
int client_listen(gpuarb_client *client, int64_t duration_ns);

/* Call with the lock after the connection has ended. Sets the reason and returns -EPIPE. */
int client_gone(const gpuarb_client *client, struct reason *why);

/* Unmaps all host buffers, and forgets the busy_poll queues. */
void client_drop_objects(gpuarb_client *client);
