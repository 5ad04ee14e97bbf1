#include "client/lab/simulator/tenants.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

/* The first of a user's tenants in the trace gives the user its weight. */
static struct arbiter_user *user_of(struct simulation *sim, const struct trace_tenant *tenant)
{
    uint64_t key = hash_bytes(0, tenant->user, strlen(tenant->user)) | 1;
    struct arbiter_user *user = map_get(&sim->users, key);

    if (user)
        return user;
    user = calloc(1, sizeof(*user));
    if (!user || map_put(&sim->users, key, user) < 0) {
        free(user);
        return NULL;
    }
    user->weight = tenant->user_weight;
    arbiter_init_user(user);
    return user;
}

int sim_init_tenants(struct simulation *sim, struct reason *why)
{
    static const struct trace_tenant default_tenant;

    for (size_t i = 0; i <= sim->trace->tenant_count; i++) {
        const struct trace_tenant *traced = i ? &sim->trace->tenants[i - 1] : &default_tenant;
        struct arbiter_tenant *tenant = &sim->tenants[i];
        const struct tenant_standing standing = {
            .user = *traced->user ? user_of(sim, traced) : NULL,
            .has_own_priorities = traced->has_own_priorities,
            .priority = traced->priority,
        };

        if (*traced->user && !standing.user)
            return fail_no_memory(why);
        tenant->weight = traced->weight ? traced->weight : DEFAULT_WEIGHT;
        tenant->cap = traced->cap;
        arbiter_init_tenant(tenant);
        arbiter_set_tenant_minimum(tenant, traced->min, false);
        arbiter_set_standing(&sim->arbiter, tenant, &standing);
    }
    return 0;
}

int sim_check_tenant_minimum(const struct simulated_queue *queue, struct reason *why)
{
    const struct arbiter_tenant *tenant = queue->scheduled.tenant;

    if (tenant->minimum.percent == tenant->min || queue->simulation->trace->header.origin)
        return 0;
    return fail_in(why, -EBUSY, "queue \"%s\"", queue->traced->name);
}

void sim_free_tenants(struct simulation *sim)
{
    struct arbiter_user *user;

    for (size_t cursor = 0; (user = map_next(&sim->users, &cursor));)
        free(user);
    map_clear(&sim->users);
    free(sim->tenants);
}
