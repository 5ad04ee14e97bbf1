/* Puts a changed configuration into force while clients stay connected. A mistake changes nothing.
 */
#pragma once

#include "daemon/connection/handler.h"

/* For a signal: the outcome goes to the log alone. */
void reload_on_signal(struct daemon *daemon);

request_handler reload_handle_request;
