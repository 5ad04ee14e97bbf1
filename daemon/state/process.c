#include "daemon/state/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/closer.h"
#include "base/pin.h"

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

static void on_sigchld(uv_signal_t *handle, int number)
{
    struct child *child = handle->data;
    int status;

    (void)number;
    if (waitpid(child->pid, &status, WNOHANG) != child->pid)
        return;
    child->is_running = false;
    if (child->exited)
        child->exited(child, WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                      WIFSIGNALED(status) ? WTERMSIG(status) : 0);
    if (child->poll.data)
        uv_close((uv_handle_t *)&child->poll, on_handle_closed);
    close_later(child->socket);
    uv_close((uv_handle_t *)handle, on_handle_closed);
}

/*
 * uv_spawn() would fork, and copying the daemon's page tables can take many milliseconds. The child
 * is /proc/self/exe, so it is the running version even after an upgrade.
 */
static int spawn_worker(pid_t *pid, int socket)
{
    char *arguments[] = { "gpuarbd", WORKER_FLAG, NULL };
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all, none;
    int r;

    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    r = posix_spawn_file_actions_adddup2(&actions, socket, WORKER_SOCKET);
    if (r == 0) /* kernels can print */
        r = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    if (r == 0)
        r = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (r == 0)
        r = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -r;
}

static int spawn_with_socket(struct child *child)
{
    int pinned_cpu = thread_pinned_cpu(), ends[2], r;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    thread_pin(NO_CPU); /* or the child would inherit the pin */
    r = spawn_worker(&child->pid, ends[1]);
    thread_pin(pinned_cpu);
    close(ends[1]);
    if (r < 0)
        close(ends[0]);
    else
        child->socket = ends[0];
    return r;
}

int child_spawn(struct child *child, uv_loop_t *loop, struct reason *why)
{
    int r;

    uv_signal_init(loop, &child->sigchld); /* cannot fail once the loop has been set up */
    child->sigchld.data = child;
    child->open_handles = 1;
    child->socket = -1;
    r = uv_signal_start(&child->sigchld, on_sigchld, SIGCHLD);
    if (r == 0)
        r = spawn_with_socket(child);
    child->is_running = r == 0;
    if (r == 0)
        return 0;
    uv_close((uv_handle_t *)&child->sigchld, on_handle_closed);
    return fail(why, surely_negative(r), "cannot start a worker: %s", uv_strerror(r));
}

int child_watch(struct child *child, uv_poll_cb on_readable)
{
    int r = uv_poll_init(child->sigchld.loop, &child->poll, child->socket);

    if (r < 0)
        return r;
    child->poll.data = child;
    child->open_handles++;
    return uv_poll_start(&child->poll, UV_READABLE, on_readable);
}

void child_kill(struct child *child)
{
    if (child->is_running)
        kill(child->pid, SIGKILL);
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
