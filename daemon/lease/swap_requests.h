/* The requests with which a gate reports its program's movable memory, and asks for room. */
#pragma once

#include "daemon/connection/transport.h"

request_handler swap_handle_report;
request_handler swap_handle_ask;

/* Call this for a dropped client. Its program is then no longer swappable, or no longer asking. */
void swap_forget_client(struct client *client);
