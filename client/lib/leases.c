#include "client/lib/leases.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/lib/api.h"
#include "client/lib/encode.h"
#include "core/deadline.h"
#include "proto/job_label.h"

#define ROOM_RETRY_NS (200 * USEC)

enum {
    /* The daemon stops reading a client that leaves its replies unread, so we read this often. */
    LEASES_PER_LISTEN = 64,
};

static int adopt_queue(gpuarb_client *client, struct leased_queue *queue,
                       const Gpuarb__Granted *granted, struct reason *why)
{
    if (granted->device >= client->device_count)
        return fail(why, -EPROTO, "gpuarbd granted device %u, which it does not have",
                    granted->device);
    queue->device = &client->devices[granted->device];
    queue->first.lease_client.socket = client->channel.socket;
    queue->first.lease_client.queue = granted->queue;
    queue->first.lease_client.clock_offset_ns = client->clock_offset_ns;
    return lease_monitor_add_queue(&client->monitor, queue, why);
}

static int open_with_page(gpuarb_client *client, struct leased_queue *queue,
                          struct client_call *call, Gpuarb__Contract *contract, struct reason *why)
{
    Gpuarb__Release release = GPUARB__RELEASE__INIT;
    struct reason unused;
    int page = lease_client_init_array(&queue->first.lease_client, why), r;

    if (page < 0)
        return page;
    queue->first.lease_client.busy_poll = contract->busy_poll;
    contract->runner = GPUARB__RUNNER__RUNNER_LEASE;
    r = call_for_reply(client, call, &REQUEST(OPEN_PAGED, open_paged, contract), page,
                       GPUARB__REPLY__BODY_QUEUE, why);
    close(page);
    if (r != 0)
        return r;
    release.handle = call->reply->queue->queue;
    r = adopt_queue(client, queue, call->reply->queue, why);
    if (r < 0)
        call_for_done(client, &REQUEST(RELEASE, release, &release), &unused);
    return r;
}

int leases_open_queue(gpuarb_client *client, struct client_call *call, Gpuarb__Contract *contract,
                      struct reason *why)
{
    struct leased_queue *queue = calloc(1, sizeof(*queue));
    int r;

    if (!queue)
        return fail_no_memory(why);
    r = open_with_page(client, queue, call, contract, why);
    if (r != 0) {
        lease_client_free_array(&queue->first.lease_client);
        free(queue);
    }
    return r;
}

/* One call of gpuarb_lease_begin() or gpuarb_lease_await(). */
struct lease_attempt {
    gpuarb_client *client;
    struct client_lease *lease;
    struct lease_client *lease_client;
    int64_t until;
    /* Even with a timeout of 0, wait this long for the daemon's first answer. */
    int64_t answer_by_ns;
    bool would_deadlock;
    bool keeps_waiting; /* a timeout leaves the lease pending */
};

/*
 * Gives the lease its job number. The receipt stays claimed, which hides it from other threads,
 * until the lease has been granted.
 */
static int number_lease(struct lease_attempt *attempt, struct reason *why)
{
    gpuarb_client *client = attempt->client;
    int r;

    client_lock(client);
    if (client->receipts.last_job % LEASES_PER_LISTEN == LEASES_PER_LISTEN - 1)
        client_listen(client, 0);
    r = client->gone ? client_gone(client, why)
                     : receipts_expect(&client->receipts, &attempt->lease->terms.job, why);
    if (r == 0)
        receipts_claim(&client->receipts, attempt->lease->terms.job);
    client_unlock(client);
    return r;
}

static int time_out(const struct lease_attempt *attempt, struct reason *why)
{
    if (attempt->would_deadlock)
        return fail(why, -EDEADLK,
                    "this thread has a lease open on a later device: begin leases in the order of "
                    "their devices");
    if (attempt->keeps_waiting)
        return fail(why, -EINPROGRESS, "the lease is still waiting for its grant");
    return fail(why, -ETIMEDOUT, "no grant came in time");
}

static int fail_withdrawn(struct reason *why)
{
    return fail(why, -ECANCELED, "the lease was ended before its grant came");
}

/*
 * Releases the job, retrying while the page is full. A page fills when the program's leases are far
 * ahead of its stream, or when the daemon is not reading.
 */
static int release(struct lease_attempt *attempt, struct reason *why)
{
    gpuarb_client *client = attempt->client;
    int r;

    while ((r = lease_monitor_release(&client->monitor, attempt->lease)) == -EAGAIN) {
        int64_t now = clock_now();

        if (attempt->lease->withdrawn)
            return fail_withdrawn(why);
        if (lease_client_is_orphaned(attempt->lease_client))
            return fail(why, -EPIPE, "gpuarbd went away");
        if (lease_client_is_unmanaged(attempt->lease_client, now))
            return fail(why, -EAGAIN,
                        "gpuarbd has stopped answering, and can be told of no more leases until it "
                        "goes on");
        if (now >= MAX(attempt->until, attempt->answer_by_ns))
            return time_out(attempt, why);
        client_lock(client);
        client_listen(client, ROOM_RETRY_NS);
        client_unlock(client);
    }
    attempt->lease->released = r == 0;
    return r < 0 ? fail(why, r, "the queue was closed") : 0;
}

static bool is_settled(const gpuarb_client *client, const void *job)
{
    return receipts_settled(&client->receipts, *(const gpuarb_job *)job);
}

/* The daemon ended the lease before it began. The receipt, which follows shortly, says why. */
static int explain_ending(struct lease_attempt *attempt, struct reason *why)
{
    struct gpuarb_receipt receipt = { .size = sizeof(receipt) };
    gpuarb_client *client = attempt->client;
    int r;

    client_lock(client);
    r = client_await(client, is_settled, &attempt->lease->terms.job, LEASE_LAPSE_NS);
    if (r == 0)
        r = receipts_collect(&client->receipts, attempt->lease->terms.job, &receipt, why);
    else if (r == -EPIPE)
        client_gone(client, why);
    client_unlock(client);
    if (r == -EPIPE)
        return r;
    if (r < 0 || receipt.error == 0)
        return fail(why, -ECANCELED, "it was cancelled");
    return fail(why, receipt.error, "%s", receipt.reason);
}

static int await_grant(struct lease_attempt *attempt, struct reason *why)
{
    for (;;) {
        struct lease_view view;
        int64_t now = clock_now(), until;
        int r = leased_queue_check_page(attempt->lease->queue, attempt->lease->page, why);

        if (r != 0)
            return r;
        if (attempt->lease->withdrawn)
            return fail_withdrawn(why);
        lease_client_check(attempt->lease_client, &view, now);
        attempt->lease->begun_ns = now;
        if (view.verdict == LEASE_UNMANAGED && lease_client_is_orphaned(attempt->lease_client))
            return fail(why, -EPIPE, "gpuarbd went away");
        if (view.verdict == LEASE_OVER)
            return explain_ending(attempt, why);
        if (view.verdict != LEASE_HOLD)
            return 0;
        until = view.heard ? attempt->until : MAX(attempt->until, attempt->answer_by_ns);
        if (now >= until)
            return time_out(attempt, why);
        lease_client_wait(attempt->lease_client, &view, until);
    }
}

/* Gives up a lease that never opened. It gets no receipt. */
static void abandon(gpuarb_client *client, struct client_lease *lease)
{
    lease_detach_gate(lease);
    if (lease->released)
        lease_client_end(&lease->page->lease_client, lease->terms.job, OUTCOME_CANCELLED, 0, 0);
    client_lock(client);
    if (lease->released)
        receipts_discard(&client->receipts, lease->terms.job);
    else
        receipts_forget(&client->receipts, lease->terms.job);
    client_unlock(client);
    lease_monitor_free_lease(&client->monitor, lease);
}

static struct lease_attempt attempt_for(gpuarb_client *client, struct client_lease *lease,
                                        int64_t timeout_ns, bool keeps_waiting, int64_t now)
{
    bool would_deadlock =
        timeout_ns == GPUARB_FOREVER && lease_monitor_holds_later_device(&client->monitor, lease);

    if (would_deadlock)
        timeout_ns = 0;
    return (struct lease_attempt){
        .client = client,
        .lease = lease,
        .lease_client = &lease->page->lease_client,
        .until = timeout_ns == GPUARB_FOREVER ? NEVER : time_after(now, MAX(timeout_ns, 0)),
        .answer_by_ns = keeps_waiting && !would_deadlock ? now : now + LEASE_LAPSE_NS / 2,
        .would_deadlock = would_deadlock,
        .keeps_waiting = keeps_waiting,
    };
}

/* Leaves the lease open after 0, pending after -EINPROGRESS, and otherwise freed. */
static int acquire(struct lease_attempt *attempt, struct reason *why)
{
    gpuarb_client *client = attempt->client;
    struct client_lease *lease = attempt->lease;
    struct gpu_events *events = &lease->events;
    gpuarb_job job = lease->terms.job;
    int r = lease->released ? 0 : release(attempt, why);

    if (r == 0)
        r = await_grant(attempt, why);
    lease_set_pending(lease, r == -EINPROGRESS);
    if (r == 0 && events->stream.runtime && !gpu_stream_is_anothers(&events->stream))
        r = gpu_events_record(events, &events->start, why);
    if ((r == 0 || r == -EINPROGRESS) &&
        !lease_monitor_set_phase(&client->monitor, lease, r == 0 ? LEASE_OPEN : LEASE_PENDING))
        r = fail_withdrawn(why);
    if (r == 0) {
        client_lock(client);
        receipts_unclaim(&client->receipts, job);
        client_unlock(client);
    } else if (r != -EINPROGRESS) {
        abandon(client, lease);
    }
    return r;
}

int lease_options_check(const struct gpuarb_lease_options *options, int64_t now, struct reason *why)
{
    int r = api_check_flags(options->flags, GPUARB_OWN_PRIORITY | GPUARB_KEEP_WAITING,
                            "gpuarb_lease_options", why);

    if (r == 0 && options->deadline_ns < 0)
        r = fail(why, -EINVAL, "a deadline cannot be negative");
    if (r == 0)
        r = deadline_at_check(options->deadline_at_ns, options->deadline_ns, now, why);
    return r < 0 ? r : job_label_check(options->label, why);
}

static void read_terms(const gpuarb_client *client, const struct gpuarb_lease_options *options,
                       struct client_lease *lease)
{
    bool own_priority = options->priority || (options->flags & GPUARB_OWN_PRIORITY);

    if (options->label)
        api_copy_text(lease->label, sizeof(lease->label), options->label);
    lease->terms = (struct lease_terms){
        .deadline_ns = options->deadline_ns,
        .priority = options->priority,
        .flags = own_priority ? LEASE_OWN_PRIORITY : 0,
        .label = lease->label,
    };
    if (options->deadline_at_ns) {
        lease->terms.deadline_ns =
            encode_deadline_at(options->deadline_at_ns, client->clock_offset_ns);
        lease->terms.flags |= LEASE_DEADLINE_AT;
    }
}

static int begin(gpuarb_client *client, gpuarb_queue queue,
                 const struct gpuarb_lease_options *options, int64_t timeout_ns, gpuarb_job *job,
                 struct reason *why)
{
    int64_t now = clock_now();
    struct lease_attempt attempt;
    struct client_lease *lease;
    gpuarb_job number;
    int r = lease_options_check(options, now, why);

    if (r == 0)
        r = lease_monitor_new_lease(&client->monitor, queue, &lease, why);
    if (r != 0)
        return r;
    read_terms(client, options, lease);
    attempt = attempt_for(client, lease, timeout_ns, options->flags & GPUARB_KEEP_WAITING, now);
    r = gpu_events_init(&lease->events, options, lease->queue->device, why);
    if (r == 0)
        r = number_lease(&attempt, why);
    if (r != 0) {
        lease_monitor_free_lease(&client->monitor, lease);
        return r;
    }
    lease_attach_gate(lease);
    lease->terms.flags |= lease->paced ? LEASE_PACED : 0;
    number = lease->terms.job;
    r = acquire(&attempt, why);
    if (r == 0 || r == -EINPROGRESS)
        *job = number;
    return r;
}

int gpuarb_lease_begin(gpuarb_client *client, gpuarb_queue queue,
                       const struct gpuarb_lease_options *options, int64_t timeout_ns,
                       gpuarb_job *job)
{
    DEFER_CANCELLATION();
    struct gpuarb_lease_options ours;
    struct reason why;
    int r = client_check(client, &why);

    if (r == 0)
        r = require(job, &why);
    if (r == 0)
        r = api_struct_import(&ours, sizeof(ours), options, "gpuarb_lease_options", &why);
    if (r == 0)
        r = begin(client, queue, &ours, timeout_ns, job, &why);
    return api_return(r, &why, "gpuarb_lease_begin(queue=%ju, timeout_ns=%jd -> job=%ju)",
                      (uintmax_t)queue.id, (intmax_t)timeout_ns, (uintmax_t)(r == 0 ? *job : 0));
}

static int resume(gpuarb_client *client, gpuarb_job job, int64_t timeout_ns, struct reason *why)
{
    struct lease_attempt attempt;
    struct client_lease *lease;
    int r = lease_monitor_resume(&client->monitor, job, &lease, why);

    if (!lease)
        return r;
    attempt = attempt_for(client, lease, timeout_ns, true, clock_now());
    return acquire(&attempt, why);
}

int gpuarb_lease_await(gpuarb_client *client, gpuarb_job job, int64_t timeout_ns)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = client_check(client, &why);

    if (r == 0)
        r = resume(client, job, timeout_ns, &why);
    return api_return(r, &why, "gpuarb_lease_await(job=%ju, timeout_ns=%jd)", (uintmax_t)job,
                      (intmax_t)timeout_ns);
}

/* If the end event cannot be recorded, the lease ends now, as failed. */
static int end(gpuarb_client *client, gpuarb_job job, struct reason *why)
{
    struct client_lease *lease;
    int r = lease_monitor_take_lease(&client->monitor, job, &lease, why);

    if (!lease)
        return r;
    if (lease->phase == LEASE_PENDING) {
        abandon(client, lease);
        return 0;
    }
    lease_set_cover(lease, lease->events.stream.runtime);
    lease_detach_gate(lease);
    lease->running_ns = clock_now();
    if (lease->events.stream.runtime)
        r = gpu_events_record(&lease->events, &lease->events.end, why);
    if (lease->events.stream.runtime && r == 0) {
        lease_monitor_await_stream(&client->monitor, lease);
        return 0;
    }
    lease_client_end(&lease->page->lease_client, job, r == 0 ? OUTCOME_OK : OUTCOME_FAILED,
                     lease->begun_ns, lease->running_ns);
    lease_monitor_free_lease(&client->monitor, lease);
    return r;
}

int gpuarb_lease_end(gpuarb_client *client, gpuarb_job job)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = client_check(client, &why);

    if (r == 0)
        r = end(client, job, &why);
    return api_return(r, &why, "gpuarb_lease_end(job=%ju)", (uintmax_t)job);
}
