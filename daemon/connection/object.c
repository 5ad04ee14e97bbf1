#include "daemon/connection/object.h"

#include <stdlib.h>

int object_new(struct request *request, const struct object_type *type, size_t size,
               struct object **object)
{
    struct client *client = request->client;
    int r = quota_check(client->tenant, type->quota, 1, &request->why);

    if (r < 0)
        return r;
    *object = calloc(1, size);
    if (!*object)
        return fail_no_memory(&request->why);
    quota_charge(client->tenant, type->quota, 1);
    **object = (struct object){
        .type = type,
        .id = daemon_new_id(client->daemon),
        .refs = 1,
        .client = client_ref(client),
        .tag = request->tag,
    };
    list_init(&(*object)->in_handles);
    return 0;
}

struct object *object_ref(struct object *object)
{
    object->refs++;
    return object;
}

void object_unref(struct object *object)
{
    if (--object->refs > 0)
        return;
    object->type->destroy(object);
    quota_refund(object->client->tenant, object->type->quota, 1);
    client_unref(object->client);
    free(object);
}

void object_send_handle(struct object *object)
{
    client_send(object->client, REPLY(object->tag, HANDLE, .handle = object->id));
}

void object_settle(struct object *object, int result, const struct reason *why)
{
    struct client *client = object->client;
    struct reason own;

    if (result == 0 && (client->dropped || map_put(&client->objects, object->id, object) < 0)) {
        result = fail_no_memory(&own);
        why = &own;
    }
    if (result < 0) {
        client_send_error(client, object->tag, result, why);
        object_release(object);
        return;
    }

    /* A drop releases the queues first, so that their jobs and reservations end without delay. */
    list_insert_before(object->type->close ? client->handles.next : &client->handles,
                       &object->in_handles);
    (object->type->announce ? object->type->announce : object_send_handle)(object);
}

int object_find(struct client *client, uint64_t handle, const struct object_type *type,
                struct object **object, struct reason *why)
{
    struct object *found = map_get(&client->objects, handle);

    if (!found)
        return fail(why, -ESTALE, "%s handle %ju is stale, or another client's",
                    type ? type->name : "the", (uintmax_t)handle);
    if (type && found->type != type)
        return fail(why, -EINVAL, "handle %ju is a %s, not a %s", (uintmax_t)handle,
                    found->type->name, type->name);
    *object = found;
    return 0;
}

void object_release(struct object *object)
{
    list_remove(&object->in_handles);
    if (object->type->close)
        object->type->close(object);
    object_unref(object);
}

int object_handle_release(struct request *request)
{
    struct client *client = request->client;
    struct object *object;
    int r = object_find(client, request->message->release->handle, NULL, &object, &request->why);

    if (r < 0)
        return r;
    object_release(map_remove(&client->objects, object->id));
    client_send_done(client, request->tag);
    return 0;
}
