/*
 * One connection, shared by the caller's threads.
 *
 * No thread of our own reads it. The first thread that has to wait leads: it reads for everybody
 * and wakes each follower whose wait is over. When its own is over, a follower takes its place.
 *
 * send_lock may be held for long, and is taken before lock, which never is.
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
    /* Fixed once connected. */
    struct gpuarb_device *devices;
    size_t device_count;
    int64_t clock_offset_ns; /* the daemon's clock less ours */
    bool inherited;          /* through fork(), in which case nothing else may be touched */
    struct list link;        /* among all of the process's */

    /* Makes its holder the channel's sender, and so keeps jobs in the order of their numbers. */
    pthread_mutex_t send_lock;

    pthread_mutex_t lock; /* guards the rest */
    bool has_leader;      /* the channel's receiver */
    struct list followers;
    struct list calls;
    uint64_t last_tag;
    struct receipts receipts;
    struct map host_buffers;
    struct map busy_queues;
    int64_t polled_until_ns; /* the daemon is spinning for one of our queues */

    bool gone;
    struct reason close_reason;

    struct client_channel channel;
    struct lease_monitor monitor;
};

/* Every public call that takes a client starts here. */
int client_check(const gpuarb_client *client, struct reason *why);

static inline void client_lock(gpuarb_client *client)
{
    pthread_mutex_lock(&client->lock);
}

/* Leaves gpuarb_fd() true to whatever has changed. */
static inline void client_unlock(gpuarb_client *client)
{
    receipts_signal(&client->receipts);
    pthread_mutex_unlock(&client->lock);
}

/* Called with the lock held, by any thread. */
typedef bool wait_condition(const gpuarb_client *client, const void *subject);

/*
 * With the lock held, which it drops meanwhile: waits until the condition holds, which only a reply
 * can bring about. Returns 0, -ETIMEDOUT or -EPIPE, and sets no reason.
 */
int client_await(gpuarb_client *client, wait_condition *condition, const void *subject,
                 int64_t timeout_ns);

/* Likewise, for no condition: only takes in replies. */
int client_listen(gpuarb_client *client, int64_t duration_ns);

/* With the lock held, once the connection has ended: -EPIPE and why it did. */
int client_gone(const gpuarb_client *client, struct reason *why);

/* Unmaps them all, and forgets the busy_poll queues. */
void client_drop_objects(gpuarb_client *client);
