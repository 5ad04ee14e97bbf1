/* Programs that run beside the benchmark, and exchange lines with it on their standard input. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/bench.h"

int helper_start(struct helper *helper, const char *const *command, struct reason *why)
{
    int ends[2], r = 0;
    pid_t pid;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(why, "socketpair");
    pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        dup2(ends[1], STDIN_FILENO);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        execvp(command[0], (char *const *)command);
        _exit(EXIT_NOT_FOUND);
    }
    if (pid < 0) {
        r = fail_errno(why, "fork");
        close(ends[0]);
    } else {
        *helper = (struct helper){ command[0], pid, ends[0] };
    }
    close(ends[1]);
    return r;
}

int helper_send(const struct helper *helper, const char *line, struct reason *why)
{
    if (send(helper->socket, line, strlen(line), MSG_NOSIGNAL) < 0)
        return fail_errno(why, "%s", helper->name);
    return 0;
}

int helper_receive(const struct helper *helper, char *line, size_t size, struct reason *why)
{
    struct pollfd input = { .fd = helper->socket, .events = POLLIN };

    for (size_t length = 0; length < size; length++) {
        while (poll(&input, 1, 100) <= 0)
            if (clock_now() >= bench.deadline_ns)
                return fail(why, -ETIMEDOUT, "the run's time is up");
        if (read(helper->socket, &line[length], 1) != 1)
            return fail(why, -ECHILD, "%s has exited", helper->name);
        if (line[length] == '\n') {
            line[length] = '\0';
            return 0;
        }
    }
    return fail(why, -EMSGSIZE, "%s sent too long a line", helper->name);
}

int helper_stop(struct helper *helper, int64_t timeout_ns)
{
    int64_t deadline_ns = clock_now() + timeout_ns;
    int status = 0;

    if (!helper->pid)
        return 0;
    shutdown(helper->socket, SHUT_WR);
    while (waitpid(helper->pid, &status, WNOHANG) == 0) {
        if (clock_now() > deadline_ns)
            kill(helper->pid, SIGKILL);
        sleep_until(clock_now() + 10 * MSEC);
    }
    close(helper->socket);
    helper->pid = 0;
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NOT_FOUND)
        return -ENOENT;
    return status == 0 ? 0 : -ECHILD;
}
