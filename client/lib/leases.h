/* Leases: jobs that run in the caller's own GPU context. */
#pragma once

#include "client/lib/call.h"

int lease_options_check(const struct gpuarb_lease_options *options, int64_t now,
                        struct reason *why);

/* Opens a queue that has a lease page. As with call_for_reply(), call->reply gets the Granted. */
int leases_open_queue(gpuarb_client *client, struct client_call *call, Gpuarb__Contract *contract,
                      struct reason *why);
