#include "client/lab/replay/process_map.h"

#include <stdlib.h>

enum {
    /*
     * Under policy off each process gets a worker, and this stays within a tenant's default quota.
     */
    SHARED_PROCESSES_MAX = 48,
};

/* Union-find: a group of queues is identified by its lowest queue index. */
static size_t group_of(size_t *groups, size_t queue)
{
    while (groups[queue] != queue)
        queue = groups[queue] = groups[groups[queue]];
    return queue;
}

static void join(size_t *groups, size_t one, size_t other)
{
    size_t a = group_of(groups, one), b = group_of(groups, other);

    groups[MAX(a, b)] = MIN(a, b);
}

static void form_groups(size_t *groups, const struct replay_plan *plan)
{
    const struct trace *trace = &plan->trace;

    for (size_t i = 0; i < trace->queue_count; i++) {
        groups[i] = plan->contexts[i] ? 0 : i;
        while (plan->contexts[groups[i]] != plan->contexts[i])
            groups[i]++;
    }
    for (const struct trace_series *series = trace->series;
         series < trace->series + trace->series_count; series++)
        for (size_t i = 0; i < series->after_count; i++)
            join(groups, series->queue, trace_find_series(trace, series->after[i])->queue);
}

int process_map_build(struct process_map *map, const struct replay_plan *plan, struct reason *why)
{
    const struct trace *trace = &plan->trace;
    size_t *groups = calloc(trace->queue_count, sizeof(*groups));
    size_t sharing[SHARED_PROCESSES_MAX] = { 0 }, shared = 0;

    *map = (struct process_map){
        .process_of = calloc(trace->queue_count, sizeof(*map->process_of)),
        .isolated = calloc(trace->queue_count, sizeof(*map->isolated)),
    };
    if (!groups || !map->process_of || !map->isolated) {
        free(groups);
        return fail_no_memory(why);
    }
    form_groups(groups, plan);
    for (size_t i = 0; i < trace->queue_count; i++) {
        if (group_of(groups, i) != i) {
            map->process_of[i] = map->process_of[group_of(groups, i)];
        } else if (plan->contexts[i]) {
            map->isolated[map->process_count] = true;
            map->process_of[i] = map->process_count++;
        } else {
            if (shared < SHARED_PROCESSES_MAX)
                sharing[shared] = map->process_count++;
            map->process_of[i] = sharing[shared++ % SHARED_PROCESSES_MAX];
        }
    }
    free(groups);
    return 0;
}

void process_map_free(struct process_map *map)
{
    free(map->process_of);
    free(map->isolated);
}
