/* What the handler of a request is given. daemon/request.c decodes requests and picks handlers. */
#pragma once

#include "daemon/connection/transport.h"

struct request {
    struct client *client;
    const Gpuarb__Request *message;
    uint64_t tag;
    int fd; /* closed after the handler returns, unless the handler takes it and stores -1 */
    struct reason why;
};

/*
 * A handler returns 0 if it has replied or will reply later. Otherwise it returns a negative errno
 * and sets why, and its caller sends the refusal.
 */
typedef int request_handler(struct request *request);
