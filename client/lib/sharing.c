/* Passing buffers and jobs to the other processes of a named context. */
#include <assert.h>
#include <string.h>
#include <unistd.h>

#include "client/lib/api.h"
#include "client/lib/call.h"
#include "client/lib/objects.h"
#include "proto/limits.h"

static_assert(GPUARB_TOKEN_BYTES == TOKEN_BYTES, "a caller has room for any token");

static int request_token(gpuarb_client *client, Gpuarb__Request *request, char *token,
                         struct reason *why)
{
    struct client_call call = { 0 };
    int r = client_check(client, why);

    if (r == 0)
        r = require(token, why);
    if (r == 0)
        r = call_for_reply(client, &call, request, -1, GPUARB__REPLY__BODY_TOKEN, why);
    if (r == 0)
        api_copy_text(token, GPUARB_TOKEN_BYTES, call.reply->token);
    arena_free(&call.arena);
    return r;
}

/* GPUARB_DEBUG=calls never logs a token, because whoever reads the log could use it. */
int gpuarb_buffer_export(gpuarb_client *client, gpuarb_buffer buffer,
                         char token[GPUARB_TOKEN_BYTES])
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = request_token(client, &REQUEST(EXPORT_BUFFER, export_buffer, buffer.id), token, &why);

    return api_return(r, &why, "gpuarb_buffer_export(%ju)", (uintmax_t)buffer.id);
}

int gpuarb_job_export(gpuarb_client *client, gpuarb_job job, char token[GPUARB_TOKEN_BYTES])
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = request_token(client, &REQUEST(EXPORT_JOB, export_job, job), token, &why);

    return api_return(r, &why, "gpuarb_job_export(job=%ju)", (uintmax_t)job);
}

/* The daemon checks the rest. The length is bounded so that the request fits in a packet. */
static int check_import(const gpuarb_client *client, const char *token, struct reason *why)
{
    int r = client_check(client, why);

    if (r == 0)
        r = require(token, why);
    if (r == 0 && strnlen(token, KIB) == KIB)
        r = fail(why, -EINVAL, "the text is too long to be a token");
    return r;
}

/* The daemon passes a host buffer's memory only once this client has read all earlier packets. */
static int request_buffer(gpuarb_client *client, Gpuarb__ImportBuffer *message,
                          struct client_call *call, struct reason *why)
{
    for (;;) {
        int r = call_for_reply(client, call, &REQUEST(IMPORT_BUFFER, import_buffer, message), -1,
                               GPUARB__REPLY__BODY_IMPORTED, why);

        if (r != -EAGAIN)
            return r;
        arena_free(&call->arena);
        *call = (struct client_call){ .fd = -1, .takes_fd = true };
    }
}

static int import_buffer(gpuarb_client *client, gpuarb_queue queue, const char *token,
                         gpuarb_buffer *buffer, uint64_t *bytes, void **data, struct reason *why)
{
    Gpuarb__ImportBuffer message = GPUARB__IMPORT_BUFFER__INIT;
    struct client_call call = { .fd = -1, .takes_fd = true };
    void *mapped = NULL;
    int r;

    message.queue = queue.id;
    message.token = (char *)token;
    atomic_fetch_add(&client->channel.socket_waiters, 1);
    r = request_buffer(client, &message, &call, why);
    atomic_fetch_sub(&client->channel.socket_waiters, 1);
    if (r == 0 && data && call.reply->imported->host)
        r = objects_map_import(client, call.reply->imported, call.fd, &mapped, why);
    if (r == 0) {
        buffer->id = call.reply->imported->handle;
        if (bytes)
            *bytes = call.reply->imported->bytes;
        if (data)
            *data = mapped;
    }
    if (call.fd >= 0)
        close(call.fd);
    arena_free(&call.arena);
    return r;
}

int gpuarb_buffer_import(gpuarb_client *client, gpuarb_queue queue, const char *token,
                         gpuarb_buffer *buffer, uint64_t *bytes, void **data)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = check_import(client, token, &why);

    if (r == 0)
        r = require(buffer, &why);
    if (r == 0)
        r = import_buffer(client, queue, token, buffer, bytes, data, &why);
    return api_return(r, &why, "gpuarb_buffer_import(queue=%ju -> buffer=%ju)", (uintmax_t)queue.id,
                      (uintmax_t)(r == 0 ? buffer->id : 0));
}

/* The import takes the next job number, but no receipt is expected for it. */
static int import_job(gpuarb_client *client, const char *token, gpuarb_job *job, struct reason *why)
{
    Gpuarb__ImportJob message = GPUARB__IMPORT_JOB__INIT;
    struct client_call call = { 0 };
    int r;

    message.token = (char *)token;
    pthread_mutex_lock(&client->send_lock);
    client_lock(client);
    message.number = ++client->receipts.last_job;
    client_unlock(client);
    r = call_send(client, &call, &REQUEST(IMPORT_JOB, import_job, &message), -1, why);
    pthread_mutex_unlock(&client->send_lock);
    if (r == 0)
        r = call_finish(client, &call, GPUARB__REPLY__BODY_DONE, why);
    if (r == 0)
        *job = message.number;
    arena_free(&call.arena);
    return r;
}

int gpuarb_job_import(gpuarb_client *client, const char *token, gpuarb_job *job)
{
    DEFER_CANCELLATION();
    struct reason why;
    int r = check_import(client, token, &why);

    if (r == 0)
        r = require(job, &why);
    if (r == 0)
        r = import_job(client, token, job, &why);
    return api_return(r, &why, "gpuarb_job_import(-> job=%ju)", (uintmax_t)(r == 0 ? *job : 0));
}
