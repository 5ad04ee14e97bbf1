#include "daemon/state/stats.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/state/tenant.h"

const int64_t wait_bounds_ns[WAIT_BOUNDS] = {
    10 * USEC, 25 * USEC, 50 * USEC, 100 * USEC, 250 * USEC, 500 * USEC, MSEC, 2500 * USEC,
    5 * MSEC,  10 * MSEC, 25 * MSEC, 50 * MSEC,  100 * MSEC, 250 * MSEC, SEC,  10 * SEC,
};

void job_counts_add(struct job_counts *counts, enum outcome outcome, int64_t wait_ns,
                    int64_t run_ns)
{
    size_t bucket = 0;

    counts->ended[outcome]++;
    if (!ran_to_end(outcome))
        return;
    while (bucket < WAIT_BOUNDS && wait_ns > wait_bounds_ns[bucket])
        bucket++;
    counts->waits[bucket]++;
    counts->wait_ns = time_after(counts->wait_ns, MAX(wait_ns, 0));
    counts->run_ns = time_after(counts->run_ns, MAX(run_ns, 0));
}

static void forget(struct tenant_stats *stats)
{
    list_remove(&stats->in_daemon);
    free(stats);
}

static struct tenant_stats *find_or_create(struct daemon *daemon, const char *name)
{
    struct tenant_stats *created;

    list_for_each (stats, &daemon->tenant_stats, struct tenant_stats, in_daemon)
        if (strcmp(stats->name, name) == 0)
            return stats;
    created = calloc(1, sizeof(*created) + daemon->device_count * sizeof(*created->on_device));
    if (created) {
        memcpy(created->name, name, strlen(name));
        list_append(&daemon->tenant_stats, &created->in_daemon);
    }
    return created;
}

int tenant_stats_open(struct daemon *daemon, struct tenant *tenant)
{
    tenant->stats = find_or_create(daemon, tenant->name);
    if (!tenant->stats)
        return -ENOMEM;
    tenant->stats->tenant = tenant;
    for (size_t i = 0; i < daemon->device_count; i++)
        arbiter_restore_usage(&tenant->on_device[i], &tenant->stats->on_device[i].saved_usage);
    return 0;
}

void tenant_stats_close(struct daemon *daemon, struct tenant *tenant)
{
    struct tenant_stats *stats = tenant->stats, *oldest = NULL;
    size_t unused = 0;

    for (size_t i = 0; i < daemon->device_count; i++) {
        stats->on_device[i].used_ns = tenant_stats_used_ns(stats, i);
        arbiter_save_usage(&tenant->on_device[i], &stats->on_device[i].saved_usage);
    }
    stats->tenant = NULL;
    list_move_to_end(&daemon->tenant_stats, &stats->in_daemon);
    list_for_each (other, &daemon->tenant_stats, struct tenant_stats, in_daemon)
        if (!other->tenant && unused++ == 0)
            oldest = other;
    if (unused > UNUSED_STATS_MAX)
        forget(oldest);
}

int64_t tenant_stats_used_ns(const struct tenant_stats *stats, size_t device)
{
    return stats->on_device[device].used_ns +
           (stats->tenant ? stats->tenant->on_device[device].used_ns : 0);
}

void tenant_stats_free_all(struct daemon *daemon)
{
    list_for_each_safe (stats, &daemon->tenant_stats, struct tenant_stats, in_daemon)
        forget(stats);
}
