/*
 * Chooses the daemon for a live replay or a scenario: the running daemon if it has the requested
 * back end and policy, and otherwise a private daemon that lasts for one run.
 */
#pragma once

#include <stdbool.h>

#include "client/ctl/private_daemon.h"

struct daemon_traits {
    char policy[16];
    char backend[16];
    bool preemption;
    int64_t max_blocking_ns;
};

/* The caller sets the first three members and leaves the rest zero. */
struct target_daemon {
    const char *named_socket; /* from --socket; NULL: search the default paths */
    struct daemon_settings settings;
    bool always_private;

    struct daemon_traits running; /* empty if no daemon is running */

    /* These describe the daemon in use, from target_daemon_acquire() until the release. */
    const char *socket;
    struct daemon_traits traits;
    bool is_private;
    struct private_daemon private_daemon;
};

/* Checks the value of a --backend option, which may be NULL. */
int target_daemon_check_backend(const char *backend, struct reason *why);

/* Looks for a running daemon. Finding none is an error only if the user named a socket. */
int target_daemon_find(struct target_daemon *target, struct reason *why);

/*
 * Picks the daemon for one run, and starts a private daemon if the running one does not suit or
 * may_share is false. A NULL policy accepts any. Call target_daemon_release() even on failure.
 */
int target_daemon_acquire(struct target_daemon *target, const char *policy, bool may_share,
                          struct reason *why);

/* Stops a private daemon. If the run failed, first copies that daemon's log to standard error. */
void target_daemon_release(struct target_daemon *target, bool failed);
