#include "daemon/state/chore.h"

#define TURN_NS (25 * USEC)

enum {
    FIRST_STEPS = 32
};

void chore_start(struct chore *chore, struct tenant *tenant, chore_step *step)
{
    for (int i = 0; i < FIRST_STEPS; i++)
        if (!step(chore))
            return;
    chore_defer(chore, tenant, step);
}

void chore_defer(struct chore *chore, struct tenant *tenant, chore_step *step)
{
    chore->step = step;
    if (list_empty(&tenant->chores))
        list_move_to_end(&tenant->daemon->tenants_with_chores, &tenant->in_with_chores);
    list_append(&tenant->chores, &chore->in_tenant);
}

/* The chore is unlinked while it runs, because its last step may free it. */
static void take_step(struct tenant *tenant)
{
    struct chore *chore = list_pop(&tenant->chores, struct chore, in_tenant);

    list_remove(&tenant->in_with_chores);
    if (chore->step(chore))
        list_insert_before(tenant->chores.next, &chore->in_tenant);
    if (!list_empty(&tenant->chores))
        list_move_to_end(&tenant->daemon->tenants_with_chores, &tenant->in_with_chores);
}

void chores_run(struct daemon *daemon)
{
    int64_t until_ns;

    if (!chores_pending(daemon))
        return;
    until_ns = clock_now() + TURN_NS;
    do {
        struct tenant *tenant =
            tenant_ref(list_first(&daemon->tenants_with_chores, struct tenant, in_with_chores));

        take_step(tenant);
        tenant_unref(tenant);
    } while (chores_pending(daemon) && clock_now() < until_ns);
}
