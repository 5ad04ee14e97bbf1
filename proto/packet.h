/* Packets on a SOCK_SEQPACKET Unix socket, each with at most one descriptor. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>
#include <sys/un.h>

#include "base/reason.h"

enum {
    /* The kernel's limit. Room for all of them keeps it from closing any in the reader's time. */
    PACKET_FDS_MAX = 253
};

struct packet_fds {
    int fds[PACKET_FDS_MAX];
    size_t count;
    bool truncated; /* some were lost: the reader is out of descriptors */
};

/* Never blocks or raises SIGPIPE. fd is -1 for none. -EAGAIN when the socket is full. */
int packet_send(int socket, const void *data, size_t size, int fd);

/*
 * Never blocks. Returns the packet's full size, which is more than capacity if it was cut short;
 * -EAGAIN for none; -EPIPE when the peer has gone or sent an empty packet. The caller owns what is
 * in *fds, whatever comes back. With NULL, descriptors are discarded.
 */
ssize_t packet_receive(int socket, void *buffer, size_t capacity, struct packet_fds *fds);

/* Blocks until one of the poll events, a hang-up or the instant. -ETIMEDOUT for the last. */
int packet_wait(int socket, short events, int64_t until);

int socket_address(struct sockaddr_un *address, const char *path, struct reason *why);

#define SYSTEM_SOCKET "/run/gpuarb/gpuarbd.sock"

/* The socket of a daemon that the user runs; false without $XDG_RUNTIME_DIR. */
bool user_socket_path(char *path, size_t size);

/*
 * Connects to path, or where it is NULL to $GPUARB_SOCKET, else the user's socket, else the
 * system's. Returns the descriptor.
 */
int socket_connect(const char *path, struct reason *why);
