/*
 * A connection cannot move to another tenant, because its workers and its memory belong to the one
 * that it has. So a tenant follows its clients instead: if the rules now give them all another
 * tenant's name, the tenant takes that name and that rule. If the name is in use, or the clients
 * now differ, the tenant keeps its name and takes the rule with the lowest cap, and it shares
 * that cap with the tenant that has the name.
 */
#include "daemon/admin/rematch.h"

#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "daemon/sched/class_terms.h"
#include "daemon/sched/membership.h"
#include "daemon/state/adjustment_file.h"
#include "daemon/state/gated_memory.h"
#include "daemon/state/run_buffers.h"
#include "daemon/state/shares.h"

static int64_t share_under(const struct rule *rule)
{
    return rule->cap ? rule->cap : 100;
}

static void note_match(struct tenant *tenant, const struct rule_match *match)
{
    struct successor *successor = &tenant->successor;

    memcpy(tenant->user, match->user, sizeof(tenant->user));
    if (strcmp(match->tenant, tenant->name) == 0) {
        successor->needless = true;
        tenant_follow_match(tenant, match);
        return;
    }
    successor->several |= successor->rule && strcmp(successor->name, match->tenant) != 0;
    if (!successor->rule || share_under(match->rule) < share_under(successor->rule)) {
        successor->rule = match->rule;
        successor->class_weight = match->service_class ? match->service_class->contract.weight : 0;
        memcpy(successor->name, match->tenant, sizeof(successor->name));
        successor->workload = match->workload;
    }
}

/* The successor's name may become free when another tenant is renamed, so the caller repeats this.
 */
static bool rename_where_possible(struct daemon *daemon)
{
    bool renamed = false;

    list_for_each (tenant, &daemon->tenants, struct tenant, in_daemon) {
        struct successor *successor = &tenant->successor;
        char old[sizeof(tenant->name)];

        memcpy(old, tenant->name, sizeof(old));
        if (!successor->rule || successor->needless || successor->several ||
            !tenant_rename(tenant, successor->name, &successor->workload))
            continue;
        log_info("tenant %s is now %s", old, tenant->name);
        runs_rename_tenant(daemon, old, tenant->name);
        adjustments_rename_tenant(daemon, old, tenant->name);
        renamed = true;
    }
    return renamed;
}

static void note_renaming(struct daemon *daemon)
{
    struct queue *queue;

    for (size_t cursor = 0; (queue = map_next(&daemon->queues, &cursor));) {
        notes_forget(&queue->notes);
        if (queue->runner && !queue->closed)
            queue_update_pause(queue);
    }
    run_buffers_follow_renaming(daemon);
    if (!list_empty(&daemon->adjustments) || !list_empty(&daemon->tenant_adjustments))
        adjustments_save(daemon, NULL);
}

static void follow_successor(struct tenant *tenant)
{
    const struct successor *successor = &tenant->successor;

    if (successor->needless) {
        shares_follow_rule(tenant); /* its user may have changed */
        return;
    }
    tenant->class_weight = successor->rule ? successor->class_weight : tenant->class_weight;
    if (successor->rule && strcmp(successor->name, tenant->name) != 0)
        tenant_share_cap(tenant);
    if (successor->rule)
        tenant_follow(tenant, successor->rule);
    else /* with no client to go by, let each run's next process bring the run to its new tenant */
        runs_release_leaders(tenant->daemon, tenant);
}

static void follow_classes(struct daemon *daemon)
{
    for (struct queue *queue = queue_after(daemon, 0); queue;
         queue = queue_after(daemon, queue->object.id)) {
        /* The recorder's notes hold the share that the tenant had under its old rule. */
        notes_forget(&queue->notes);
        if (!queue->closed && !queue->object.client->leaving)
            queue_follow_class(queue);
    }
    list_for_each (tenant, &daemon->tenants, struct tenant, in_daemon)
        gated_memory_write_limits(tenant);
}

void rules_apply_again(struct daemon *daemon)
{
    struct rule_match match;
    bool renamed = false;

    list_for_each (tenant, &daemon->tenants, struct tenant, in_daemon) {
        tenant_follow(tenant, rules_of_tenant(&daemon->config->rules, tenant->name));
        tenant_forget_successor(tenant);
    }
    list_for_each_safe (client, &daemon->clients, struct client, in_daemon)
        if (client_match_rule_again(client, &match))
            note_match(client->tenant, &match);
    while (rename_where_possible(daemon))
        renamed = true;
    list_for_each_safe (tenant, &daemon->tenants, struct tenant, in_daemon) {
        follow_successor(tenant_ref(tenant));
        tenant_unref(tenant);
    }
    if (renamed)
        note_renaming(daemon);
    follow_classes(daemon);
}
