#include "client/ctl/private_daemon.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/text.h"
#include "proto/packet.h"

#define START_TIMEOUT_S 120 /* a driver's first start on a machine with many GPUs is slow */
#define STOP_TIMEOUT_S 10
#define LOG_TAIL_BYTES 4096
#define FOLDER_MAX 96 /* short enough that the socket's path fits in a sockaddr_un */

static const int fatal_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM };
static volatile sig_atomic_t current_monitor;

/*
 * The monitor is a child process that runs gpuarbd. Even if its parent is killed with SIGKILL, the
 * monitor lives on for long enough to stop gpuarbd and remove the temporary folder.
 */

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    remove(path);
    return 0;
}

static void remove_folder(const char *folder)
{
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void exec_sibling(char *const *arguments)
{
    char self[PATH_MAX] = "", path[PATH_MAX + 16];
    const char *slash =
        readlink("/proc/self/exe", self, PATH_MAX - 1) > 0 ? strrchr(self, '/') : NULL;

    if (slash) {
        snprintf(path, sizeof(path), "%.*s/%s", (int)(slash - self), self, arguments[0]);
        execv(path, arguments);
    }
}

static _Noreturn void exec_daemon(const struct private_daemon *daemon,
                                  const struct daemon_settings *settings)
{
    const char *options[][2] = {
        { "--socket", daemon->socket },
        { "--config", settings->config },
        { "--backend", settings->backend },
        { "--policy", settings->policy },
    };
    char *arguments[2 * ARRAY_SIZE(options) + 2] = { "gpuarbd" }, **next = arguments + 1;
    sigset_t none;

    for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
        if (options[i][1]) {
            *next++ = (char *)options[i][0];
            *next++ = (char *)options[i][1];
        }
    }
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    unsetenv("NOTIFY_SOCKET"); /* this daemon must not report to our systemd unit */
    exec_sibling(arguments);
    execvp(arguments[0], arguments);
    dprintf(STDERR_FILENO, "cannot run gpuarbd from beside gpuarbctl or from PATH: %s\n",
            strerror(errno));
    _exit(EXIT_FAILURE);
}

/*
 * Returns when the daemon has ended. If the monitor gets a fatal signal, it sends the daemon
 * SIGTERM, and SIGKILL after STOP_TIMEOUT_S.
 */
static void watch_daemon(pid_t pid, const sigset_t *watched)
{
    int stop_signal = SIGTERM;

    while (waitpid(pid, NULL, WNOHANG) == 0) {
        int number = sigwaitinfo(watched, NULL);

        if (number < 0 || number == SIGCHLD)
            continue;
        kill(pid, number == SIGALRM ? SIGKILL : stop_signal);
        if (stop_signal)
            alarm(STOP_TIMEOUT_S);
        stop_signal = 0;
    }
}

/* The monitor's main function. The watched signals must be blocked when it is called. */
static _Noreturn void run_monitor(const struct private_daemon *daemon,
                                  const struct daemon_settings *settings, const char *folder,
                                  const sigset_t *watched)
{
    struct reason unused;
    pid_t pid;

    setpgid(0, 0); /* so that signals to the parent's process group miss the monitor */
    dup2(daemon->log, STDOUT_FILENO);
    dup2(daemon->log, STDERR_FILENO);
    if (child_fork(&pid, SIGTERM, &unused) == 0 && pid == 0)
        exec_daemon(daemon, settings);
    if (pid > 0)
        watch_daemon(pid, watched);
    remove_folder(folder);
    _exit(EXIT_SUCCESS);
}

/* The rest of this file runs in the monitor's parent. */

static void stop_monitor(void)
{
    pid_t monitor = current_monitor;

    /* Other children inherit our signal handler. In them waitpid() fails, so they do nothing. */
    if (monitor && waitpid(monitor, NULL, WNOHANG) == 0)
        child_stop(&monitor, SIGTERM);
    current_monitor = 0;
}

/* Stops the daemon before dying, so that nothing is left when the shell's prompt returns. */
static void end_by_signal(int number)
{
    stop_monitor();
    raise(number);
}

static void catch_fatal_signals(const sigset_t *watched)
{
    struct sigaction action = { .sa_mask = *watched, .sa_flags = SA_RESETHAND }, old;

    action.sa_handler = end_by_signal;
    for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
        if (sigaction(fatal_signals[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(fatal_signals[i], &action, NULL);
}

static int make_folder(char *folder, struct reason *why)
{
    const char *parent = getenv("TMPDIR");

    if (!parent || *parent != '/' || strlen(parent) + sizeof("/gpuarb-XXXXXX") > FOLDER_MAX)
        parent = "/tmp";
    snprintf(folder, FOLDER_MAX, "%s/gpuarb-XXXXXX", parent);
    return mkdtemp(folder) ? 0 : fail_errno(why, "cannot make a folder in %s", parent);
}

static int write_config(const char *path, struct reason *why)
{
    FILE *file = fopen(path, "wxe");

    if (!file)
        return fail_errno(why, "cannot create %s", path);
    fputs("{\"log_level\": \"warning\"}\n", file);
    return fclose(file) == 0 ? 0 : fail_errno(why, "cannot write %s", path);
}

static int start_monitor(struct private_daemon *daemon, struct daemon_settings settings,
                         const sigset_t *watched, struct reason *why)
{
    char folder[FOLDER_MAX], config[FOLDER_MAX + 16];
    int r = make_folder(folder, why);

    if (r < 0)
        return r;
    snprintf(daemon->socket, sizeof(daemon->socket), "%s/socket", folder);
    if (!settings.config) {
        snprintf(config, sizeof(config), "%s/config.json", folder);
        settings.config = config;
        r = write_config(config, why);
    }
    if (r == 0)
        r = child_fork(&daemon->monitor, SIGTERM, why);
    if (r == 0 && daemon->monitor == 0)
        run_monitor(daemon, &settings, folder, watched);
    if (r < 0)
        remove_folder(folder);
    else
        current_monitor = daemon->monitor;
    return r;
}

static int wait_until_listening(const struct private_daemon *daemon, struct reason *why)
{
    int64_t deadline_ns = clock_now() + START_TIMEOUT_S * SEC;
    int fd;

    while ((fd = socket_connect(daemon->socket, why)) < 0) {
        if (waitpid(daemon->monitor, NULL, WNOHANG) != 0) {
            current_monitor = 0;
            return fail(why, -ECHILD, "the private gpuarbd did not start");
        }
        if (clock_now() > deadline_ns)
            return fail(why, -ETIMEDOUT, "the private gpuarbd was not ready after %d s",
                        START_TIMEOUT_S);
        sleep_until(clock_now() + 5 * MSEC);
    }
    close(fd);
    return 0;
}

/* Returns the end of the log, without its last newline. */
static char *read_log(const struct private_daemon *daemon, char text[LOG_TAIL_BYTES])
{
    off_t end = lseek(daemon->log, 0, SEEK_END), room = LOG_TAIL_BYTES - 1;
    ssize_t size = pread(daemon->log, text, (size_t)room, MAX(end - room, 0));

    text[size > 0 ? size - (text[size - 1] == '\n') : 0] = '\0';
    return text;
}

int private_daemon_start(struct private_daemon *daemon, const struct daemon_settings *settings,
                         struct reason *why)
{
    sigset_t watched, old;
    int r;

    *daemon = (struct private_daemon){ .log = memfd_create("gpuarbd-log", MFD_CLOEXEC) };
    if (daemon->log < 0)
        return fail_errno(why, "cannot create a log for gpuarbd");
    fcntl(daemon->log, F_SETFL, O_APPEND);

    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    sigaddset(&watched, SIGALRM);
    for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
        sigaddset(&watched, fatal_signals[i]);
    sigprocmask(SIG_BLOCK, &watched, &old);
    catch_fatal_signals(&watched);
    r = start_monitor(daemon, *settings, &watched, why);
    sigprocmask(SIG_SETMASK, &old, NULL);

    if (r == 0)
        r = wait_until_listening(daemon, why);
    if (r < 0) {
        char text[LOG_TAIL_BYTES];
        const char *newline = strrchr(read_log(daemon, text), '\n');

        private_daemon_show_log(daemon);
        private_daemon_stop(daemon);
        reason_set(&daemon->last_line, "%s", newline ? newline + 1 : text);
    }
    return r;
}

void private_daemon_show_log(const struct private_daemon *daemon)
{
    char text[LOG_TAIL_BYTES], *rest = read_log(daemon, text);

    for (char *line; (line = strsep(&rest, "\n"));)
        if (*line)
            fprintf(stderr, "%s\n", text_make_plain(line));
}

void private_daemon_stop(struct private_daemon *daemon)
{
    stop_monitor();
    close(daemon->log);
    *daemon = (struct private_daemon){ .log = -1 };
}
