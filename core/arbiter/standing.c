/* Changes how a tenant competes with other tenants, while it may have queues and jobs. */
#include "core/arbiter/internal.h"

static bool rank_alike(const struct tenant_standing *a, const struct tenant_standing *b)
{
    return a->has_own_priorities == b->has_own_priorities && a->priority == b->priority;
}

/* Virtual times mean nothing in another set, so the tenant starts level with its new peers. */
static void place_among_peers(const struct arbiter *arbiter, struct arbiter_tenant *tenant)
{
    const struct arbiter_user *user = tenant->standing.user;

    for (int i = 0; i < PRIORITY_COUNT; i++)
        fair_place(user ? &user->shares[i].by_weight : &arbiter->tenants_at[i],
                   &tenant->shares[i].member);
}

static void rank_again(struct arbiter_queue *queue)
{
    admission_give_terms_back(queue);
    admission_take_terms(queue);
    deferred_apply_terms(queue);
}

void arbiter_set_standing(struct arbiter *arbiter, struct arbiter_tenant *tenant,
                          const struct tenant_standing *standing)
{
    const struct tenant_standing old = tenant->standing;

    if (old.user == standing->user && rank_alike(&old, standing))
        return;
    list_for_each (queue, &tenant->queues, struct arbiter_queue, in_tenant)
        arbiter_note_change(queue);
    list_for_each (queue, &tenant->queues, struct arbiter_queue, in_tenant)
        runqueue_forget_share(queue);
    tenant->standing = *standing;
    if (old.user != standing->user)
        place_among_peers(arbiter, tenant);
    if (rank_alike(&old, standing))
        return;
    list_for_each (queue, &tenant->queues, struct arbiter_queue, in_tenant)
        if (!queue->closed)
            rank_again(queue);
}
