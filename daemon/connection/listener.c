#include "daemon/connection/listener.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/closer.h"
#include "base/folder.h"
#include "daemon/connection/transport.h"
#include "daemon/state/process.h"

/* In $LISTEN_FDNAMES, this says that the socket comes from this process's previous daemon. */
#define OWN_SOCKET "gpuarbd-restart"

enum {
    ACCEPTS_PER_TURN = 4 /* identifying a client can take a tenth of a millisecond */
};

static int open_spare(void)
{
    return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

/*
 * Accepts and rejects a connection when descriptors have run out. Otherwise the listening socket
 * would stay readable, and the client would wait for ever.
 */
static void reject_one(struct listener *listener)
{
    int fd;

    if (listener->spare_fd >= 0)
        close(listener->spare_fd);
    listener->spare_fd = -1;
    fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0)
        client_reject(fd, -EMFILE, &(struct reason){ OUT_OF_DESCRIPTORS });
}

static void on_connections(uv_poll_t *handle, int status, int events)
{
    struct listener *listener = container_of(handle, struct listener, poll);

    (void)status;
    (void)events;
    if (listener->spare_fd < 0)
        listener->spare_fd = open_spare();
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK), r;
        struct reason why;

        if (fd < 0) {
            if (errno == EMFILE || errno == ENFILE)
                reject_one(listener);
            return;
        }
        r = client_accept(handle->loop->data, fd, listener->class_name, &why);
        if (r < 0)
            client_reject(fd, r, &why);
    }
}

static void choose_path(struct listener *listener, const char *configured)
{
    const char *path = configured ? configured : getenv("GPUARB_SOCKET");

    if (path && *path)
        snprintf(listener->path, sizeof(listener->path), "%s", path);
    else if (geteuid() == 0 || !user_socket_path(listener->path, sizeof(listener->path)))
        snprintf(listener->path, sizeof(listener->path), "%s", SYSTEM_SOCKET);
}

static bool path_leads_to(const char *path, const struct stat *file)
{
    struct stat now;

    return lstat(path, &now) == 0 && now.st_dev == file->st_dev && now.st_ino == file->st_ino;
}

/*
 * Returns a descriptor that holds the lock. A holder removes the file before it lets go, so a lock
 * on a file that is no longer at the path also means that another daemon came first.
 */
static int take_lock(const char *lock_path, const char *path, struct reason *why)
{
    int fd = open(lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    struct stat file;

    if (fd < 0)
        return fail_errno(why, "cannot listen on %s: cannot create its lock file", path);
    if (flock(fd, LOCK_EX | LOCK_NB) == 0 && fstat(fd, &file) == 0 &&
        path_leads_to(lock_path, &file))
        return fd;
    close(fd);
    return fail(why, -EADDRINUSE, "another daemon is starting to listen on %s", path);
}

/* Removes any socket that a dead daemon left at the path. */
static int clear_path(const char *path, struct reason *why)
{
    struct stat status;
    int fd;

    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return fail(why, -EEXIST, "%s exists and is not a socket", path);
    fd = socket_connect(path, why);
    if (fd >= 0) {
        close(fd);
        return fail(why, -EADDRINUSE, "another daemon is listening on %s", path);
    }
    if (fd != -ECONNREFUSED)
        return fail(why, fd, "the socket %s is in the way: %s", path, strerror(-fd));
    return unlink(path) < 0 ? fail_errno(why, "cannot remove the old socket %s", path) : 0;
}

static int bind_and_listen(struct listener *listener, const struct sockaddr_un *address,
                           struct reason *why)
{
    int fd, r = clear_path(listener->path, why);
    mode_t mask;

    if (r < 0)
        return r;

    fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return fail_errno(why, "cannot create a socket");
    mask = umask(0111);
    r = bind(fd, (const struct sockaddr *)address, sizeof(*address));
    umask(mask);
    if (r == 0 && lstat(listener->path, &listener->file) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    r = fail_errno(why, "cannot listen on %s", listener->path);
    close(fd);
    return r;
}

/*
 * A socket that is bound but not yet listening looks like a dead daemon's. Without the lock, two
 * daemons that start together could each remove the other's socket, and both would serve.
 */
static int create_socket(struct listener *listener, struct reason *why)
{
    char lock_path[PATH_MAX + sizeof(".lock")];
    struct sockaddr_un address;
    int lock, fd, r = socket_address(&address, listener->path, why);

    if (r == 0)
        r = folder_make_for(listener->path, why);
    if (r < 0)
        return r;
    snprintf(lock_path, sizeof(lock_path), "%s.lock", listener->path);
    lock = take_lock(lock_path, listener->path, why);
    if (lock < 0)
        return lock;
    fd = bind_and_listen(listener, &address, why);
    unlink(lock_path);
    close(lock);
    return fd;
}

static int create_main_socket(struct listener *listener, const char *configured, struct reason *why)
{
    int fd;

    choose_path(listener, configured);
    fd = create_socket(listener, why);
    if (fd == -EACCES && strcmp(listener->path, SYSTEM_SOCKET) == 0)
        reason_prefix(why, "to run a daemon of your own, set GPUARB_SOCKET to a path that you can "
                           "write, because the default is the system service's");
    return fd;
}

static int inherit_socket(struct listener *listener, int count, struct reason *why)
{
    const int fd = SD_LISTEN_FDS_START;
    struct sockaddr_un address = { 0 };
    socklen_t size = sizeof(address);

    if (count != 1 || sd_is_socket_unix(fd, SOCK_SEQPACKET, true, NULL, 0) <= 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0 || !*address.sun_path)
        return fail(why, -EINVAL,
                    "the service manager must pass one socket, as ListenSequentialPacket=PATH");
    snprintf(listener->path, sizeof(listener->path), "%.*s", (int)sizeof(address.sun_path),
             address.sun_path);
    return fd;
}

static int find_socket(struct listener *listener, const char *configured, struct reason *why)
{
    const char *names = getenv("LISTEN_FDNAMES");
    bool own = names && strcmp(names, OWN_SOCKET) == 0;
    int passed = sd_listen_fds(true), fd;

    if (!passed)
        return create_main_socket(listener, configured, why);
    fd = inherit_socket(listener, passed, why);
    listener->inherited = !own;
    if (fd >= 0 && own)
        lstat(listener->path, &listener->file);
    if (fd < 0 || !configured || strcmp(configured, listener->path) == 0)
        return fd;
    if (!own)
        return fail(why, -EINVAL, "the configured socket is %s, but the service manager passed %s",
                    configured, listener->path);
    unlink(listener->path);
    close(fd);
    return create_main_socket(listener, configured, why);
}

static int watch(struct listener *listener, struct daemon *daemon, int fd, struct reason *why)
{
    listener->fd = fd;
    if (fd < 0)
        return fd;
    if (process_watch_fd(&daemon->loop, &listener->poll, listener->fd, on_connections) < 0)
        return fail(why, -ENOMEM, "cannot watch %s", listener->path);
    listener->spare_fd = open_spare();
    return 0;
}

int listener_open_path(struct listener *listener, struct daemon *daemon, struct reason *why)
{
    return watch(listener, daemon, create_socket(listener, why), why);
}

int listener_open(struct listener *listener, struct daemon *daemon, struct reason *why)
{
    return watch(listener, daemon, find_socket(listener, daemon->config->socket, why), why);
}

/*
 * Another daemon may have bound the path since this daemon's socket was removed or renamed. An open
 * socket holds its inode, so no other file can have the same number.
 */
static bool owns_path(const struct listener *listener)
{
    return path_leads_to(listener->path, &listener->file);
}

void listener_suspend(struct listener *listener)
{
    uv_poll_stop(&listener->poll);
}

void listener_pass_on(const struct listener *listener)
{
    char pid[16];

    if (dup2(listener->fd, SD_LISTEN_FDS_START) < 0)
        return;
    fcntl(SD_LISTEN_FDS_START, F_SETFD, 0);
    snprintf(pid, sizeof(pid), "%d", getpid());
    setenv("LISTEN_PID", pid, true);
    setenv("LISTEN_FDS", "1", true);
    setenv("LISTEN_FDNAMES", OWN_SOCKET, true);
}

void listener_close(struct listener *listener, uv_close_cb closed)
{
    if (listener->fd < 0)
        return;
    if (owns_path(listener))
        unlink(listener->path);
    uv_close((uv_handle_t *)&listener->poll, closed);
    close_later(listener->fd);
    close_later(listener->spare_fd);
    listener->fd = -1;
}
