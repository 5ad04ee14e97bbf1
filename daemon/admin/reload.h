/* Applies a changed configuration while clients stay connected. An invalid file changes nothing. */
#pragma once

#include "daemon/connection/transport.h"

/* Starts a reload whose result is only logged. */
void reload_on_signal(struct daemon *daemon);

request_handler reload_handle_request;
