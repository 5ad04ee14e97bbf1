/* Has gpuarbctl replay a trace, and reads what it reports. */
#include <stdio.h>

#include "tests/bench/bench.h"

static int read_queues(const cJSON *root, struct result *result, struct reason *why)
{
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
    return result->samples ? 0 : fail(why, -EPROTO, "gpuarbctl replay reported no jobs");
}

static int measure_replay(const char *trace, bool simulate, struct result *result,
                          struct reason *why)
{
    char program[PATH_MAX];
    const char *live[] = { program, "replay", "--json", "--socket", bench.socket, trace, NULL };
    const char *simulated[] = { program, "replay", "--json", "--simulate", trace, NULL };
    int64_t began = clock_now();
    cJSON *printed = NULL;
    int r;

    snprintf(program, sizeof(program), "%s/bin/gpuarbctl", bench.build);
    r = tool_run(simulate ? simulated : live, &printed, why);
    result->seconds = (double)(clock_now() - began) / SEC;
    if (r == 0)
        r = read_queues(printed, result, why);
    cJSON_Delete(printed);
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
