/* An object is what a client's handle names: a queue, a buffer, a module or a prepared job. */
#pragma once

#include "daemon/connection/transport.h"

struct object;

struct object_type {
    const char *name;
    enum quota quota;
    void (*destroy)(struct object *object); /* frees everything but the struct itself */

    /* These are optional. */
    void (*announce)(struct object *object); /* replies in place of object_send_handle() */
    void (*close)(struct object *object);    /* the handle was released; references may remain */
};

/* This is the first member of the struct of each type of object. */
struct object {
    const struct object_type *type;
    uint64_t id; /* also the handle */
    unsigned refs;
    struct client *client;
    struct list in_handles;

    uint64_t tag;           /* of the request that created the object */
    struct list in_waiters; /* while the reply to that request waits for a worker */
};

/* Allocates a zeroed struct of that size, with one reference, which object_settle() takes over. */
int object_new(struct request *request, const struct object_type *type, size_t size,
               struct object **object);
struct object *object_ref(struct object *object);
void object_unref(struct object *object);

/* Answers the request that created the object: with a handle if result is 0, or with the error. */
void object_settle(struct object *object, int result, const struct reason *why);
void object_send_handle(struct object *object);

/* Finds one of the client's objects. With a NULL type, an object of any type will do. */
int object_find(struct client *client, uint64_t handle, const struct object_type *type,
                struct object **object, struct reason *why);

/* Closes the object and drops the handle's reference. The caller updates client->objects. */
void object_release(struct object *object);

request_handler object_handle_release;
