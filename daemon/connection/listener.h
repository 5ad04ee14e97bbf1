/* The daemon's socket. Anybody who can reach it may connect; rules and quotas do the rest. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <uv.h>

#include "base/reason.h"

struct daemon;

struct listener {
    char path[PATH_MAX];
    bool inherited; /* from the service manager, which keeps it open after us */
    int fd;
    int spare_fd; /* given up to turn a client away when there are no others */
    uv_poll_t poll;
};

int listener_open(struct listener *listener, struct daemon *daemon, struct reason *why);

/* Harmless a second time. The struct must outlive the loop's next run. */
void listener_close(struct listener *listener);
