#pragma once

#include "daemon/connection/long_reply.h"

/* Adds the memory of the tenant's gated programs to a Status. */
void status_add_gated_memory(struct long_reply *reply, const struct tenant *tenant);
