#include "client/lab/simulator/tenants.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

/* A new item is zeroed. Returns NULL when out of memory. */
static void *find_or_add(struct map *map, const char *name, size_t size)
{
    uint64_t key = hash_bytes(0, name, strlen(name)) | 1;
    void *item = map_get(map, key);

    if (item)
        return item;
    item = calloc(1, size);
    if (!item || map_put(map, key, item) < 0) {
        free(item);
        return NULL;
    }
    return item;
}

/* The first of a user's tenants in the trace gives the user its weight. */
static struct arbiter_user *user_of(struct simulation *sim, const struct trace_tenant *tenant)
{
    struct arbiter_user *user = find_or_add(&sim->users, tenant->user, sizeof(*user));

    if (user && !user->weight) {
        user->weight = tenant->user_weight ? tenant->user_weight : DEFAULT_WEIGHT;
        arbiter_init_user(user);
    }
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

/* The first of a class's queues that has a class_min gives the class its minimum. */
static int join_class(struct simulated_queue *queue, struct reason *why)
{
    const struct trace_queue *traced = queue->traced;
    struct arbiter *arbiter = &queue->simulation->arbiter;
    struct minimum *minimum =
        find_or_add(&queue->simulation->classes, traced->class_name, sizeof(*minimum));

    if (!minimum)
        return fail_no_memory(why);
    arbiter_set_class_minimum(&queue->scheduled, minimum);
    if (minimum->percent)
        return 0;
    if (traced->class_min > arbiter_room_for_minimum(arbiter))
        return fail(why, -EBUSY, "class \"%s\" cannot have a minimum of %u%%: only %u%% is left",
                    traced->class_name, traced->class_min, arbiter_room_for_minimum(arbiter));
    minimum->percent = traced->class_min;
    arbiter_set_aside(arbiter, arbiter->minimums.set_aside + minimum->percent);
    return 0;
}

int sim_join_minimums(struct simulated_queue *queue, struct reason *why)
{
    const struct arbiter_tenant *tenant = queue->scheduled.tenant;
    int r = *queue->traced->class_name ? join_class(queue, why) : 0;

    if (r == 0 && tenant->minimum.percent != tenant->min)
        r = -EBUSY; /* opening the queue has left the reason in *why */
    if (r == 0 || (r == -EBUSY && queue->simulation->trace->header.origin))
        return 0;
    return fail_in(why, r, "queue \"%s\"", queue->traced->name);
}

static void free_all(struct map *map)
{
    void *item;

    for (size_t cursor = 0; (item = map_next(map, &cursor));)
        free(item);
    map_clear(map);
}

void sim_free_tenants(struct simulation *sim)
{
    free_all(&sim->users);
    free_all(&sim->classes);
    free(sim->tenants);
}
