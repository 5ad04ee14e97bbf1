/* Starts worker processes, and watches and reserves descriptors. */
#pragma once

#include <uv.h>

#include "daemon/link/link.h"
#include "proto/packet.h"

/*
 * A process that runs this executable as a worker. The owner sets the callbacks, and leaves the
 * other members zero.
 */
struct child {
    pid_t pid;
    bool is_running; /* it has not been reaped, so the pid is still its own */
    uv_signal_t sigchld;
    uv_poll_t poll; /* poll.data points to the child once child_watch() has been called */
    unsigned open_handles;
    int socket; /* the daemon's end, which is closed after exited() returns */

    /* These are optional. release() is called last, even if child_spawn() failed. */
    void (*exited)(struct child *child, int64_t status, int signal);
    void (*release)(struct child *child);
};

/* The child inherits only its end of the socket, and the log. */
int child_spawn(struct child *child, uv_loop_t *loop, struct reason *why);
int child_watch(struct child *child, uv_poll_cb on_readable);
void child_kill(struct child *child);

/* The last few descriptors are reserved for starting workers. Close such a descriptor at once. */
bool process_fd_is_reserved(int fd);

/* Whether a packet's descriptors were lost, or must be closed, because too few are free. */
bool process_fds_ran_out(const struct packet_fds *fds);

#define OUT_OF_DESCRIPTORS "gpuarbd is out of descriptors"

/*
 * Calls on_readable whenever fd is readable, and returns fd. On failure, or if fd is -1 with errno
 * set, this closes fd and returns -1 with errno set.
 */
int process_watch_fd(uv_loop_t *loop, uv_poll_t *poll, int fd, uv_poll_cb on_readable);
