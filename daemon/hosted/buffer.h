/* Buffers: a piece of a worker's pool, or a client's own memory, pinned. */
#pragma once

#include "core/pool.h"
#include "daemon/connection/object.h"

struct buffer {
    struct object object;
    uint64_t bytes;
    uint64_t queue_id;     /* whose memory it counts as, while that queue lasts */
    struct extent *extent; /* NULL in host memory */
};

extern const struct object_type buffer_type;

request_handler buffer_handle_allocate;
request_handler buffer_handle_trim;
