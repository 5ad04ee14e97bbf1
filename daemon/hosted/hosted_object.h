/*
 * The objects that live in a worker's resources. A buffer is an extent of the worker's pool of
 * device memory, or pinned memory of the client. A module holds a client's kernels; the daemon
 * passes its image to the worker without parsing it, because only the back end knows the format.
 */
#pragma once

#include "daemon/hosted/resource.h"

/* This is all of a module, and the first member of a buffer. */
struct hosted_object {
    struct object object;
    struct worker *worker; /* a reference */
    struct resource *resource;
};

struct buffer {
    struct hosted_object hosted;
    uint64_t generation; /* the worker's, when the client got the handle */
    uint64_t bytes;
    struct tenant_run *class_run; /* whose memory limit it counts against, or NULL */
    uint64_t queue_id;            /* the queue whose status counts this memory */
    struct extent *extent;        /* NULL for host memory */

    /* See buffer_sharing.h. */
    struct buffer *original; /* of an import: the buffer that owns the memory */
    struct token *token;
    bool has_foreign_data; /* a client of another tenant has imported it */
};

extern const struct object_type buffer_type, module_type;

/* As object_new(), in the queue's worker. The type's destroy() must unref the worker. */
int hosted_object_new(struct request *request, const struct object_type *type, size_t size,
                      const struct queue *queue, struct hosted_object **hosted);

request_handler buffer_handle_allocate;
request_handler buffer_handle_trim;
request_handler module_handle_load;
