#include <ctype.h>
#include <dirent.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/bench/bench.h"
#include "tests/folder.h"

#define FOLDER_PATTERN "/tmp/gpuarb-bench.XXXXXX"

static char folder[sizeof(FOLDER_PATTERN)];
static char config[sizeof(folder) + 16];

/*
 * Writes a configuration, so that the daemon does not read the machine's. The long worker_idle
 * keeps a worker from being retired during a trial.
 */
static int write_config(bool recorder, struct reason *why)
{
    FILE *file;

    snprintf(config, sizeof(config), "%s/config.json", folder);
    file = fopen(config, "we");
    if (!file)
        return fail_errno(why, "%s", config);
    fprintf(file,
            "{\"log_level\": \"warning\", \"worker_idle\": \"10min\", %s%s"
            "\"evict_after\": \"5s\", "
            "\"limits\": {\"connections\": 2048}, \"rules\": ["
            "{\"user\": \"%d\", \"weight\": 75}, {\"user\": \"%d\", \"weight\": 25}]}\n",
            recorder ? "" : "\"flight_recorder\": \"0\", ",
            bench.no_preemption ? "\"preemption\": false, " : "", UID_OF_WEIGHT_75,
            UID_OF_WEIGHT_25);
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

    /* A trial's process may start its own daemon, and must not stop the one that it inherited. */
    bench.daemon = 0;
    bench.socket[0] = '\0';
    strcpy(folder, FOLDER_PATTERN);

    /* When root runs parties as other users, they must be able to reach the socket. */
    if (!mkdtemp(folder) || (geteuid() == 0 && chmod(folder, 0711) < 0))
        return fail_errno(why, "%s", folder);
    snprintf(bench.socket, sizeof(bench.socket), "%s/socket", folder);
    setenv("GPUARB_CONTEXT", "bench",
           1); /* a tenant's processes share a worker unless a row asks */
    r = write_config(true, why);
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
    int64_t kill_at_ns = clock_now() + 5 * SEC;

    for (int signal = SIGTERM; !has_exited(); signal = clock_now() < kill_at_ns ? 0 : SIGKILL) {
        kill(bench.daemon, signal);
        sleep_until(clock_now() + 10 * MSEC);
    }
    if (bench.socket[0]) {
        remove_tree(folder);
    }
}

int daemon_set_recorder(bool on, struct reason *why)
{
    char program[PATH_MAX];
    const char *command[] = { program, "reload", "--socket", bench.socket, NULL };
    int r = write_config(on, why);

    snprintf(program, sizeof(program), "%s/bin/gpuarbctl", bench.build);
    return r < 0 ? r : tool_run(command, NULL, why);
}

static int64_t cpu_ns_of(pid_t pid)
{
    struct timespec used;
    clockid_t clock;

    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
        return 0; /* the process has just ended */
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

/* Returns the pid of the daemon's next child in /proc, or 0 after the last. */
static pid_t next_worker(DIR *processes)
{
    for (const struct dirent *entry; (entry = readdir(processes));)
        if (isdigit(entry->d_name[0]) && parent_of(entry->d_name) == bench.daemon)
            return (pid_t)strtol(entry->d_name, NULL, 10);
    return 0;
}

int64_t daemon_cpu_ns(bool with_workers)
{
    DIR *processes = bench.daemon ? opendir("/proc") : NULL;
    int64_t used_ns = 0;

    if (!processes)
        return 0;
    for (pid_t pid = bench.daemon; pid; pid = with_workers ? next_worker(processes) : 0)
        used_ns += cpu_ns_of(pid);
    closedir(processes);
    return used_ns;
}

static double resident_kib_of(pid_t pid)
{
    char path[64], line[256];
    const char *second_field;
    FILE *file;

    snprintf(path, sizeof(path), "/proc/%d/statm", pid);
    file = fopen(path, "re");
    if (!file)
        return NAN;
    second_field = fgets(line, sizeof(line), file) ? strchr(line, ' ') : NULL;
    fclose(file);
    return second_field ? strtod(second_field, NULL) * getpagesize() / KIB : NAN;
}

/* Counts a process's descriptors. Only root may list a worker's, so other users get 0 for it. */
static double descriptors_of(pid_t pid)
{
    char path[64];
    double count = 0;
    DIR *descriptors;

    snprintf(path, sizeof(path), "/proc/%d/fd", pid);
    descriptors = opendir(path);
    if (!descriptors)
        return 0;
    for (const struct dirent *entry; (entry = readdir(descriptors));)
        count += entry->d_name[0] != '.';
    closedir(descriptors);
    return count;
}

struct footprint daemon_footprint(bool with_workers)
{
    DIR *processes = with_workers ? opendir("/proc") : NULL;
    struct footprint sum = { 0 };

    for (pid_t pid = bench.daemon; pid; pid = processes ? next_worker(processes) : 0) {
        sum.resident_kib += resident_kib_of(pid);
        sum.descriptors += descriptors_of(pid);
    }
    if (processes)
        closedir(processes);
    return sum;
}
