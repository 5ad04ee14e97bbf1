/* Packets on a SOCK_SEQPACKET Unix socket, each with at most one descriptor. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>
#include <sys/un.h>

#include "base/reason.h"

enum {
    /*
     * The most descriptors that the kernel passes in one packet. If the reader had room for fewer,
     * the kernel would close the rest inside recvmsg(), and closing a hostile descriptor can block.
     */
    PACKET_FDS_MAX = 253
};

struct packet_fds {
    int fds[PACKET_FDS_MAX];
    size_t count;
    bool truncated; /* some descriptors were lost, because the reader has too many open */
};

/* Never blocks or raises SIGPIPE. fd is -1 for none. Returns -EAGAIN when the socket is full. */
int packet_send(int socket, const void *data, size_t size, int fd);

/*
 * Never blocks. Returns the packet's full size, which exceeds capacity if it was truncated. Returns
 * -EAGAIN if there is no packet, and -EPIPE if the peer has gone or sent an empty one. The caller
 * owns the descriptors in *fds even after an error. If fds is NULL, they are discarded.
 */
ssize_t packet_receive(int socket, void *buffer, size_t capacity, struct packet_fds *fds);

/* Blocks until one of the poll events or a hang-up, or returns -ETIMEDOUT at `until`. */
int packet_wait(int socket, short events, int64_t until);

int socket_address(struct sockaddr_un *address, const char *path, struct reason *why);

#define SYSTEM_SOCKET "/run/gpuarb/gpuarbd.sock"

/* Gives the socket of a daemon that the user runs. Returns false without $XDG_RUNTIME_DIR. */
bool user_socket_path(char *path, size_t size);

/*
 * Connects to path and returns the descriptor. If path is NULL, uses $GPUARB_SOCKET if that is set,
 * and otherwise tries the user's socket and then the system's.
 */
int socket_connect(const char *path, struct reason *why);
