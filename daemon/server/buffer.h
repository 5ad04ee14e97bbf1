/* Buffers: a piece of a worker's pool, or a client's own memory, pinned. */
#pragma once

#include "core/pool.h"
#include "daemon/server/object.h"

struct buffer {
    struct object object;
    uint64_t bytes;
    struct extent *extent; /* NULL in host memory */
};

extern const struct object_type buffer_type;

request_handler handle_allocate;
request_handler handle_trim;
