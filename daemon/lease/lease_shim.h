/*
 * Turns one process's locks on one place (a device, or some of its CUs) into leases. A lease lasts
 * from the outermost acquire to the matching release.
 */
#pragma once

#include "daemon/connection/client.h"
#include "daemon/lease/shim.h"

int shim_lease_open(const struct shim *shim, struct client *client, unsigned place,
                    uint64_t *handle, struct reason *why);

/*
 * Updates the lease to match state, which has the tickets for this place only. The tickets are
 * answered now or later, unless this returns an error.
 */
int shim_lease_follow(struct client *client, uint64_t handle, const struct shim_state *state,
                      struct reason *why);
