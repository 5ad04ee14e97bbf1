/* Buffers: a piece of a worker's pool, or a client's own memory, pinned. */
#pragma once

#include "daemon/hosted/resource.h"

struct buffer {
    struct hosted_object hosted;
    uint64_t generation; /* the worker's, when the client got the handle */
    uint64_t bytes;
    uint64_t queue_id;     /* whose memory it counts as, while that queue lasts */
    struct extent *extent; /* NULL in host memory */
};

extern const struct object_type buffer_type;

request_handler buffer_handle_allocate;
request_handler buffer_handle_trim;
