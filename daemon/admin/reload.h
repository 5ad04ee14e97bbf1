/* Puts a changed configuration into force while clients stay connected. A mistake changes nothing.
 */
#pragma once

#include "daemon/request.h"

/* For a signal: the outcome goes to the log alone. */
void server_reload(struct server *server);

request_handler handle_reload;
