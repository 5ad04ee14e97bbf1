/* Leases: jobs that run in the caller's own GPU context. */
#pragma once

#include "client/lib/call.h"

/* Opens a queue that has a lease page. As with call_for_reply(), call->reply gets the Granted. */
int leases_open_queue(gpuarb_client *client, struct client_call *call, Gpuarb__Contract *contract,
                      struct reason *why);
