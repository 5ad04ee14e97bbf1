#include "daemon/state/process.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    RESERVED_DESCRIPTORS = 32
};

/* A new descriptor gets the lowest free number, so a high one means that few are left. */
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

int process_spawn_worker(uv_loop_t *loop, uv_process_t *process, uv_exit_cb on_exit,
                         uv_close_cb on_failed, struct reason *why)
{
    char *arguments[] = { "gpuarbd", WORKER_FLAG, NULL };
    uv_stdio_container_t descriptors[WORKER_SOCKET + 1] = {
        [STDOUT_FILENO] = { UV_INHERIT_FD, .data.fd = STDERR_FILENO }, /* kernels can print */
        [STDERR_FILENO] = { UV_INHERIT_FD, .data.fd = STDERR_FILENO },
    };
    const uv_process_options_t options = {
        .file = "/proc/self/exe", /* this very version, even after an upgrade */
        .args = arguments,
        .exit_cb = on_exit,
        .stdio = descriptors,
        .stdio_count = ARRAY_SIZE(descriptors),
    };
    int ends[2] = { -1, -1 }, paired, r;

    /* Without the socket uv_spawn() fails too, which leaves the handle in the one failed state. */
    paired = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -errno : 0;
    descriptors[WORKER_SOCKET] = (uv_stdio_container_t){ UV_INHERIT_FD, .data.fd = ends[1] };
    r = uv_spawn(loop, process, &options);
    if (paired == 0)
        close(ends[1]);
    if (r == 0)
        return ends[0];

    if (paired == 0)
        close(ends[0]);
    else
        r = paired;
    uv_close((uv_handle_t *)process, on_failed);
    return fail(why, surely_negative(r), "cannot start a worker: %s", uv_strerror(r));
}
