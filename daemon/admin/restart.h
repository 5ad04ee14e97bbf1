/*
 * `gpuarbctl restart`. A restart costs hosted clients their jobs and buffers, so it can wait until
 * no client has any. The daemon schedules as usual while it waits.
 */
#pragma once

#include "daemon/connection/transport.h"

enum {
    EXIT_RESTART = 75, /* the units' RestartForceExitStatus */
};

struct restart {
    struct daemon *daemon;
    char **argv; /* NULL if the daemon cannot be restarted */
    bool pending;
    bool due; /* the event loop must now stop, and the next daemon start */
    int64_t asked_ns, forced_ns;
    uv_timer_t timer;

    /* A thread checks that the installed gpuarbd accepts the configuration. */
    uv_work_t check;
    bool checking;
    int64_t checked_ns;
    int check_result;
    struct reason check_failure;

    /* The request that waits for that check, if client is not NULL. */
    struct client *client;
    uint64_t tag;
    int64_t timeout_ns;
};

void restart_init(struct restart *restart, struct daemon *daemon, char **argv);
request_handler restart_handle_request;

/* Returns a message in the daemon's arena, or NULL if no restart is pending or memory is short. */
Gpuarb__PendingRestart *restart_describe(const struct client *asker);

/* Replaces this process with the installed gpuarbd. Returns only after an error. */
int restart_exec(char **argv, struct reason *why);
