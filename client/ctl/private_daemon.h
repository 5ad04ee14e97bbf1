/*
 * Runs a gpuarbd for this process alone, with its socket in a temporary folder. The daemon and the
 * folder go away when this process ends, even by a signal. Only one private daemon can run at a
 * time, and it must be started while the process has a single thread.
 */
#pragma once

#include <sys/types.h>

#include "base/reason.h"

/* A NULL member keeps gpuarbd's default. The machine's own config file is never read. */
struct daemon_settings {
    const char *backend;
    const char *policy;
    const char *config;
};

struct private_daemon {
    char socket[128];
    pid_t monitor; /* the child that runs gpuarbd and cleans up after it */
    int log;
    struct reason last_line; /* of the log, after a failure to start */
};

/* Returns when the daemon is listening. If it fails to start, its log goes to standard error. */
int private_daemon_start(struct private_daemon *daemon, const struct daemon_settings *settings,
                         struct reason *why);

/* Copies the end of the daemon's log to standard error, to explain a failure. */
void private_daemon_show_log(const struct private_daemon *daemon);

void private_daemon_stop(struct private_daemon *daemon);
