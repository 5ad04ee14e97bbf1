#include "base/child.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int child_fork(pid_t *pid, int death_signal, struct reason *why)
{
    pid_t parent = getpid();

    fflush(NULL); /* Otherwise the child could write the parent's buffered output again. */
    *pid = fork();
    if (*pid < 0) {
        *pid = 0;
        return fail_errno(why, "cannot start a process");
    }
    if (*pid == 0) {
        prctl(PR_SET_PDEATHSIG, death_signal);
        if (getppid() != parent) /* The parent died before prctl() took effect. */
            raise(death_signal);
    }
    return 0;
}

bool child_has_ended(pid_t *pid, int *status)
{
    if (!*pid || waitpid(*pid, status, WNOHANG) != *pid)
        return false;
    *pid = 0;
    return true;
}

void child_stop(pid_t *pid, int signal_number)
{
    if (!*pid)
        return;
    kill(*pid, signal_number);
    while (waitpid(*pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    *pid = 0;
}
