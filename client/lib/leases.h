/* Jobs in the caller's own GPU context. */
#pragma once

#include "client/lib/call.h"

/* As call_for_reply() for a Contract. The reply is a Granted. */
int leases_open_queue(gpuarb_client *client, struct client_call *call, Gpuarb__Contract *contract,
                      struct reason *why);
