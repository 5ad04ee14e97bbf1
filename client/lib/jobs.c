/* Submitting jobs and collecting receipts. gpuarb_start() and gpuarb_wait() are the hot path. */
#include <unistd.h>

#include "base/clock.h"
#include "client/lib/api.h"
#include "client/lib/call.h"
#include "client/lib/encode.h"

#define CANCELLATION_EVERY_NS (250 * MSEC)

/* Gives the job its number. Call with send_lock held. */
static int number_job(gpuarb_client *client, Gpuarb__Job *job, struct reason *why)
{
    int r;

    client_lock(client);
    r = client->gone ? client_gone(client, why)
                     : receipts_expect(&client->receipts, &job->number, why);
    client_unlock(client);
    return r;
}

static void forget_job(gpuarb_client *client, const Gpuarb__Job *job)
{
    client_lock(client);
    receipts_forget(&client->receipts, job->number);
    client_unlock(client);
}

static int send_submit(gpuarb_client *client, Gpuarb__Submit *message, struct reason *why)
{
    struct client_call call = { 0 };
    int r;

    pthread_mutex_lock(&client->send_lock);
    r = number_job(client, message->job, why);
    if (r == 0)
        r = call_send(client, &call, &REQUEST(SUBMIT, submit, message), -1, why);
    pthread_mutex_unlock(&client->send_lock);
    if (r == 0)
        r = call_finish(client, &call, GPUARB__REPLY__BODY_DONE, why);
    if (r < 0)
        forget_job(client, message->job);
    arena_free(&call.arena);
    return r;
}

static int submit(gpuarb_client *client, gpuarb_queue queue, const struct gpuarb_step *steps,
                  size_t step_count, const struct gpuarb_job_options *options, struct arena *arena,
                  gpuarb_job *job, struct reason *why)
{
    Gpuarb__Submit message = GPUARB__SUBMIT__INIT;
    struct encoded_job encoded;
    int r = encode_job(options, client->clock_offset_ns, arena, &encoded, why);

    if (r < 0)
        return r;
    if (encoded.patch_count)
        return fail(why, -EINVAL, "only gpuarb_start() takes patches");
    encoded.job.release_ns = clock_now() + client->clock_offset_ns;
    message.queue = queue.id;
    message.job = &encoded.job;
    message.n_steps = step_count;
    r = encode_steps(steps, step_count, arena, &message.steps, why);
    if (r == 0)
        r = send_submit(client, &message, why);
    if (r == 0)
        *job = encoded.job.number;
    return r;
}

int gpuarb_submit(gpuarb_client *client, gpuarb_queue queue, const struct gpuarb_step *steps,
                  size_t step_count, const struct gpuarb_job_options *options, gpuarb_job *job)
{
    DEFER_CANCELLATION();
    struct arena arena = { 0 };
    struct reason why;
    gpuarb_job number = 0;
    int r = client_check(client, &why);

    if (r == 0)
        r = submit(client, queue, steps, step_count, options, &arena, &number, &why);
    arena_free(&arena);
    if (r == 0 && job)
        *job = number;
    return api_return(r, &why, "gpuarb_submit(queue=%ju, steps=%zu -> job=%ju)",
                      (uintmax_t)queue.id, step_count, (uintmax_t)number);
}

/* The caller holds send_lock throughout, so that nothing is sent while the channel changes. */
static int attach_rings(gpuarb_client *client, struct reason *why)
{
    Gpuarb__Empty empty = GPUARB__EMPTY__INIT;
    struct client_call call = { .attaches_rings = true };
    int fd = ring_pair_create(&client->channel.rings, why), r;

    if (fd < 0)
        return fd;
    r = call_send(client, &call, &REQUEST(ATTACH_RINGS, attach_rings, &empty), fd, why);
    close(fd);
    if (r == 0)
        r = call_finish(client, &call, GPUARB__REPLY__BODY_DONE, why);
    if (r == 0)
        client->channel.writes_ring = true;
    else
        ring_pair_close(&client->channel.rings);
    arena_free(&call.arena);
    return r;
}

static int prepare(gpuarb_client *client, Gpuarb__Prepare *message, gpuarb_prepared *prepared,
                   struct reason *why)
{
    int r;

    pthread_mutex_lock(&client->send_lock);
    r = client->channel.writes_ring ? 0 : attach_rings(client, why);
    pthread_mutex_unlock(&client->send_lock);
    if (r < 0)
        return r;
    return call_for_handle(client, &REQUEST(PREPARE, prepare, message), -1, &prepared->id, why);
}

int gpuarb_prepare(gpuarb_client *client, gpuarb_queue queue, const struct gpuarb_step *steps,
                   size_t step_count, gpuarb_prepared *prepared)
{
    DEFER_CANCELLATION();
    Gpuarb__Prepare message = GPUARB__PREPARE__INIT;
    struct arena arena = { 0 };
    struct reason why;
    int r = client_check(client, &why);

    message.queue = queue.id;
    message.n_steps = step_count;
    if (r == 0)
        r = require(prepared, &why);
    if (r == 0)
        r = encode_steps(steps, step_count, &arena, &message.steps, &why);
    if (r == 0)
        r = prepare(client, &message, prepared, &why);
    arena_free(&arena);
    return api_return(r, &why, "gpuarb_prepare(queue=%ju, steps=%zu -> prepared=%ju)",
                      (uintmax_t)queue.id, step_count, (uintmax_t)(r == 0 ? prepared->id : 0));
}

static int start(gpuarb_client *client, gpuarb_prepared prepared, struct encoded_job *encoded,
                 struct reason *why)
{
    Gpuarb__Start message = GPUARB__START__INIT;
    int r;

    encoded->job.release_ns = clock_now() + client->clock_offset_ns;
    message.prepared = prepared.id;
    message.job = &encoded->job;
    message.patches = encoded->patches;
    message.n_patches = encoded->patch_count;

    pthread_mutex_lock(&client->send_lock);
    r = number_job(client, message.job, why);
    if (r == 0)
        r = call_send_one_way(client, &REQUEST(START, start, &message), -1, why);
    pthread_mutex_unlock(&client->send_lock);
    if (r < 0)
        forget_job(client, message.job);
    return r;
}

int gpuarb_start(gpuarb_client *client, gpuarb_prepared prepared,
                 const struct gpuarb_job_options *options, gpuarb_job *job)
{
    DEFER_CANCELLATION();
    struct arena arena = { 0 };
    struct encoded_job encoded;
    struct reason why;
    int r = client_check(client, &why);

    if (r == 0)
        r = encode_job(options, client->clock_offset_ns, &arena, &encoded, &why);
    if (r == 0)
        r = start(client, prepared, &encoded, &why);
    arena_free(&arena);
    if (r == 0 && job)
        *job = encoded.job.number;
    return api_return(r, &why, "gpuarb_start(prepared=%ju -> job=%ju)", (uintmax_t)prepared.id,
                      (uintmax_t)(r == 0 ? encoded.job.number : 0));
}

static int cancel(gpuarb_client *client, gpuarb_job job, struct reason *why)
{
    Gpuarb__Cancel message = GPUARB__CANCEL__INIT;
    bool numbered;

    client_lock(client);
    numbered = job >= 1 && job <= client->receipts.last_job;
    client_unlock(client);
    if (!numbered)
        return fail(why, -ENOENT, "job %ju was never submitted", (uintmax_t)job);
    message.job = job;
    return call_for_done(client, &REQUEST(CANCEL, cancel, &message), why);
}

int gpuarb_cancel(gpuarb_client *client, gpuarb_job job)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = client_check(client, &why);

    if (r == 0)
        r = cancel(client, job, &why);
    return api_return(r, &why, "gpuarb_cancel(job=%ju)", (uintmax_t)job);
}

static bool is_settled(const gpuarb_client *client, const void *job)
{
    return receipts_settled(&client->receipts, *(const gpuarb_job *)job);
}

struct receipt_wait {
    gpuarb_client *client;
    gpuarb_job job;
    int cancel_state; /* the caller's */
};

static void abandon_wait(void *data)
{
    struct receipt_wait *wait = data;

    client_lock(wait->client);
    receipts_unclaim(&wait->client->receipts, wait->job);
    client_unlock(wait->client);
}

static void test_cancellation(struct receipt_wait *wait)
{
    client_unlock(wait->client);
    pthread_cleanup_push(abandon_wait, wait);
    api_restore_cancellation(&wait->cancel_state);
    pthread_testcancel();
    api_defer_cancellation();
    pthread_cleanup_pop(false);
    client_lock(wait->client);
}

/* A long wait stops now and then at a point where the thread can safely be cancelled. */
static int await_receipt(struct receipt_wait *wait, int64_t timeout_ns)
{
    while (timeout_ns == GPUARB_FOREVER || timeout_ns > CANCELLATION_EVERY_NS) {
        int r = client_await(wait->client, is_settled, &wait->job, CANCELLATION_EVERY_NS);

        if (r != -ETIMEDOUT)
            return r;
        test_cancellation(wait);
        if (timeout_ns != GPUARB_FOREVER)
            timeout_ns -= CANCELLATION_EVERY_NS;
    }
    return client_await(wait->client, is_settled, &wait->job, timeout_ns);
}

static int wait_for(struct receipt_wait *wait, int64_t timeout_ns, struct gpuarb_receipt *receipt,
                    struct reason *why)
{
    gpuarb_client *client = wait->client;
    gpuarb_job job = wait->job;
    int r;

    client_lock(client);
    receipts_claim(&client->receipts, job);
    r = await_receipt(wait, timeout_ns);
    if (r < 0)
        receipts_unclaim(&client->receipts, job);
    if (r == 0)
        r = receipts_collect(&client->receipts, job, receipt, why);
    else if (r == -EPIPE)
        client_gone(client, why);
    else
        reason_set(why, "no receipt came in time");
    client_unlock(client);
    return r;
}

int gpuarb_wait(gpuarb_client *client, gpuarb_job job, int64_t timeout_ns,
                struct gpuarb_receipt *receipt)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = client_check(client, &why);

    if (r == 0)
        r = api_struct_check(receipt, "gpuarb_receipt", &why);
    if (r == 0)
        r = wait_for(&(struct receipt_wait){ client, job, callers_cancel_state }, timeout_ns,
                     receipt, &why);
    if (r == 0 && receipt && receipt->size > offsetof(struct gpuarb_receipt, outcome))
        return api_return(r, &why, "gpuarb_wait(job=%ju, timeout_ns=%jd -> job=%ju, %s)",
                          (uintmax_t)job, (intmax_t)timeout_ns, (uintmax_t)receipt->job,
                          gpuarb_outcome_name(receipt->outcome));
    return api_return(r, &why, "gpuarb_wait(job=%ju, timeout_ns=%jd)", (uintmax_t)job,
                      (intmax_t)timeout_ns);
}

int gpuarb_discard(gpuarb_client *client, gpuarb_job job)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = client_check(client, &why);

    if (r == 0) {
        client_lock(client);
        receipts_discard(&client->receipts, job);
        client_unlock(client);
    }
    return api_return(r, &why, "gpuarb_discard(job=%ju)", (uintmax_t)job);
}

int gpuarb_fd(gpuarb_client *client)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = client_check(client, &why);

    if (r == 0) {
        bool is_new;

        client_lock(client);
        is_new = !receipts_are_polled(&client->receipts);
        r = receipts_poll_fd(&client->receipts, client->channel.socket, &why);
        if (is_new) /* from now on, each leader calls channel_arm() as it finishes */
            client_listen(client, 0);
        client_unlock(client);
    }
    return api_return(r, &why, "gpuarb_fd()");
}
