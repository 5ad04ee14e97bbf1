/*
 * The daemon's side of the kernel module. A process that takes the module's locks becomes a client
 * of its own tenant, with no socket. Nothing here has any effect unless the module is loaded.
 */
#pragma once

#include "daemon/connection/client.h"

struct shim {
    struct daemon *daemon;
    int control; /* the module's control device; -1 until it is open */
    uv_poll_t poll;
    int dev_watch; /* an inotify descriptor that waits for the control device to appear */
    uv_poll_t dev_poll;

    struct lock_target places[SHIM_LOCKS];
    unsigned place_of[SHIM_LOCKS]; /* locks with the same CUs share the first such lock's place */
    struct map callers;            /* by the module's id for the process */
};

/* Serves the locks only on the system socket, or if the configuration has "locks". */
int shim_open(struct shim *shim, struct daemon *daemon, const char *socket_path,
              struct reason *why);

/* Lets all waiting processes proceed. The struct must stay valid until the loop has run again. */
void shim_close(struct shim *shim);

/* Ends the wait of each ticket that is not 0, with this result. */
void shim_answer(const struct shim *shim, const __u64 tickets[SHIM_LOCKS], int result);
bool shim_is_running(const struct shim *shim, __u64 process);

/*
 * lease_shim.c turns one process's locks on one place (a device, or some of its CUs) into leases. A
 * lease lasts from the outermost acquire to the matching release.
 */
int shim_lease_open(const struct shim *shim, struct client *client, unsigned place,
                    uint64_t *handle, struct reason *why);

/*
 * Updates the lease to match state, which has the tickets for this place only. The tickets are
 * answered now or later, unless this returns an error.
 */
int shim_lease_follow(struct client *client, uint64_t handle, const struct shim_state *state,
                      struct reason *why);
