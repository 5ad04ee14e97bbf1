/*
 * A tenant's large requests are served one at a time, which leaves the other threads free for other
 * tenants and for a reload.
 */
#include "daemon/large_request.h"

#include <stdlib.h>
#include <string.h>

#include "base/closer.h"
#include "base/memfd.h"
#include "daemon/connection/object.h"
#include "daemon/request.h"

struct large_request {
    uv_work_t work;
    struct chore chore;
    struct list in_tenant;
    struct request request;
    int memfd; /* -1 if the request came in a packet */
    uint64_t size;
    struct arena arena;
    int result;
    uint8_t packet[];
};

static struct large_request *large_of(uv_work_t *work)
{
    return container_of(work, struct large_request, work);
}

static int decode_bytes(struct large_request *large, const void *data)
{
    struct request *request = &large->request;

    request->message = request_decode(&large->arena, data, large->size);
    if (!request->message)
        return large->arena.ran_out ? fail_no_memory(&request->why)
                                    : fail(&request->why, -EBADMSG,
                                           "the memfd holds a malformed or oversized Request");
    if (large->memfd < 0)
        request->tag = request->message->tag;
    return request_check_fields(request);
}

static void decode(uv_work_t *work)
{
    struct large_request *large = large_of(work);
    void *data = NULL;

    if (large->memfd >= 0)
        large->result = memfd_read(large->memfd, large->size, &data, &large->request.why);
    if (large->result == 0)
        large->result = decode_bytes(large, data ? data : large->packet);
    free(data);
}

/* Unmapping a large message takes milliseconds, so a thread does that too. */
static void free_message(uv_work_t *work)
{
    arena_free(&large_of(work)->arena);
}

static void free_large(struct large_request *large)
{
    list_remove(&large->in_tenant);
    close_later(large->memfd);
    client_unref(large->request.client);
    free(large);
}

static void on_decoded(uv_work_t *work, int status);

static void decode_next(struct tenant *tenant)
{
    list_for_each_safe (large, &tenant->large_requests, struct large_request, in_tenant) {
        if (!large->request.client->dropped) {
            uv_queue_work(&tenant->daemon->loop, &large->work, decode, on_decoded);
            return;
        }
        free_large(large);
    }
}

static void on_message_freed(uv_work_t *work, int status)
{
    struct tenant *tenant = tenant_ref(large_of(work)->request.client->tenant);

    (void)status;
    free_large(large_of(work));
    decode_next(tenant);
    tenant_unref(tenant);
}

static bool take_step(struct chore *chore)
{
    struct large_request *large = container_of(chore, struct large_request, chore);
    struct request *request = &large->request;
    struct client *client = request->client;

    if (!client->dropped && large->result >= 0)
        large->result = request_dispatch(request, 0);
    arena_reset(&client->daemon->arena);
    if (large->result == REQUEST_UNFINISHED && !client->dropped)
        return true;

    if (large->result == REQUEST_UNFINISHED)
        object_unref(request->unfinished);
    else if (!request->message && large->memfd < 0)
        request_drop_sender(client, &large->arena);
    else if (large->result < 0 && !client->dropped)
        request_refuse(request, large->result);
    client_pause(client, false);
    uv_queue_work(&client->daemon->loop, &large->work, free_message, on_message_freed);
    return false;
}

static void on_decoded(uv_work_t *work, int status)
{
    struct large_request *large = large_of(work);

    (void)status;
    chore_start(&large->chore, large->request.client->tenant, take_step);
}

static bool add_large(struct client *client, int memfd, const void *packet, uint64_t size,
                      uint64_t tag)
{
    struct large_request *large = malloc(sizeof(*large) + (packet ? size : 0));
    bool idle = list_empty(&client->tenant->large_requests);

    if (!large)
        return false;
    *large = (struct large_request){
        .request = { .client = client_ref(client), .tag = tag, .fd = -1, .may_take_steps = true },
        .memfd = memfd,
        .size = size,
    };
    if (packet)
        memcpy(large->packet, packet, size);
    client_pause(client, true);
    list_append(&client->tenant->large_requests, &large->in_tenant);
    if (idle)
        decode_next(client->tenant);
    return true;
}

int large_request_handle_memfd(struct request *request)
{
    uint64_t size;
    int r = memfd_check(request->fd, 0, &size, &request->why);

    if (r != 0)
        return r;
    if (size > REQUEST_MAX)
        return fail(&request->why, -EMSGSIZE, "a request takes at most 16 MiB");
    if (!add_large(request->client, request->fd, NULL, size, request->tag))
        return fail_no_memory(&request->why);
    request->fd = -1;
    return 0;
}

bool large_request_take_packet(struct client *client, const void *packet, size_t size)
{
    return add_large(client, -1, packet, size, 0);
}
