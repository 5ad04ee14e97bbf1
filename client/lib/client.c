#include "client/lib/client.h"

#include <sys/socket.h>

#include "base/spin.h"
#include "client/lib/api.h"
#include "client/lib/call.h"

/*
 * How long a waiter spins while the daemon is polling for one of our queues. Beside a longer job,
 * the cost of waking from a sleep is negligible.
 */
#define POLLED_SPIN_NS (2 * MSEC)

enum {
    WAITER_SPINNING,
    WAITER_ASLEEP,
    WAITER_WOKEN,
};

struct client_waiter {
    struct list link;
    wait_condition *condition;
    const void *subject;
    struct wait_limits limits;
    atomic_uint state;
};

int client_check(const gpuarb_client *client, struct reason *why)
{
    if (client && client->inherited)
        return fail(why, -EPIPE, "the connection belongs to the process that forked this one");
    return require(client, why);
}

int client_gone(const gpuarb_client *client, struct reason *why)
{
    *why = client->close_reason;
    return -EPIPE;
}

static bool is_over(const gpuarb_client *client, const struct client_waiter *waiter)
{
    return client->gone || waiter->condition(client, waiter->subject);
}

/*
 * The waiter is on the follower's stack. It stays valid here, because its thread needs the lock to
 * return.
 */
static void wake(struct client_waiter *follower)
{
    if (atomic_exchange(&follower->state, WAITER_WOKEN) == WAITER_ASLEEP)
        futex_wake(&follower->state);
}

static void follow(gpuarb_client *client, struct client_waiter *waiter)
{
    unsigned spinning = WAITER_SPINNING;

    atomic_store(&waiter->state, WAITER_SPINNING);
    list_append(&client->followers, &waiter->link);
    client_unlock(client);
    while (atomic_load(&waiter->state) == WAITER_SPINNING &&
           wait_limits_spin(&waiter->limits, clock_now()))
        continue;
    if (atomic_compare_exchange_strong(&waiter->state, &spinning, WAITER_ASLEEP))
        futex_wait(&waiter->state, WAITER_ASLEEP, waiter->limits.until);
    client_lock(client);
    list_remove(&waiter->link);
}

/* Keeps the first reason, because the daemon's own Error says more than the hang-up that follows.
 */
static void note_close_reason(gpuarb_client *client, const struct reason *why)
{
    if (!client->close_reason.text[0])
        client->close_reason = *why;
}

static int dispatch(gpuarb_client *client, Gpuarb__Reply *reply, struct reason *why)
{
    if (reply->body_case == GPUARB__REPLY__BODY_RECEIPT) {
        if (reply->receipt->polled)
            client->polled_until_ns = clock_now() + AUTO_POLL_NS;
        return receipts_deliver(&client->receipts, reply->receipt, client->clock_offset_ns, why);
    }
    if (reply->tag) {
        call_deliver(client, reply);
    } else if (reply->body_case == GPUARB__REPLY__BODY_PAGE_NOTICE) {
        receipts_announce(&client->receipts, reply->page_notice);
    } else if (reply->body_case == GPUARB__REPLY__BODY_ERROR) {
        reason_set(why, "gpuarbd closed the connection: %s", reply->error->reason);
        note_close_reason(client, why);
    }
    return 0;
}

/* Reads and dispatches one reply, and wakes the followers it satisfies. False on a timeout. */
static bool read_for_all(gpuarb_client *client, const struct wait_limits *limits)
{
    Gpuarb__Reply *reply = NULL;
    struct reason why;
    int r;

    client_unlock(client);
    r = channel_receive(&client->channel, limits, &reply, &why);
    client_lock(client);
    if (r == -ETIMEDOUT)
        return false;
    if (r == 0)
        r = dispatch(client, reply, &why);
    if (r < 0) {
        note_close_reason(client, &why);
        client->gone = true;
        shutdown(client->channel.socket, SHUT_RDWR); /* the daemon and gpuarb_fd() both see this */
    }
    list_for_each (follower, &client->followers, struct client_waiter, link)
        if (is_over(client, follower))
            wake(follower);
    return true;
}

static void lead(gpuarb_client *client, struct client_waiter *waiter)
{
    client->has_leader = true;
    client->receipts.unread = false;
    while (read_for_all(client, &waiter->limits) && !is_over(client, waiter))
        continue;
    if (receipts_are_polled(&client->receipts))
        client->receipts.unread = !channel_arm(&client->channel);
    client->has_leader = false;
}

static struct wait_limits limits_for(const gpuarb_client *client, int64_t timeout_ns)
{
    int64_t now = clock_now();
    int64_t until = timeout_ns == GPUARB_FOREVER ? NEVER : time_after(now, MAX(timeout_ns, 0));
    int64_t spin_ns = now < client->polled_until_ns ? POLLED_SPIN_NS : SPIN_WINDOW_NS;

    return (struct wait_limits){
        .spin_until = client->busy_queues.count ? until : MIN(until, now + spin_ns),
        .until = until,
    };
}

int client_await(gpuarb_client *client, wait_condition *condition, const void *subject,
                 int64_t timeout_ns)
{
    struct client_waiter waiter = { .condition = condition, .subject = subject };

    if (condition(client, subject))
        return 0;
    waiter.limits = limits_for(client, timeout_ns);
    while (client->has_leader && !is_over(client, &waiter) && clock_now() < waiter.limits.until)
        follow(client, &waiter);
    if (!client->has_leader && !is_over(client, &waiter))
        lead(client, &waiter);

    /*
     * Wake a follower to take over as leader. If its own wait is over, it passes through here too,
     * and wakes the next.
     */
    if (!client->has_leader && !list_empty(&client->followers))
        wake(list_first(&client->followers, struct client_waiter, link));
    if (condition(client, subject))
        return 0;
    return client->gone ? -EPIPE : -ETIMEDOUT;
}

static bool never(const gpuarb_client *client, const void *subject)
{
    (void)client;
    (void)subject;
    return false;
}

int client_listen(gpuarb_client *client, int64_t duration_ns)
{
    return client_await(client, never, NULL, duration_ns);
}
