/*
 * Lets one thread wait for any number of jobs. All news arrives as replies: a job's receipt, or a
 * notice that the daemon has written to the page of a lease that waits for its grant.
 */
#include "base/clock.h"
#include "client/lib/api.h"
#include "client/lib/client.h"

/* No reply says that the daemon has stopped or has no room, so the leases are checked for that. */
#define CHECK_EVERY_NS (50 * MSEC)

int gpuarb_watch(gpuarb_client *client, gpuarb_job job)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = client_check(client, &why);

    if (r == 0) {
        client_lock(client);
        r = receipts_watch(&client->receipts, job, &why);
        client_unlock(client);
    }
    if (r == 0)
        lease_monitor_ask_for_notice(&client->monitor, job);
    return api_return(r, &why, "gpuarb_watch(job=%ju)", (uintmax_t)job);
}

static void announce(void *receipts, gpuarb_job job)
{
    receipts_announce(receipts, job);
}

static bool has_news(const gpuarb_client *client, const void *unused)
{
    (void)unused;
    return !list_empty(&client->receipts.news);
}

/* Call with the lock. Returns 0, -ETIMEDOUT or -EPIPE. */
static int await_news(gpuarb_client *client, int64_t until)
{
    int64_t now = clock_now();
    int r;

    do {
        r = client_await(client, has_news, NULL, CLAMP(until - now, 0, CHECK_EVERY_NS));
        now = clock_now();
        if (client->gone || now - client->leases_checked_ns >= CHECK_EVERY_NS) {
            client->leases_checked_ns = now;
            lease_monitor_find_unanswered(&client->monitor, client->gone, announce,
                                          &client->receipts);
        }
        if (has_news(client, NULL))
            return 0;
    } while (r == -ETIMEDOUT && now < until);
    return r;
}

static int collect_news(gpuarb_client *client, int64_t timeout_ns, gpuarb_job *jobs, size_t most,
                        size_t *count, struct reason *why)
{
    int64_t until =
        timeout_ns == GPUARB_FOREVER ? NEVER : time_after(clock_now(), MAX(timeout_ns, 0));
    int r;

    client_lock(client);
    r = await_news(client, until);
    if (r == 0)
        client_listen(client, 0); /* reads the rest of a burst */
    else if (r == -EPIPE)
        client_gone(client, why);
    else
        reason_set(why, "no watched job had news in time");
    *count = receipts_take_news(&client->receipts, jobs, most);
    client_unlock(client);
    return r;
}

int gpuarb_wait_watched(gpuarb_client *client, int64_t timeout_ns, gpuarb_job *jobs, size_t most,
                        size_t *count)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = client_check(client, &why);

    if (r == 0)
        r = require(jobs, &why);
    if (r == 0)
        r = require(count, &why);
    if (r == 0 && most == 0)
        r = fail(&why, -EINVAL, "jobs must have room for at least one job");
    if (r == 0)
        r = collect_news(client, timeout_ns, jobs, most, count, &why);
    return api_return(r, &why, "gpuarb_wait_watched(timeout_ns=%jd -> count=%zu)",
                      (intmax_t)timeout_ns, r == 0 ? *count : 0);
}
