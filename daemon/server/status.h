/* The daemon's picture of itself. A tenant sees only its own part. */
#pragma once

#include "daemon/server/request.h"

request_handler handle_status;

/* In the request's arena. NULL when out of memory. */
Gpuarb__Device **describe_devices(struct server *server, size_t *count);
