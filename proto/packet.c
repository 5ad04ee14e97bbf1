#include "proto/packet.h"

#include <limits.h>
#include <poll.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"

#define CONNECT_TIMEOUT_S 10

int packet_send(int socket, const void *data, size_t size, int fd)
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = { 0 };
    struct iovec part = { (void *)data, size };
    struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };

    if (fd >= 0) {
        struct cmsghdr header = {
            .cmsg_len = CMSG_LEN(sizeof(fd)),
            .cmsg_level = SOL_SOCKET,
            .cmsg_type = SCM_RIGHTS,
        };

        memcpy(control, &header, sizeof(header));
        memcpy(control + CMSG_LEN(0), &fd, sizeof(fd));
        message.msg_control = control;
        message.msg_controllen = sizeof(control);
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

static void collect_fds(struct msghdr *message, struct packet_fds *fds)
{
    fds->truncated = message->msg_flags & MSG_CTRUNC;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        size_t bytes = part->cmsg_len - CMSG_LEN(0);

        if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS) {
            memcpy(fds->fds + fds->count, CMSG_DATA(part), bytes);
            fds->count += bytes / sizeof(int);
        }
    }
}

ssize_t packet_receive(int socket, void *buffer, size_t capacity, struct packet_fds *fds)
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fds->fds))];
    struct iovec part = { buffer, capacity };
    struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
    const int flags = MSG_DONTWAIT | MSG_TRUNC | MSG_CMSG_CLOEXEC;
    ssize_t size;

    if (fds) {
        fds->count = 0;
        fds->truncated = false;
        message.msg_control = control;
        message.msg_controllen = sizeof(control);
    }
    size = recvmsg(socket, &message, flags);
    /* The kernel reports this once, before the peer's last packets. */
    if (size < 0 && errno == ECONNRESET)
        size = recvmsg(socket, &message, flags);
    if (size < 0)
        return -errno;
    if (fds)
        collect_fds(&message, fds);
    return size ? size : -EPIPE;
}

int packet_wait(int socket, short events, int64_t until)
{
    struct pollfd watched = { .fd = socket, .events = events };
    int ready;

    do {
        int64_t now = clock_now();
        struct timespec left = to_timespec(until > now ? until - now : 0);

        ready = ppoll(&watched, 1, until == NEVER ? NULL : &left, NULL);
    } while (ready < 0 && errno == EINTR);
    if (ready < 0)
        return -errno;
    return ready ? 0 : -ETIMEDOUT;
}

int socket_address(struct sockaddr_un *address, const char *path, struct reason *why)
{
    size_t length = strlen(path);

    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    if (length == 0 || length >= sizeof(address->sun_path))
        return fail(why, -ENAMETOOLONG, "a socket's path takes 1 to %zu bytes, not %zu: %s",
                    sizeof(address->sun_path) - 1, length, path);
    memcpy(address->sun_path, path, length);
    return 0;
}

bool user_socket_path(char *path, size_t size)
{
    const char *runtime = secure_getenv("XDG_RUNTIME_DIR");

    return runtime && *runtime &&
           (size_t)snprintf(path, size, "%s/gpuarb/gpuarbd.sock", runtime) < size;
}

static int connect_to(const char *path, struct reason *why)
{
    /* Connect() blocks if the backlog is full. */
    const struct timeval timeout = { .tv_sec = CONNECT_TIMEOUT_S };
    struct sockaddr_un address;
    int fd, r = socket_address(&address, path, why);

    if (r < 0)
        return r;
    fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fail_errno(why, "cannot create a socket");
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
    while (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
        if (errno != EINTR) {
            r = fail_errno(why, "cannot reach gpuarbd at %s", path);
            close(fd);
            return r;
        }
    }
    return fd;
}

int socket_connect(const char *path, struct reason *why)
{
    char user_path[PATH_MAX];

    if (!path)
        path = secure_getenv("GPUARB_SOCKET");
    if (path && *path)
        return connect_to(path, why);
    if (user_socket_path(user_path, sizeof(user_path))) {
        int fd = connect_to(user_path, why);

        if (fd != -ENOENT && fd != -ECONNREFUSED && fd != -EACCES)
            return fd;
    }
    return connect_to(SYSTEM_SOCKET, why);
}
