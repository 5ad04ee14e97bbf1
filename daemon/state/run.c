#include "daemon/state/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct tenant_run *find(const struct list *runs, const char *id)
{
    list_for_each (run, runs, struct tenant_run, in_tenant)
        if (strcmp(run->id, id) == 0)
            return run;
    return NULL;
}

static struct tenant_run *create(const char *id, const char *name, const struct contract *contract)
{
    struct tenant_run *run = calloc(1, sizeof(*run));

    if (!run)
        return NULL;
    list_init(&run->in_tenant);
    list_init(&run->ranks);
    snprintf(run->id, sizeof(run->id), "%s", id);
    snprintf(run->name, sizeof(run->name), "%s", name);
    run->contract = *contract;
    return run;
}

static void forget(struct tenant_run *run)
{
    list_remove(&run->in_tenant);
    free(run);
}

struct tenant_run *run_get(struct tenant *tenant, const char *id, const char *name,
                           const struct contract *contract)
{
    struct tenant_run *run = find(&tenant->stats->runs, id);

    if (run)
        return run_ref(run);
    run = find(&tenant->stats->idle_runs, id);
    if (!run)
        run = create(id, name, contract);
    if (!run)
        return NULL;
    run->tenant = tenant_ref(tenant);
    list_move_to_end(&tenant->stats->runs, &run->in_tenant);
    return run_ref(run);
}

struct tenant_run *run_ref(struct tenant_run *run)
{
    run->refs++;
    return run;
}

void run_unref(struct tenant_run *run)
{
    struct tenant *tenant;
    struct list *idle;

    if (!run || --run->refs > 0)
        return;
    tenant = run->tenant;
    idle = &tenant->stats->idle_runs;
    run->tenant = NULL;
    list_move_to_end(idle, &run->in_tenant);
    if (list_length(idle) > IDLE_RUNS_MAX)
        forget(list_first(idle, struct tenant_run, in_tenant));
    tenant_unref(tenant);
}

void runs_forget_idle(struct tenant_stats *stats)
{
    list_for_each_safe (run, &stats->idle_runs, struct tenant_run, in_tenant)
        forget(run);
}
