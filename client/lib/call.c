#include "client/lib/call.h"

#include "base/clock.h"

#define FIRST_RETRY_NS (20 * USEC)
#define LAST_RETRY_NS (10 * MSEC)

/* Reads replies for that long. Returns 0, or -EPIPE if the connection ends. */
static int listen_for(gpuarb_client *client, int64_t duration_ns, struct reason *why)
{
    int r;

    client_lock(client);
    r = client_listen(client, duration_ns) == -EPIPE ? client_gone(client, why) : 0;
    client_unlock(client);
    return r;
}

/*
 * The daemon stops reading from a client that leaves its replies unread, so a sender that finds no
 * room reads replies between tries. A sender that finds the daemon gone also reads on, to get the
 * last receipts and the daemon's reason.
 */
int call_send_one_way(gpuarb_client *client, const Gpuarb__Request *request, int fd,
                      struct reason *why)
{
    for (int64_t retry_ns = FIRST_RETRY_NS;; retry_ns = MIN(2 * retry_ns, LAST_RETRY_NS)) {
        int r = channel_send(&client->channel, request, fd, why);

        if (r != -EAGAIN && r != -EPIPE)
            return r;
        if (listen_for(client, retry_ns, why) < 0 || r == -EPIPE)
            return -EPIPE;
    }
}

int call_send(gpuarb_client *client, struct client_call *call, Gpuarb__Request *request, int fd,
              struct reason *why)
{
    int r;

    client_lock(client);
    request->tag = call->tag = ++client->last_tag;
    list_append(&client->calls, &call->link);
    r = client->gone ? client_gone(client, why) : 0;
    client_unlock(client);
    if (r == 0)
        r = call_send_one_way(client, request, fd, why);
    if (r < 0) {
        client_lock(client);
        list_remove(&call->link);
        client_unlock(client);
    }
    return r;
}

void call_deliver(gpuarb_client *client, Gpuarb__Reply *reply)
{
    list_for_each (call, &client->calls, struct client_call, link) {
        if (call->tag != reply->tag || call->reply)
            continue;
        call->reply = reply;
        call->arena = client->channel.arena;
        client->channel.arena = (struct arena){ 0 };
        if (call->takes_fd)
            call->fd = channel_take_fd(&client->channel);
        if (call->attaches_rings && reply->body_case == GPUARB__REPLY__BODY_DONE)
            client->channel.reads_ring = true;
        return;
    }
}

static bool is_answered(const gpuarb_client *client, const void *call)
{
    (void)client;
    return ((const struct client_call *)call)->reply;
}

int call_finish(gpuarb_client *client, struct client_call *call, Gpuarb__Reply__BodyCase expected,
                struct reason *why)
{
    int r;

    client_lock(client);
    r = client_await(client, is_answered, call, GPUARB_FOREVER);
    if (r == -EPIPE)
        client_gone(client, why);
    list_remove(&call->link);
    client_unlock(client);

    if (r < 0)
        return r;
    if (call->reply->body_case == GPUARB__REPLY__BODY_ERROR)
        return fail(why, protocol_errno(call->reply->error->code), "%s",
                    call->reply->error->reason);
    if (call->reply->body_case != expected)
        return fail(why, -EPROTO, "gpuarbd answered with field %d of Reply, not field %d",
                    call->reply->body_case, expected);
    return 0;
}

int call_for_reply(gpuarb_client *client, struct client_call *call, Gpuarb__Request *request,
                   int fd, Gpuarb__Reply__BodyCase expected, struct reason *why)
{
    int r;

    pthread_mutex_lock(&client->send_lock);
    r = call_send(client, call, request, fd, why);
    pthread_mutex_unlock(&client->send_lock);
    return r < 0 ? r : call_finish(client, call, expected, why);
}

int call_for_handle(gpuarb_client *client, Gpuarb__Request *request, int fd, uint64_t *handle,
                    struct reason *why)
{
    struct client_call call = { 0 };
    int r = call_for_reply(client, &call, request, fd, GPUARB__REPLY__BODY_HANDLE, why);

    if (r == 0)
        *handle = call.reply->handle;
    arena_free(&call.arena);
    return r;
}

int call_for_done(gpuarb_client *client, Gpuarb__Request *request, struct reason *why)
{
    struct client_call call = { 0 };
    int r = call_for_reply(client, &call, request, -1, GPUARB__REPLY__BODY_DONE, why);

    arena_free(&call.arena);
    return r;
}
