/* A listening socket. Any process may connect; rules and quotas limit what it can do. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "daemon/state/daemon.h"

struct listener {
    char path[PATH_MAX];
    char class_name[NAME_MAX_BYTES + 1]; /* empty for the daemon's main socket */
    bool inherited;   /* the service manager passed the socket, and keeps it open after we exit */
    struct stat file; /* the file that this daemon must remove when it stops; zero if none */
    int fd;
    int spare_fd; /* closed to make room for rejecting a client when descriptors run out */
    uv_poll_t poll;
};

/* The first opens the main socket, and the second the one at listener->path. */
int listener_open(struct listener *listener, struct daemon *daemon, struct reason *why);

/* Accepts no more clients, and leaves them waiting for the next daemon instead of refusing them. */
void listener_suspend(struct listener *listener);

/* Leaves the socket to the daemon that this process is about to execute. */
void listener_pass_on(const struct listener *listener);
int listener_open_path(struct listener *listener, struct daemon *daemon, struct reason *why);

/* May be called twice. The struct must stay valid until the event loop has run again, and has
 * called closed(), if that is not NULL. */
void listener_close(struct listener *listener, uv_close_cb closed);
