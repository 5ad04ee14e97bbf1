#include "client/lab/replay/process_map.h"

#include <stdlib.h>

enum {
    SHARING_PLAYERS_MAX = 48, /* within a tenant's default quota of workers, for policy off */
};

/* Each group of queues is known by its first. */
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

int cast_plan(struct cast *cast, const struct replay_plan *plan, struct reason *why)
{
    const struct trace *trace = &plan->trace;
    size_t *groups = calloc(trace->queue_count, sizeof(*groups));
    size_t sharing[SHARING_PLAYERS_MAX] = { 0 }, shared = 0;

    *cast = (struct cast){
        .player_of = calloc(trace->queue_count, sizeof(*cast->player_of)),
        .isolated = calloc(trace->queue_count, sizeof(*cast->isolated)),
    };
    if (!groups || !cast->player_of || !cast->isolated) {
        free(groups);
        return fail_no_memory(why);
    }
    form_groups(groups, plan);
    for (size_t i = 0; i < trace->queue_count; i++) {
        if (group_of(groups, i) != i) {
            cast->player_of[i] = cast->player_of[group_of(groups, i)];
        } else if (plan->contexts[i]) {
            cast->isolated[cast->player_count] = true;
            cast->player_of[i] = cast->player_count++;
        } else {
            if (shared < SHARING_PLAYERS_MAX)
                sharing[shared] = cast->player_count++;
            cast->player_of[i] = sharing[shared++ % SHARING_PLAYERS_MAX];
        }
    }
    free(groups);
    return 0;
}

void cast_free(struct cast *cast)
{
    free(cast->player_of);
    free(cast->isolated);
}
