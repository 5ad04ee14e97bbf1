#include "daemon/state/tenant.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/units.h"
#include "daemon/state/gated_memory.h"
#include "daemon/state/shares.h"

/* Statistics */

const int64_t wait_bounds_ns[WAIT_BOUNDS] = {
    10 * USEC, 25 * USEC, 50 * USEC, 100 * USEC, 250 * USEC, 500 * USEC, MSEC, 2500 * USEC,
    5 * MSEC,  10 * MSEC, 25 * MSEC, 50 * MSEC,  100 * MSEC, 250 * MSEC, SEC,  10 * SEC,
};

const int64_t latency_bounds_ns[LATENCY_BOUNDS] = {
    100 * USEC, 250 * USEC,  500 * USEC, MSEC,       2500 * USEC, 5 * MSEC,
    10 * MSEC,  25 * MSEC,   50 * MSEC,  100 * MSEC, 250 * MSEC,  500 * MSEC,
    SEC,        2500 * MSEC, 5 * SEC,    10 * SEC,   30 * SEC,    60 * SEC,
};

static size_t bucket_of(int64_t ns, const int64_t *bounds, size_t count)
{
    size_t bucket = 0;

    while (bucket < count && ns > bounds[bucket])
        bucket++;
    return bucket;
}

void job_counts_add(struct job_counts *counts, enum outcome outcome, int64_t wait_ns,
                    int64_t run_ns)
{
    counts->ended[outcome]++;
    if (!ran_to_end(outcome))
        return;
    wait_ns = MAX(wait_ns, 0);
    run_ns = MAX(run_ns, 0);
    counts->waits[bucket_of(wait_ns, wait_bounds_ns, WAIT_BOUNDS)]++;
    counts->latencies[bucket_of(time_after(wait_ns, run_ns), latency_bounds_ns, LATENCY_BOUNDS)]++;
    counts->wait_ns = time_after(counts->wait_ns, wait_ns);
    counts->run_ns = time_after(counts->run_ns, run_ns);
}

static void forget_stats(struct tenant_stats *stats)
{
    list_remove(&stats->in_daemon);
    free(stats);
}

struct tenant_stats *tenant_stats_for(struct daemon *daemon, const char *name)
{
    struct tenant_stats *created;

    list_for_each (stats, &daemon->tenant_stats, struct tenant_stats, in_daemon)
        if (strcmp(stats->name, name) == 0)
            return stats;
    created = calloc(1, sizeof(*created) + daemon->device_count * sizeof(*created->on_device));
    if (created) {
        memcpy(created->name, name, strlen(name));
        created->has_uid = rules_user_of_tenant(&daemon->config->rules, name, &created->uid);
        list_append(&daemon->tenant_stats, &created->in_daemon);
    }
    return created;
}

/* Keeps the statistics of a tenant that is going away, within UNUSED_STATS_MAX. */
static void keep_stats(struct tenant *tenant)
{
    struct daemon *daemon = tenant->daemon;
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
        forget_stats(oldest);
}

int64_t tenant_stats_used_ns(const struct tenant_stats *stats, size_t device)
{
    return stats->on_device[device].used_ns +
           (stats->tenant ? stats->tenant->on_device[device].used_ns : 0);
}

void tenant_stats_free_all(struct daemon *daemon)
{
    list_for_each_safe (stats, &daemon->tenant_stats, struct tenant_stats, in_daemon)
        forget_stats(stats);
}

/* Tenants and quotas */

void tenant_follow(struct tenant *tenant, const struct rule *rule)
{
    tenant->rule = rule;
    gated_memory_write_limits(tenant);
    shares_follow_rule(tenant);
}

static void note_workload(struct tenant *tenant, const struct engine_workload *workload)
{
    struct tenant_stats *stats = tenant->stats;
    struct reason why;

    stats->workload = *workload;
    if (workload->engine == ENGINE_KUBERNETES && !*stats->pod.name &&
        pod_name_find(tenant->daemon->config->pod_logs, workload->id, &stats->pod, &why) < 0)
        log_warning("cannot name the pod of tenant %s: %s", tenant->name, why.text);
}

void tenant_follow_match(struct tenant *tenant, const struct rule_match *match)
{
    uint32_t weight = match->service_class ? match->service_class->contract.weight : 0;

    if (tenant->rule == match->rule && tenant->class_weight == weight)
        return;
    note_workload(tenant, &match->workload);
    tenant->class_weight = weight;
    tenant_follow(tenant, match->rule);
}

/* What the tenant has used so far stays in the totals of its old name. */
bool tenant_rename(struct tenant *tenant, const char *name, const struct engine_workload *workload)
{
    struct tenant_stats *stats = tenant_stats_for(tenant->daemon, name);

    if (!stats || stats->tenant)
        return false;
    stats->tenant = tenant;
    keep_stats(tenant);
    for (size_t i = 0; i < tenant->daemon->device_count; i++)
        stats->on_device[i].used_ns -= tenant->on_device[i].used_ns;
    tenant->stats = stats;
    snprintf(tenant->name, sizeof(tenant->name), "%s", name);
    note_workload(tenant, workload);
    return true;
}

static const char *name_by_rules(const struct tenant *tenant)
{
    const struct successor *successor = &tenant->successor;

    return successor->rule && !successor->needless ? successor->name : tenant->name;
}

static void share_cap_with(struct tenant *tenant, struct tenant *other)
{
    for (size_t i = 0; i < tenant->daemon->device_count; i++)
        arbiter_share_cap(&tenant->on_device[i], other ? &other->on_device[i] : NULL);
}

/* All join the tenant that has the name, or else the first that waits for it. */
void tenant_share_cap(struct tenant *tenant)
{
    const char *name = name_by_rules(tenant);
    struct tenant *chosen = NULL;

    list_for_each (other, &tenant->daemon->tenants, struct tenant, in_daemon)
        if (strcmp(name_by_rules(other), name) == 0 && (!chosen || strcmp(other->name, name) == 0))
            chosen = other;
    if (chosen != tenant)
        share_cap_with(tenant, chosen);
}

void tenant_forget_successor(struct tenant *tenant)
{
    tenant->successor = (struct successor){ 0 };
    share_cap_with(tenant, NULL);
}

struct tenant *tenant_for(struct daemon *daemon, const struct rule_match *match)
{
    struct tenant *tenant;

    list_for_each (known, &daemon->tenants, struct tenant, in_daemon) {
        if (strcmp(known->name, match->tenant) != 0)
            continue;
        /* A reload could only guess the rule and the class of a tenant that had no client. */
        if (!known->used[QUOTA_CONNECTIONS])
            tenant_follow_match(known, match);
        return tenant_ref(known);
    }

    tenant = calloc(1, sizeof(*tenant) + daemon->device_count * sizeof(*tenant->on_device));
    if (!tenant)
        return NULL;
    snprintf(tenant->name, sizeof(tenant->name), "%s", match->tenant);
    snprintf(tenant->user, sizeof(tenant->user), "%s", match->user);
    tenant->stats = tenant_stats_for(daemon, tenant->name);
    if (!tenant->stats) {
        free(tenant);
        return NULL;
    }
    tenant->stats->tenant = tenant;
    tenant->daemon = daemon;
    list_init(&tenant->large_requests);
    list_init(&tenant->gated_memory);
    list_init(&tenant->chores);
    list_init(&tenant->unwrapped.members);
    list_init(&tenant->in_with_chores);
    for (size_t i = 0; i < daemon->device_count; i++) {
        arbiter_restore_usage(&tenant->on_device[i], &tenant->stats->on_device[i].saved_usage);
        arbiter_init_tenant(&tenant->on_device[i]);
    }
    tenant_follow_match(tenant, match);
    tenant_share_cap(tenant);
    list_append(&daemon->tenants, &tenant->in_daemon);
    return tenant_ref(tenant);
}

struct tenant *tenant_ref(struct tenant *tenant)
{
    tenant->refs++;
    return tenant;
}

void tenant_unref(struct tenant *tenant)
{
    if (--tenant->refs > 0)
        return;
    for (int quota = 0; quota < QUOTA_COUNT; quota++)
        assert(tenant->used[quota] == 0);
    shares_leave(tenant);
    share_cap_with(tenant, NULL);
    keep_stats(tenant);
    ledger_close(&tenant->ledger);
    list_remove(&tenant->in_daemon);
    free(tenant);
}

/* The node's shards divide the memory of all the daemon's devices equally. */
static uint64_t memory_of_shards(const struct tenant *tenant)
{
    const struct slurm_facts *job = &tenant->stats->workload.job;
    uint64_t total = 0;

    if (!job->shards || !job->node_shards)
        return UINT64_MAX;
    for (size_t i = 0; i < tenant->daemon->device_count; i++)
        total += tenant->daemon->devices[i].info.memory_bytes;
    return total / job->node_shards * job->shards;
}

uint64_t quota_limit(const struct tenant *tenant, enum quota quota)
{
    uint64_t limit = (uint64_t)tenant->rule->limits[quota];

    return quota == QUOTA_DEVICE_MEMORY ? MIN(limit, memory_of_shards(tenant)) : limit;
}

uint64_t quota_used(const struct tenant *tenant, enum quota quota)
{
    return tenant->used[quota] + (quota == QUOTA_DEVICE_MEMORY ? gated_memory_total(tenant) : 0);
}

/* Tells the tenant's gated programs what its workers have, and are about to take. */
static void publish_use(const struct tenant *tenant, enum quota quota, uint64_t claim)
{
    if (quota == QUOTA_DEVICE_MEMORY && tenant->ledger.page)
        tenant->ledger.page->hosted = tenant->used[quota] + claim;
}

uint64_t quota_left(const struct tenant *tenant, enum quota quota)
{
    uint64_t limit = quota_limit(tenant, quota), used = quota_used(tenant, quota);

    return limit - MIN(used, limit);
}

bool quota_has_room(const struct tenant *tenant, enum quota quota, uint64_t amount)
{
    uint64_t limit = quota_limit(tenant, quota), left = limit - MIN(tenant->used[quota], limit);

    if (amount == 0)
        return true;
    return amount <= left &&
           (quota != QUOTA_DEVICE_MEMORY || gated_memory_total_fits(tenant, left - amount));
}

int quota_check(const struct tenant *tenant, enum quota quota, uint64_t amount, struct reason *why)
{
    uint64_t limit = quota_limit(tenant, quota);

    publish_use(tenant, quota, amount);
    if (quota_has_room(tenant, quota, amount))
        return 0;
    publish_use(tenant, quota, 0);
    if (quota < QUOTA_JOB_MEMORY)
        return fail(why, -EDQUOT, "tenant %s is at its limit of %ju %s, under %s", tenant->name,
                    (uintmax_t)limit, quota_names[quota], tenant->rule->label);
    return fail(why, -EDQUOT,
                "%s more would take tenant %s past its %s limit: it has %s of %s, under %s",
                format_bytes(amount).text, tenant->name, quota_names[quota],
                format_bytes(quota_used(tenant, quota)).text, format_bytes(limit).text,
                limit < (uint64_t)tenant->rule->limits[quota] ? "its shards" : tenant->rule->label);
}

/* Roughly how much of the daemon's heap each unit of a quota takes. */
static const uint64_t heap_bytes[QUOTA_COUNT] = {
    [QUOTA_CONNECTIONS] = 2 * KIB,
    [QUOTA_QUEUES] = 20 * KIB,
    [QUOTA_OBJECTS] = 256,
    [QUOTA_JOB_MEMORY] = 1,
};

void quota_charge(struct tenant *tenant, enum quota quota, uint64_t amount)
{
    struct daemon *daemon = tenant->daemon;

    tenant->used[quota] += amount;
    publish_use(tenant, quota, 0);
    daemon->live_bytes += amount * heap_bytes[quota];
    daemon->peak_bytes = MAX(daemon->peak_bytes, daemon->live_bytes);
}

void quota_refund(struct tenant *tenant, enum quota quota, uint64_t amount)
{
    assert(tenant->used[quota] >= amount);
    tenant->used[quota] -= amount;
    publish_use(tenant, quota, 0);
    tenant->daemon->live_bytes -= amount * heap_bytes[quota];
}

uint64_t tenants_pending_jobs(const struct daemon *daemon)
{
    uint64_t jobs = 0;

    list_for_each (tenant, &daemon->tenants, struct tenant, in_daemon)
        jobs += tenant->used[QUOTA_JOBS];
    return jobs;
}
