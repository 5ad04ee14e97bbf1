/* What the handler of a request is given. daemon/request.c decodes requests and picks handlers. */
#pragma once

#include "daemon/connection/transport.h"

struct request {
    struct client *client;
    const Gpuarb__Request *message;
    uint64_t tag;
    int fd; /* closed afterwards, unless the handler takes it and leaves -1 */
    struct reason why;
};

/* A handler returns 0 once it has replied or arranged to, or an error with the reason in why. */
typedef int request_handler(struct request *request);
