#include "daemon/state/shares.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "daemon/state/adjustment.h"

/* The tenants of a user's jobs, together with the tenant that the user has outside them. */
struct shared_weight {
    unsigned refs;
    char name[NAME_MAX_BYTES + 1]; /* of the user's own tenant */
    struct arbiter_user on_device[];
};

/* Minimums */

int shares_check_rules(const struct daemon *daemon, const struct rules *rules, struct reason *why)
{
    for (size_t i = 0; i < daemon->device_count; i++) {
        const struct arbiter *arbiter = &daemon->devices[i].arbiter;
        uint32_t room = arbiter_room_for_minimum(arbiter) + arbiter->minimums.set_aside;

        if (rules->total_min > room)
            return fail(why, -EBUSY,
                        "the minimums of the classes and tenants add up to %u%%, but the open "
                        "queues' minimums and budgets leave only %u%% of device %zu",
                        rules->total_min, room, i);
    }
    return 0;
}

void shares_set_aside(struct device *device, const struct rules *rules)
{
    const struct classes *classes = &rules->classes;

    arbiter_set_aside(&device->arbiter, rules->total_min);
    for (size_t i = 0; i < CLASSES_MAX; i++)
        device->class_minimums[i].percent = i < classes->count ? classes->list[i].contract.min : 0;
}

struct minimum *shares_minimum_of_class(struct device *device, const struct rules *rules,
                                        const struct service_class *service_class)
{
    return service_class ? &device->class_minimums[service_class - rules->classes.list] : NULL;
}

static struct tenant *find_tenant(const struct daemon *daemon, const char *name)
{
    list_for_each (tenant, &daemon->tenants, struct tenant, in_daemon)
        if (strcmp(tenant->name, name) == 0)
            return tenant;
    return NULL;
}

static bool min_is_set_aside(const struct rule *rule, uint32_t percent)
{
    return rule_has_one_tenant(rule) && percent <= rule->min;
}

int shares_check_tenant_minimum(const struct daemon *daemon, const char *name, uint32_t percent,
                                struct reason *why)
{
    const struct tenant *tenant = find_tenant(daemon, name);

    if (min_is_set_aside(rules_of_tenant(&daemon->config->rules, name), percent))
        return 0;
    for (size_t i = 0; i < daemon->device_count; i++) {
        uint32_t room = arbiter_room_for_minimum(&daemon->devices[i].arbiter) +
                        (tenant ? tenant->on_device[i].minimum.admitted : 0);

        if (percent > room)
            return fail(why, -EBUSY,
                        "tenant %s cannot have a minimum of %u%%: the other minimums and the "
                        "reservations leave %u%% of device %zu",
                        name, percent, room, i);
    }
    return 0;
}

/* Tenants */

/*
 * The weight, cap and minimum of the tenant of this name under this rule, after any `set`. Each of
 * a Slurm job's shards has the weight that the whole tenant would have otherwise.
 */
static struct contract terms_of(struct daemon *daemon, const char *name, const struct rule *rule,
                                uint32_t class_weight, uint32_t shards)
{
    const struct adjustment *adjustment = adjustment_of_tenant(daemon, name);
    struct contract terms = {
        .weight = class_weight && !rule->has_weight ? class_weight : (uint32_t)rule->weight,
        .cap = (uint32_t)rule->cap,
        .min = (uint32_t)rule->min,
    };

    if (shards)
        terms.weight = (uint32_t)MIN((uint64_t)terms.weight * shards, WEIGHT_MAX);
    if (adjustment)
        terms_copy(&terms, &adjustment->contract, adjustment->given);
    if (terms.cap)
        terms.min = MIN(terms.min, terms.cap);
    return terms;
}

char *shares_user_of(struct tenant *tenant)
{
    return tenant->shared_weight ? tenant->shared_weight->name : "";
}

/* Where a tenant's priorities are its own, its work has this priority among other tenants'. */
static int32_t priority_among_tenants(const struct rule *rule)
{
    return rule->default_class ? rule->default_class->contract.priority
                               : (int32_t)MIN(rule->max_priority, 0);
}

static void set_standing(struct tenant *tenant, struct shared_weight *shared)
{
    struct daemon *daemon = tenant->daemon;
    struct shared_weight *left = tenant->shared_weight;
    const struct rule *rule = tenant->rule;

    for (size_t i = 0; i < daemon->device_count; i++) {
        const struct tenant_standing standing = {
            .user = shared ? &shared->on_device[i] : NULL,
            .has_own_priorities = rule->has_own_priorities,
            .priority = rule->has_own_priorities ? priority_among_tenants(rule) : 0,
        };

        arbiter_set_standing(&daemon->devices[i].arbiter, &tenant->on_device[i], &standing);
    }
    tenant->shared_weight = shared;
    if (shared)
        shared->refs++;
    if (left && --left->refs == 0)
        free(left);
}

static struct shared_weight *find_shared_weight(const struct daemon *daemon, const char *name)
{
    list_for_each (tenant, &daemon->tenants, struct tenant, in_daemon)
        if (tenant->shared_weight && strcmp(tenant->shared_weight->name, name) == 0)
            return tenant->shared_weight;
    return NULL;
}

static struct shared_weight *new_shared_weight(const struct daemon *daemon, const char *name)
{
    struct shared_weight *added =
        calloc(1, sizeof(*added) + daemon->device_count * sizeof(*added->on_device));

    if (!added) {
        log_error("out of memory, so a tenant does not share the weight of %s", name);
        return NULL;
    }
    snprintf(added->name, sizeof(added->name), "%s", name);
    for (size_t i = 0; i < daemon->device_count; i++)
        arbiter_init_user(&added->on_device[i]);
    return added;
}

static void follow_users_weight(struct daemon *daemon, struct shared_weight *shared)
{
    const struct rule *rule = rules_of_tenant(&daemon->config->rules, shared->name);
    uint32_t class_weight = rule->default_class ? rule->default_class->contract.weight : 0;
    uint32_t weight = terms_of(daemon, shared->name, rule, class_weight, 0).weight;

    for (size_t i = 0; i < daemon->device_count; i++)
        shared->on_device[i].weight = weight;
}

/*
 * The user's own tenant, if it exists already, joins when the first job does.
 * During a reload that tenant may still have its old rule, so only its user changes here.
 */
static void bring_in_own_tenant(struct daemon *daemon, struct shared_weight *shared)
{
    struct tenant *own = find_tenant(daemon, shared->name);

    if (!own || own->shared_weight)
        return;
    own->shared_weight = shared;
    shared->refs++;
    for (size_t i = 0; i < daemon->device_count; i++) {
        struct tenant_standing standing = own->on_device[i].standing;

        standing.user = &shared->on_device[i];
        arbiter_set_standing(&daemon->devices[i].arbiter, &own->on_device[i], &standing);
    }
}

/* Searching for every tenant would make a reload slow, and bring_in_own_tenant() makes it needless.
 */
static struct shared_weight *shared_weight_for(const struct tenant *tenant, bool is_job)
{
    const char *name = is_job ? tenant->user : tenant->name;
    bool is_new = tenant->refs == 0;

    if (tenant->shared_weight && strcmp(tenant->shared_weight->name, name) == 0)
        return tenant->shared_weight;
    return is_job || is_new ? find_shared_weight(tenant->daemon, name) : NULL;
}

void shares_follow_rule(struct tenant *tenant)
{
    struct daemon *daemon = tenant->daemon;
    const struct contract terms = terms_of(daemon, tenant->name, tenant->rule, tenant->class_weight,
                                           tenant->stats->workload.job.shards);
    bool is_job = tenant->rule->shares_users_weight && *tenant->user;
    struct shared_weight *shared = shared_weight_for(tenant, is_job);

    for (size_t i = 0; i < daemon->device_count; i++) {
        arbiter_amend_tenant(&tenant->on_device[i], terms.weight, terms.cap);
        arbiter_set_tenant_minimum(&tenant->on_device[i], terms.min,
                                   min_is_set_aside(tenant->rule, terms.min));
    }
    if (is_job && !shared)
        shared = new_shared_weight(daemon, tenant->user);
    set_standing(tenant, shared);
    if (!shared)
        return;
    follow_users_weight(daemon, shared);
    bring_in_own_tenant(daemon, shared);
}

void shares_leave(struct tenant *tenant)
{
    if (tenant->shared_weight)
        set_standing(tenant, NULL);
}
