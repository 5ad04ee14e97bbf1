#include "daemon/admin/change.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "daemon/sched/membership.h"
#include "daemon/state/shares.h"

#define CU_TERMS (TERM_BIT(TERM_CUS) | TERM_BIT(TERM_CU_MASK) | TERM_BIT(TERM_EXCLUSIVE))
#define WINDOW_TERMS (TERM_BIT(TERM_PERIOD) | TERM_BIT(TERM_DEADLINE))
#define TENANT_TERMS (TERM_BIT(TERM_CAP) | TERM_BIT(TERM_WEIGHT) | TERM_BIT(TERM_MIN))

static int add_field(struct live_change *change, const char *name, struct reason *why)
{
    for_each_term (term) {
        if (!term->fixed && strcmp(term->key, name) == 0) {
            change->terms |= TERM_BIT(term->id);
            return 0;
        }
    }
    if (protobuf_c_message_descriptor_get_field_by_name(&gpuarb__contract__descriptor, name))
        return fail(why, -EINVAL, "a queue's %s cannot change while it is open", name);
    return fail(why, -EINVAL, "a contract has no field %s", text_quote(name).text);
}

int change_read_amendment(struct live_change *change, const Gpuarb__Amendment *amendment,
                          struct reason *why)
{
    const Gpuarb__CuMask *mask = amendment->contract ? amendment->contract->cu_mask : NULL;
    int r = 0;

    if (amendment->n_fields == 0)
        return fail(why, -EINVAL, "the amendment names no field to change");
    for (size_t i = 0; r == 0 && i < amendment->n_fields; i++)
        r = add_field(change, amendment->fields[i], why);
    if (amendment->contract)
        change->contract = contract_from_message(amendment->contract);
    if (r == 0 && mask && change->terms & TERM_BIT(TERM_CU_MASK))
        r = cu_set_from_words(&change->contract.mask, mask->words, mask->n_words, why);
    return r;
}

/*
 * Returns the client whose permissions a change needs. If the owner of the queue or the sender of
 * the change has a class, that is the owner. Otherwise a sender could give its own class's priority
 * to a queue that the class's cap does not bind.
 */
static const struct client *answerable(const struct live_change *change, const struct client *owner)
{
    const struct client *sender = change->client;

    if (!owner || owner->administers || sender->administers)
        return sender;
    return owner->service_class || sender->service_class ? owner : sender;
}

/* `set` refuses for a gated program what `run` refuses. */
static int check_gated(const struct live_change *change, term_bits taken, struct reason *why)
{
    for_each_term (term)
        if (term->not_under_gate && taken & TERM_BIT(term->id) && term_get(term, &change->contract))
            return fail(why, -ENOTSUP, "--%s: %s", term->option.name, term->not_under_gate);
    return 0;
}

/* Works out the terms that result from taking some of the change's, and checks the permissions. */
static int combine(const struct live_change *change, const struct client *owner, term_bits taken,
                   const struct terms *had, struct terms *terms, struct reason *why)
{
    struct terms wanted = *had;
    Gpuarb__Contract message;
    Gpuarb__CuMask mask;
    int r = had->runner == GPUARB__RUNNER__RUNNER_GATE ? check_gated(change, taken, why) : 0;

    if (r < 0)
        return r;
    /* Automatic overlap is dropped here. queue_amend() restores it if the new terms allow. */
    wanted.contract.overlap &= !had->overlap_is_automatic;
    wanted.timeout_is_default &= !(taken & TERM_BIT(TERM_TIMEOUT));
    terms_copy(&wanted.contract, &change->contract, taken);
    terms_describe(&wanted, &message, &mask);
    r = terms_read(answerable(change, owner), &message, had, terms, why);
    terms->chosen = had->chosen | taken;
    terms->from_class = had->from_class & ~taken;
    terms->overlap_is_settled = had->overlap_is_settled || taken & TERM_BIT(TERM_OVERLAP);
    return r;
}

static int amend_queue(const struct live_change *change, term_bits taken, struct queue *queue,
                       struct reason *why)
{
    struct terms terms;
    int r = taken ? combine(change, queue->object.client, taken, &queue->terms, &terms, why) : 0;

    return r == 0 && taken ? queue_amend(queue, &terms, why) : r;
}

static int check_may_resume(const struct live_change *change, const struct tenant *tenant,
                            struct reason *why)
{
    if (change->pause != PAUSE_RESUMED || !tenant_is_paused(tenant->daemon, tenant->name))
        return 0;
    return fail(why, -EPERM,
                "all of tenant %s is paused, until an administrator uses resume --tenant",
                tenant->name);
}

/* `resume` needs no record unless it overrules the pause of a run. */
static void record(const struct live_change *change, term_bits terms, bool overrules,
                   struct adjustment *adjustment)
{
    adjustment_set(adjustment, &change->contract, terms, change->client->administers);
    if (change->pause != PAUSE_UNSET)
        adjustment->pause =
            change->pause == PAUSE_PAUSED || overrules ? change->pause : PAUSE_UNSET;
}

bool change_belongs_to_run(const struct live_change *change, const struct queue *queue)
{
    term_bits common = terms_shared_in_run() | (queue->terms.contract.budget_ns ? WINDOW_TERMS : 0);

    return queue_stands_for_run(queue) && change->terms & common;
}

int change_queue(const struct live_change *change, struct queue *queue, struct reason *why)
{
    const struct client *owner = queue->object.client;
    struct adjustment *adjustment = queue_adjustment(queue);
    int r = adjustment ? check_may_resume(change, owner->tenant, why) : fail_no_memory(why);

    if (r == 0)
        r = amend_queue(change, change->terms, queue, why);
    if (r != 0)
        return r;
    record(change, change->terms, run_is_paused(owner->run), adjustment);
    notes_forget(&queue->notes);
    queue_update_pause(queue);
    return 0;
}

static const struct client *any_member(const struct tenant_run *run)
{
    list_for_each (client, &run->daemon->clients, struct client, in_daemon)
        if (client->run == run && !client->leaving)
            return client;
    return NULL;
}

static int amend_run(const struct live_change *change, struct tenant_run *run, struct reason *why)
{
    const struct terms had = {
        .contract = run->contract,
        .timeout_is_default = !run->contract.timeout_ns,
        .runner = GPUARB__RUNNER__RUNNER_GATE,
        .confined = run->contract.cu_count || run->contract.has_mask,
    };
    struct terms terms;
    int r = combine(change, any_member(run), change->terms, &had, &terms, why);

    return r != 0 ? r : run_amend(run, &terms.contract, why);
}

int change_run(const struct live_change *change, struct tenant_run *run, struct reason *why)
{
    int r;

    if (!run->adjustment)
        run->adjustment = adjustment_new(run->daemon, &run->subject);
    r = run->adjustment ? check_may_resume(change, run->tenant, why) : fail_no_memory(why);
    if (r == 0 && change->terms)
        r = amend_run(change, run, why);
    if (r == 0)
        record(change, change->terms & ~CU_TERMS, false, run->adjustment);
    return r;
}

/* The change to the run replaces what was done earlier to this queue alone. */
int change_member(const struct live_change *change, struct queue *queue, struct reason *why)
{
    term_bits others = CU_TERMS | (queue_stands_for_run(queue) ? 0 : terms_shared_in_run());
    int r = amend_queue(change, change->terms & ~others, queue, why);

    if (r == 0 && queue->adjustment) {
        adjustment_unset(queue->adjustment, change->terms & ~others);
        if (change->pause != PAUSE_UNSET)
            queue->adjustment->pause = PAUSE_UNSET;
    }
    notes_forget(&queue->notes); /* they hold the terms of the run and the tenant too */
    queue_update_pause(queue);
    return r;
}

static int check_tenant_terms(const struct live_change *change, const char *name,
                              struct reason *why)
{
    struct contract given = { 0 };
    int r;

    if (change->terms & TENANT_TERMS && !change->client->administers)
        return fail(why, -EPERM,
                    "only an administrator may set a tenant's cap or weight, or its min");
    terms_copy(&given, &change->contract, change->terms & TENANT_TERMS);
    r = contract_check(&given, why);
    return r < 0 ? r : shares_check_tenant_minimum(change->client->daemon, name, given.min, why);
}

int change_tenant(struct live_change *change, const char *name, struct reason *why)
{
    struct daemon *daemon = change->client->daemon;
    struct subject subject = { .kind = SUBJECT_TENANT };
    bool pauses = change->client->administers &&
                  (change->pause == PAUSE_PAUSED ||
                   (change->pause == PAUSE_RESUMED && tenant_is_paused(daemon, name)));
    struct adjustment *adjustment;
    int r = check_tenant_terms(change, name, why);

    if (r < 0 || !(pauses || change->terms & TENANT_TERMS))
        return r;
    snprintf(subject.name, sizeof(subject.name), "%s", name);
    adjustment = adjustment_find(daemon, &subject);
    if (!adjustment)
        adjustment = adjustment_new(daemon, &subject);
    if (!adjustment)
        return fail_no_memory(why);
    record(change, change->terms & TENANT_TERMS, false, adjustment);
    for_each_term (term) /* "none" goes back to the rule's value */
        if (!term_get(term, &adjustment->contract))
            adjustment_unset(adjustment, TERM_BIT(term->id));
    adjustment_unref(daemon, adjustment);

    list_for_each (tenant, &daemon->tenants, struct tenant, in_daemon)
        if (strcmp(tenant->name, name) == 0 || strcmp(tenant->user, name) == 0)
            tenant_follow(tenant, tenant->rule);
    change->terms &= ~TENANT_TERMS;
    change->pause = PAUSE_UNSET;
    return 1;
}
