#include "daemon/state/process.h"

#include "base/closer.h"
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    RESERVED_DESCRIPTORS = 32
};

/* A new descriptor gets the lowest free number, so a high number means that few are left. */
bool process_fd_is_reserved(int fd)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           (rlim_t)fd + RESERVED_DESCRIPTORS >= limit.rlim_cur;
}

bool process_fds_ran_out(const struct packet_fds *fds)
{
    return fds->truncated || (fds->count && process_fd_is_reserved(fds->fds[0]));
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct child *child = handle->data;

    if (--child->open_handles == 0 && child->release)
        child->release(child);
}

static void on_exit_of(uv_process_t *handle, int64_t status, int signal)
{
    struct child *child = handle->data;

    if (child->exited)
        child->exited(child, status, signal);
    if (child->poll.data)
        uv_close((uv_handle_t *)&child->poll, on_handle_closed);
    close_later(child->socket);
    uv_close((uv_handle_t *)handle, on_handle_closed);
}

int child_spawn(struct child *child, uv_loop_t *loop, struct reason *why)
{
    char *arguments[] = { "gpuarbd", WORKER_FLAG, NULL };
    uv_stdio_container_t descriptors[WORKER_SOCKET + 1] = {
        [STDOUT_FILENO] = { UV_INHERIT_FD, .data.fd = STDERR_FILENO }, /* kernels can print */
        [STDERR_FILENO] = { UV_INHERIT_FD, .data.fd = STDERR_FILENO },
    };
    const uv_process_options_t options = {
        .file = "/proc/self/exe", /* the running version, even after an upgrade */
        .args = arguments,
        .exit_cb = on_exit_of,
        .stdio = descriptors,
        .stdio_count = ARRAY_SIZE(descriptors),
    };
    int ends[2] = { -1, -1 }, paired, r;

    /*
     * If socketpair() fails then uv_spawn() fails too, so both errors leave the handle in one
     * state.
     */
    paired = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -errno : 0;
    descriptors[WORKER_SOCKET] = (uv_stdio_container_t){ UV_INHERIT_FD, .data.fd = ends[1] };
    child->handle.data = child;
    child->open_handles = 1;
    child->socket = ends[0];
    r = uv_spawn(loop, &child->handle, &options);
    if (paired == 0)
        close(ends[1]);
    if (r == 0)
        return 0;

    if (paired == 0)
        close(ends[0]);
    else
        r = paired;
    uv_close((uv_handle_t *)&child->handle, on_handle_closed);
    return fail(why, surely_negative(r), "cannot start a worker: %s", uv_strerror(r));
}

int child_watch(struct child *child, uv_poll_cb on_readable)
{
    int r = uv_poll_init(child->handle.loop, &child->poll, child->socket);

    if (r < 0)
        return r;
    child->poll.data = child;
    child->open_handles++;
    return uv_poll_start(&child->poll, UV_READABLE, on_readable);
}

void child_kill(struct child *child)
{
    if (uv_is_active((uv_handle_t *)&child->handle)) /* otherwise its pid may have been reused */
        uv_process_kill(&child->handle, SIGKILL);
}

int process_watch_fd(uv_loop_t *loop, uv_poll_t *poll, int fd, uv_poll_cb on_readable)
{
    int r = fd < 0 ? -errno : uv_poll_init(loop, poll, fd);

    if (r == 0) {
        uv_poll_start(poll, UV_READABLE, on_readable);
        return fd;
    }
    if (fd >= 0)
        close(fd);
    errno = -r;
    return -1;
}
