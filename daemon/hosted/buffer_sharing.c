#include "daemon/hosted/buffer_sharing.h"

#include <linux/sockios.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "daemon/connection/exchange.h"
#include "daemon/hosted/dispatch.h"

static int add_token(struct request *request, struct buffer *buffer)
{
    struct token *token = malloc(sizeof(*token));
    int r;

    if (!token)
        return fail_no_memory(&request->why);
    r = token_issue(request, TOKEN_BUFFER, buffer, token);
    if (r == 0)
        buffer->token = token;
    else
        free(token);
    return r;
}

int buffer_handle_export(struct request *request)
{
    struct buffer *buffer;
    struct object *object;
    int r = object_find(request->client, request->message->export_buffer, &buffer_type, &object,
                        &request->why);

    if (r < 0)
        return r;
    buffer = (struct buffer *)object;
    if (buffer->original)
        buffer = buffer->original;
    r = buffer->token ? 0 : add_token(request, buffer);
    if (r == 0)
        token_send(request, buffer->token);
    return r;
}

/*
 * An outbox carries no descriptors, so this reply goes straight to the socket. The socket must be
 * empty, because the kernel limits how many descriptors the daemon may have in flight, and a client
 * that reads nothing must not be able to use them all.
 */
static int send_with_memory(const struct buffer *import, const Gpuarb__Reply *reply,
                            struct reason *why)
{
    int socket = import->hosted.object.client->fd, unread, r;
    uint8_t packet[64];

    if (ioctl(socket, SIOCOUTQ, &unread) < 0)
        return fail_errno(why, "cannot examine the socket");
    if (unread)
        return fail(why, -EAGAIN, "the socket has unread packets; read them, and ask again");
    r = packet_send(socket, packet, gpuarb__reply__pack(reply, packet),
                    import->hosted.resource->fd);
    return r < 0 ? fail(why, r, "cannot pass the buffer's memory: %s", strerror(-r)) : 0;
}

void buffer_announce_import(struct buffer *import)
{
    struct object *object = &import->hosted.object;
    struct client *client = object->client;
    Gpuarb__Imported imported = GPUARB__IMPORTED__INIT;
    const Gpuarb__Reply *reply = REPLY(object->tag, IMPORTED, .imported = &imported);
    struct reason why;
    int r = 0;

    imported.handle = object->id;
    imported.bytes = import->bytes;
    imported.host = !import->extent;
    if (imported.host)
        r = send_with_memory(import, reply, &why);
    else
        client_send(client, reply);
    if (r < 0) {
        client_send_error(client, object->tag, r, &why);
        object_release(map_remove(&client->objects, object->id));
    }
}

static int check_usable(const struct buffer *original, const struct queue *queue,
                        struct reason *why)
{
    const struct device *device = original->hosted.worker->runner.device;

    if (device != queue->device)
        return fail(why, -EXDEV, "the buffer is on device %u, and the queue on device %u",
                    device->index, queue->device->index);
    if (original->hosted.worker != worker_of(queue))
        return fail(why, -EPERM,
                    "the buffer and the queue are in different contexts, because a rule's context "
                    "changed after one of them was made");
    if (original->hosted.resource->lost)
        return fail(why, -ESTALE, "the buffer was lost when its worker died");
    return 0;
}

int buffer_handle_import(struct request *request)
{
    const Gpuarb__ImportBuffer *message = request->message->import_buffer;
    struct buffer *original, *import;
    struct hosted_object *hosted;
    const struct token *token;
    struct queue *queue;
    int r = hosted_queue_find(request, message->queue, &queue);

    if (r == 0)
        r = token_find(request, TOKEN_BUFFER, message->token, &token);
    if (r == 0)
        r = check_usable(token->subject, queue, &request->why);
    if (r == 0)
        r = hosted_object_new(request, &buffer_type, sizeof(*import), queue, &hosted);
    if (r != 0)
        return r;

    request->client->buffers++;
    original = token->subject;
    object_ref(&original->hosted.object);
    original->has_foreign_data |= original->hosted.object.client->tenant != request->client->tenant;
    import = (struct buffer *)hosted;
    import->original = original;
    import->hosted.resource = original->hosted.resource;
    import->generation = original->generation;
    import->bytes = original->bytes;
    import->extent = original->extent;
    object_settle(&hosted->object, 0, NULL);
    return 0;
}
