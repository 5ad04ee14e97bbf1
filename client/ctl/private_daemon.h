/*
 * A gpuarbd for this process alone, in a temporary folder. Both go away with this process, however
 * it ends. One runs at a time; start it while the process has a single thread.
 */
#pragma once

#include <sys/types.h>

#include "base/reason.h"

/* NULL leaves each to gpuarbd's default. The machine's own config file is never read. */
struct daemon_settings {
    const char *backend;
    const char *policy;
    const char *config;
};

struct private_daemon {
    char socket[128];
    pid_t monitor; /* the child that runs gpuarbd and clears up after it */
    int log;
};

/* Returns once it listens. If it does not start, its log goes to standard error. */
int private_daemon_start(struct private_daemon *daemon, const struct daemon_settings *settings,
                         struct reason *why);

/* Copies what it has logged to standard error, to explain a failure. */
void private_daemon_show_log(const struct private_daemon *daemon);

void private_daemon_stop(struct private_daemon *daemon);
