/* What a client's handle names: a queue, a buffer, a module or a prepared job. */
#pragma once

#include "daemon/request.h"

struct object;
struct resource;

struct object_type {
    const char *name;
    enum quota quota;
    void (*destroy)(struct object *object); /* all but the struct itself */

    /* Optional. */
    void (*announce)(struct object *object); /* answers the request, instead of a bare handle */
    void (*close)(struct object *object);    /* its handle has ended */
};

/* The first member of each kind's struct. */
struct object {
    const struct object_type *type;
    uint64_t id;
    unsigned refs;
    struct client *client;
    struct worker *worker;     /* NULL for a queue of leases */
    struct resource *resource; /* that it lives in, if any */
    uint64_t generation;       /* of the worker, when the client got it */

    uint64_t tag; /* of the request that made it */
    struct list in_waiters;
};

/* Allocates a zeroed struct of that size, with one reference, which object_offer() takes over. */
int object_new(struct request *request, const struct object_type *type, size_t size,
               struct worker *worker, struct object **object);
struct object *object_ref(struct object *object);
void object_unref(struct object *object);

/* Gives the client its handle, once the worker has attached the resource, if one is given. */
void object_offer(struct object *object, struct resource *awaited);

/* For the resource: it has been attached, or has failed. */
void object_settle(struct object *object, int result, const struct reason *why);

/* Finds one of the client's objects, which must be in that worker unless it is NULL. */
int object_find(struct client *client, uint64_t handle, const struct object_type *type,
                const struct worker *worker, struct object **object, struct reason *why);

/* Ends the handle, which the caller has taken from the client's table. */
void object_release(struct object *object);

request_handler object_handle_release;
