/* The daemon's socket. Anybody who can reach it may connect; rules and quotas do the rest. */
#pragma once

#include <limits.h>

#include "daemon/server/server.h"

struct listener {
    char path[PATH_MAX];
    int fd;
    int spare_fd; /* given up to turn a client away when there are no others */
    uv_poll_t poll;
};

int listener_open(struct listener *listener, struct server *server, struct reason *why);

/* The struct must outlive the loop's next run. */
void listener_close(struct listener *listener);
