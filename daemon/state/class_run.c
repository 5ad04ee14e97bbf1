#include "daemon/state/class_run.h"

#include <string.h>

#define GROUP_TERMS                                                                                \
    (TERM_BIT(TERM_CAP) | TERM_BIT(TERM_BUDGET) | TERM_BIT(TERM_PERIOD) | TERM_BIT(TERM_DEADLINE))

struct tenant_run *class_run_get(struct tenant *tenant, const struct service_class *service_class)
{
    struct run_description description = { .subject.kind = SUBJECT_RUN, .is_class = true };

    memcpy(description.name, service_class->name, sizeof(description.name));
    memcpy(description.subject.name, service_class->name, sizeof(description.subject.name));
    memcpy(description.subject.tenant, tenant->name, sizeof(description.subject.tenant));
    return run_get(tenant, &description);
}

static int apply(struct tenant_run *run, size_t device, struct reason *why)
{
    struct arbiter_group *group = run_group(run, device);

    if (!group)
        return run_open_group(run, device, why);
    why->text[0] = '\0';
    for_each_term (term) /* amending takes a step for each of the group's queues */
        if (term_get(term, &group->contract) != term_get(term, &run->contract))
            return arbiter_amend_group(group, &run->contract, why);
    return 0;
}

int class_run_follow(struct tenant_run *run, const struct service_class *service_class,
                     size_t device, struct reason *why)
{
    struct reason refusal;
    int r;

    terms_copy(&run->contract, &service_class->contract, GROUP_TERMS);
    run->contract.memory_bytes = service_class->contract.memory_bytes;
    r = apply(run, device, why);
    if (r != -EBUSY)
        return r;
    refusal = *why;
    run->contract.budget_ns = 0;
    r = apply(run, device, why);
    if (r == 0)
        reason_set(why, "going without the budget of class \"%s\": %s", run->name, refusal.text);
    return r;
}
