/* Has gpuarbctl replay a trace, and reads what it reports. */
#include <cjson/cJSON.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memfd.h"
#include "tests/bench/bench.h"

static int run_replay(const char *trace, bool simulate, int output, struct reason *why)
{
    char program[PATH_MAX];
    int status;
    pid_t pid;

    snprintf(program, sizeof(program), "%s/bin/gpuarbctl", bench.build);
    pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(output, STDOUT_FILENO);
        if (simulate)
            execl(program, "gpuarbctl", "replay", "--json", "--simulate", trace, (char *)NULL);
        else
            execl(program, "gpuarbctl", "replay", "--json", "--socket", bench.socket, trace,
                  (char *)NULL);
        perror(program);
        _exit(1);
    }
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return fail_errno(why, "%s", program);
    return status == 0 ? 0 : fail(why, -ECHILD, "gpuarbctl replay failed");
}

static int read_queues(const char *text, struct result *result, struct reason *why)
{
    cJSON *root = cJSON_Parse(text);
    const cJSON *run = cJSON_GetArrayItem(cJSON_GetObjectItem(root, "runs"), 0), *queue;
    const cJSON *queues = cJSON_GetObjectItem(run, "queues");
    size_t index = 0;

    cJSON_ArrayForEach (queue, queues) {
        const cJSON *p50 = cJSON_GetObjectItem(cJSON_GetObjectItem(queue, "latency"), "p50_ns");
        const cJSON *jobs = cJSON_GetObjectItem(queue, "jobs");

        if (index < ARRAY_SIZE(result->queue_p50_us))
            result->queue_p50_us[index++] = cJSON_GetNumberValue(p50) / USEC;
        result->samples += jobs ? (unsigned)jobs->valueint : 0;
    }
    cJSON_Delete(root);
    return result->samples ? 0 : fail(why, -EPROTO, "gpuarbctl replay reported no jobs");
}

static int measure_replay(const char *trace, bool simulate, struct result *result,
                          struct reason *why)
{
    int output = memfd_create("replay", MFD_CLOEXEC);
    int64_t began = clock_now();
    void *text = NULL;
    int r;

    if (output < 0)
        return fail_errno(why, "memfd_create");
    r = run_replay(trace, simulate, output, why);
    result->seconds = (double)(clock_now() - began) / SEC;
    if (r == 0)
        r = memfd_read(output, (size_t)lseek(output, 0, SEEK_END), &text, why);
    if (r == 0)
        r = read_queues(text, result, why);
    free(text);
    close(output);
    return r;
}

int measure_live_replay(const struct trial *trial, const struct progress *neighbour,
                        struct result *result, struct reason *why)
{
    (void)neighbour;
    return measure_replay(trial->trace, false, result, why);
}

int measure_simulation(const struct trial *trial, const struct progress *neighbour,
                       struct result *result, struct reason *why)
{
    (void)neighbour;
    return measure_replay(trial->trace, true, result, why);
}
