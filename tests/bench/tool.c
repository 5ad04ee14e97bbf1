/* Runs the other programs that rows need. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memfd.h"
#include "tests/bench/bench.h"

static int run_into(int output, const char *const *command, struct reason *why)
{
    int status;
    pid_t pid = fork();

    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(output, STDOUT_FILENO);
        execvp(command[0], (char *const *)command);
        _exit(EXIT_NOT_FOUND);
    }
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return fail_errno(why, "%s", command[0]);
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NOT_FOUND)
        return fail(why, -ENOENT, "%s, or something that it needs, is not installed", command[0]);
    return status == 0 ? 0 : fail(why, -ECHILD, "%s %s failed", command[0], command[1]);
}

int tool_read(const char *const *command, char **printed, struct reason *why)
{
    int output = memfd_create("output", MFD_CLOEXEC);
    void *text = NULL;
    int r;

    if (output < 0)
        return fail_errno(why, "memfd_create");
    r = run_into(output, command, why);
    if (r == 0 && printed)
        r = memfd_read(output, (size_t)lseek(output, 0, SEEK_END), &text, why);
    if (r == 0 && printed)
        *printed = text;
    close(output);
    return r;
}

int tool_run(const char *const *command, cJSON **printed, struct reason *why)
{
    char *text = NULL;
    int r = tool_read(command, printed ? &text : NULL, why);

    if (r == 0 && printed) {
        *printed = cJSON_Parse(text);
        r = *printed ? 0 : fail(why, -EPROTO, "%s printed no JSON", command[0]);
    }
    free(text);
    return r;
}
