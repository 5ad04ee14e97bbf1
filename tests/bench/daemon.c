#include <ctype.h>
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/bench.h"

static char folder[] = "/tmp/gpuarb-bench.XXXXXX";
static char config[sizeof(folder) + 16];

/* Otherwise the daemon would read the machine's own configuration. No worker ends in mid-trial. */
static int write_config(struct reason *why)
{
    FILE *file;

    snprintf(config, sizeof(config), "%s/config.json", folder);
    file = fopen(config, "we");
    if (!file)
        return fail_errno(why, "%s", config);
    fprintf(file,
            "{\"log_level\": \"warning\", \"worker_idle\": \"10min\", \"rules\": ["
            "{\"user\": \"%d\", \"weight\": 75}, {\"user\": \"%d\", \"weight\": 25}]}\n",
            UID_OF_WEIGHT_75, UID_OF_WEIGHT_25);
    return fclose(file) == 0 ? 0 : fail_errno(why, "%s", config);
}

static bool has_exited(void)
{
    if (bench.daemon && waitpid(bench.daemon, NULL, WNOHANG) != 0)
        bench.daemon = 0;
    return !bench.daemon;
}

static int ask_for_device(struct reason *why)
{
    struct gpuarb_options options = GPUARB_INIT(gpuarb_options, .socket = bench.socket);
    gpuarb_client *client;
    int r;

    while (gpuarb_connect(&options, &client) < 0) {
        if (has_exited() || clock_now() > bench.deadline_ns)
            return fail(why, -ECHILD, "gpuarbd did not start");
        sleep_until(clock_now() + 10 * MSEC);
    }
    bench.device.size = sizeof(bench.device);
    r = gpuarb_device_get(client, 0, &bench.device);
    if (r < 0)
        reason_set(why, "%s", gpuarb_error());
    gpuarb_disconnect(client);
    return r;
}

int daemon_start(const char *program, const char *backend, struct reason *why)
{
    pid_t pid;
    int r;

    /* The tenants that root becomes must reach the socket. */
    if (!mkdtemp(folder) || (geteuid() == 0 && chmod(folder, 0711) < 0))
        return fail_errno(why, "%s", folder);
    snprintf(bench.socket, sizeof(bench.socket), "%s/socket", folder);
    r = write_config(why);
    if (r < 0)
        return r;

    pid = fork();
    if (pid < 0)
        return fail_errno(why, "fork");
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        execl(program, "gpuarbd", "--config", config, "--socket", bench.socket, "--backend",
              backend, (char *)NULL);
        perror(program);
        _exit(1);
    }
    bench.daemon = pid;
    return ask_for_device(why);
}

void daemon_stop(void)
{
    int64_t patience_ns = clock_now() + 5 * SEC;

    for (int signal = SIGTERM; !has_exited(); signal = clock_now() < patience_ns ? 0 : SIGKILL) {
        kill(bench.daemon, signal);
        sleep_until(clock_now() + 10 * MSEC);
    }
    if (bench.socket[0]) {
        unlink(bench.socket);
        unlink(config);
        rmdir(folder);
    }
}

static int64_t cpu_ns_of(pid_t pid)
{
    struct timespec used;
    clockid_t clock;

    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return 0; /* it has just ended */
    return used.tv_sec * SEC + used.tv_nsec;
}

static pid_t parent_of(const char *pid)
{
    char path[PATH_MAX], line[512];
    const char *name_end;
    FILE *file;

    snprintf(path, sizeof(path), "/proc/%s/stat", pid);
    file = fopen(path, "re");
    if (!file)
        return 0;
    name_end = fgets(line, sizeof(line), file) ? strrchr(line, ')') : NULL;
    fclose(file);
    return name_end ? (pid_t)strtol(name_end + strlen(") S "), NULL, 10) : 0;
}

int64_t daemon_cpu_ns(void)
{
    DIR *processes = bench.daemon ? opendir("/proc") : NULL;
    int64_t used_ns;

    if (!processes)
        return 0;
    used_ns = cpu_ns_of(bench.daemon);
    for (const struct dirent *entry; (entry = readdir(processes));)
        if (isdigit(entry->d_name[0]) && parent_of(entry->d_name) == bench.daemon)
            used_ns += cpu_ns_of((pid_t)strtol(entry->d_name, NULL, 10));
    closedir(processes);
    return used_ns;
}
