/* A buffer is an extent of a worker's pool of device memory, or pinned memory of the client. */
#pragma once

#include "daemon/hosted/resource.h"

struct buffer {
    struct hosted_object hosted;
    uint64_t generation; /* the worker's, when the client got the handle */
    uint64_t bytes;
    uint64_t queue_id;     /* the queue whose status counts this memory */
    struct extent *extent; /* NULL for host memory */
};

extern const struct object_type buffer_type;

request_handler buffer_handle_allocate;
request_handler buffer_handle_trim;
