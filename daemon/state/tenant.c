#include "daemon/state/tenant.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"

void tenant_follow(struct tenant *tenant, const struct rule *rule, size_t device_count)
{
    tenant->rule = rule;
    for (size_t i = 0; i < device_count; i++)
        arbiter_amend_tenant(&tenant->on_device[i], (uint32_t)rule->weight, (uint32_t)rule->cap);
}

struct tenant *tenant_for(struct daemon *daemon, const struct rule_match *match)
{
    struct tenant *tenant;

    list_for_each (known, &daemon->tenants, struct tenant, in_daemon)
        if (strcmp(known->name, match->tenant) == 0)
            return tenant_ref(known);

    tenant = calloc(1, sizeof(*tenant) + daemon->device_count * sizeof(*tenant->on_device));
    if (!tenant)
        return NULL;
    snprintf(tenant->name, sizeof(tenant->name), "%s", match->tenant);
    if (tenant_stats_open(daemon, tenant) < 0) {
        free(tenant);
        return NULL;
    }
    tenant->daemon = daemon;
    list_init(&tenant->large_requests);
    for (size_t i = 0; i < daemon->device_count; i++)
        arbiter_init_tenant(&tenant->on_device[i]);
    tenant_follow(tenant, match->rule, daemon->device_count);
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
    tenant_stats_close(tenant->daemon, tenant);
    list_remove(&tenant->in_daemon);
    free(tenant);
}

uint64_t quota_left(const struct tenant *tenant, enum quota quota)
{
    uint64_t limit = (uint64_t)tenant->rule->limits[quota];

    return limit - MIN(tenant->used[quota], limit);
}

int quota_check(const struct tenant *tenant, enum quota quota, uint64_t amount, struct reason *why)
{
    uint64_t limit = (uint64_t)tenant->rule->limits[quota];

    if (amount <= quota_left(tenant, quota))
        return 0;
    if (quota < QUOTA_JOB_MEMORY)
        return fail(why, -EDQUOT, "tenant %s is at its limit of %ju %s, under %s", tenant->name,
                    (uintmax_t)limit, quota_names[quota], tenant->rule->label);
    return fail(
        why, -EDQUOT, "%s more would take tenant %s past its %s limit: it has %s of %s, under %s",
        format_bytes(amount).text, tenant->name, quota_names[quota],
        format_bytes(tenant->used[quota]).text, format_bytes(limit).text, tenant->rule->label);
}

void quota_charge(struct tenant *tenant, enum quota quota, uint64_t amount)
{
    tenant->used[quota] += amount;
}

void quota_refund(struct tenant *tenant, enum quota quota, uint64_t amount)
{
    assert(tenant->used[quota] >= amount);
    tenant->used[quota] -= amount;
}

uint64_t tenants_pending_jobs(const struct daemon *daemon)
{
    uint64_t jobs = 0;

    list_for_each (tenant, &daemon->tenants, struct tenant, in_daemon)
        jobs += tenant->used[QUOTA_JOBS];
    return jobs;
}
