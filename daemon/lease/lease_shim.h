/* A process's leases on one place, from each outermost acquire of its locks to the release. */
#pragma once

#include "daemon/connection/client.h"
#include "daemon/lease/shim.h"

int shim_lease_open(const struct shim *shim, struct client *client, unsigned place,
                    uint64_t *handle, struct reason *why);

/* state has the tickets for this place alone. Answers them, now or later, unless it fails. */
int shim_lease_follow(struct client *client, uint64_t handle, const struct shim_state *state,
                      struct reason *why);
