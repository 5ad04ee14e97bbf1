#include "daemon/sched/membership.h"

#include <stdio.h>

#include "daemon/connection/client_class.h"
#include "daemon/sched/class_terms.h"
#include "daemon/state/adjustment_file.h"
#include "daemon/state/ancestry.h"
#include "daemon/state/shares.h"

static struct subject subject_of(const struct queue *queue)
{
    const struct client *client = queue->object.client;
    struct subject subject = {
        .kind = SUBJECT_QUEUE,
        .uid = client->identity.peer.uid,
        .pid = client->pid,
        .process_started = ancestry_start_time(client->pid),
    };

    snprintf(subject.name, sizeof(subject.name), "%s", queue->name);
    snprintf(subject.tenant, sizeof(subject.tenant), "%s", client->tenant->name);
    snprintf(subject.device, sizeof(subject.device), "%s", queue->device->info.uuid);
    return subject;
}

static void merge(struct adjustment *all, const struct adjustment *from, term_bits terms)
{
    if (!from)
        return;
    adjustment_set(all, &from->contract, from->given & terms, false);
    adjustment_set(all, &from->contract, from->by_admin & terms, true);
}

/* The owner's rule is asked about every term except those from an administrator or a class. */
static int read_adjusted(const struct client *client, const Gpuarb__Contract *asked,
                         const struct adjustment *all, struct terms *terms, struct reason *why)
{
    Gpuarb__Contract wanted = *asked, adjusted = GPUARB__CONTRACT__INIT;
    struct contract checked = { 0 };
    term_bits granted = 0;
    Gpuarb__CuMask mask;
    int r;

    terms_copy(&checked, &all->contract, all->given & ~all->by_admin);
    if (all->by_admin & TERM_BIT(TERM_PRIORITY)) { /* even 0 may be more than the rule allows */
        checked.priority = PRIORITY_MIN;
        granted = TERM_BIT(TERM_PRIORITY);
    }
    contract_to_message(&checked, &adjusted, &mask);
    for_each_term (term) {
        if (all->given & TERM_BIT(term->id))
            term_copy_in_message(term->id, &wanted, &adjusted);
        if (term_get(term, &all->contract))
            granted |= all->by_admin & TERM_BIT(term->id);
    }
    /* `gpuarbctl run` has confined its program before it passes on any CUs. */
    wanted.confined |= client->run && asked->runner == GPUARB__RUNNER__RUNNER_GATE &&
                       (client->written.terms.cu_count || client->written.terms.has_mask);
    r = terms_read(client, &wanted, NULL, terms, why);
    terms_copy(&terms->contract, &all->contract, granted);
    terms->timeout_is_default &= !(granted & TERM_BIT(TERM_TIMEOUT));
    terms->overlap_is_settled = all->given & TERM_BIT(TERM_OVERLAP);
    return r;
}

/* In a message, a term that is 0 counts as not given. */
static term_bits terms_in(const Gpuarb__Contract *message)
{
    const struct contract contract = contract_from_message(message);
    term_bits given = 0;

    for_each_term (term)
        given |= term_get(term, &contract) ? TERM_BIT(term->id) : 0;
    return given;
}

/* Lowers the priority to what the client may have, and drops the other terms that it may not. */
static void trim(const struct client *client, struct adjustment *all)
{
    const struct contract most = { .priority = client_max_priority(client) };
    uint32_t class_cap = client->service_class ? client->service_class->contract.cap : 0;
    term_bits excess = 0;

    for_each_term (term)
        if ((term->permission && !client_may_have(client, term->id)) || term->id == TERM_BUDGET ||
            (term->id == TERM_MIN && class_cap && all->contract.min > class_cap) ||
            (term_confines(term) && !client->run))
            excess |= TERM_BIT(term->id);
    adjustment_unset(all, excess & ~all->by_admin);
    if (!(all->by_admin & TERM_BIT(TERM_PRIORITY)) && !client->administers &&
        all->contract.priority > most.priority)
        adjustment_set(all, &most, TERM_BIT(TERM_PRIORITY), false);
}

/* Later sources override earlier ones, and the class fills the gaps. Returns the terms it gave. */
static term_bits gather(const struct queue *queue, term_bits in_message, struct adjustment *all)
{
    const struct client *client = queue->object.client;
    term_bits from_class;

    if (queue->terms.runner == GPUARB__RUNNER__RUNNER_GATE)
        adjustment_set(all, &client->written.terms, client->written.given & ~in_message, false);
    if (client->run)
        merge(all, client->run->adjustment, ~terms_shared_in_run());
    merge(all, queue->adjustment, ~(term_bits)0);
    if (queue_stands_for_run(queue)) /* queue_find_group() checks the permission for these */
        adjustment_set(all, &client->run->contract, terms_shared_in_run(), true);
    from_class = queue_class_defaults(queue) & ~(in_message | all->given);
    if (from_class)
        adjustment_set(all, &client->service_class->contract, from_class, true);
    return from_class;
}

int queue_take_terms(struct queue *queue, const Gpuarb__Contract *asked, struct reason *why)
{
    const struct client *client = queue->object.client;
    bool insists = !asked->lenient && (client->run || asked->runner == GPUARB__RUNNER__RUNNER_GATE);
    struct adjustment all = { 0 };
    term_bits from_class;
    int r;

    if (client->written_error && insists)
        return fail(why, client->written_error, "%s", client->written_why.text);
    if (client->written_error)
        reason_set(&queue->warning, "%s; going on without that", client->written_why.text);
    if (adjustments_name_pid(client->daemon, client->pid)) {
        const struct subject subject = subject_of(queue);

        queue->adjustment = adjustment_find(client->daemon, &subject);
    }
    queue->terms.runner = asked->runner;
    from_class = gather(queue, terms_in(asked), &all);
    r = read_adjusted(client, asked, &all, &queue->terms, why);
    if (r < 0 && asked->lenient) {
        reason_set(&queue->warning, "%s; going on with less", why->text);
        trim(client, &all);
        r = read_adjusted(client, asked, &all, &queue->terms, why);
    }
    queue->terms.from_class = from_class;
    queue->terms.chosen = (terms_in(asked) | all.given) & ~from_class;
    return r;
}

struct contract queue_own_terms(const struct queue *queue, const struct terms *terms)
{
    return queue_stands_for_run(queue) ? arbiter_terms_in_group(&terms->contract) : terms->contract;
}

int queue_find_group(struct queue *queue, struct reason *why)
{
    const struct client *client = queue->object.client;
    struct tenant_run *run = client->run;
    size_t device = queue->device->index;
    int r = 0;

    if (!run)
        return 0;
    if (!run_group(run, device)) {
        term_bits by_admin = run->adjustment ? run->adjustment->by_admin : 0;
        struct contract claimed = { 0 };

        terms_copy(&claimed, &run->contract, terms_shared_in_run() & ~by_admin);
        r = terms_check_permissions(client, &claimed, why);
        if (r == 0)
            r = run_open_group(run, device, why);
    }
    queue->scheduled.group = run_group(run, device);
    return r;
}

void queue_join_minimum(struct queue *queue)
{
    const struct client *client = queue->object.client;
    const struct rules *rules = &client->daemon->config->rules;

    arbiter_set_class_minimum(&queue->scheduled,
                              shares_minimum_of_class(queue->device, rules, client->service_class));
}

void queue_note_admitted(struct queue *queue)
{
    const struct client *client = queue->object.client;

    if (queue_stands_for_run(queue) && queue->terms.confined)
        arbiter_keep_cus(&queue->scheduled);
    if (client->run) {
        client->run->open_queues++;
        run_watch_leader(client->run, client->pid);
    }
    queue_join_minimum(queue);
    queue_update_pause(queue);
}

void queue_update_pause(struct queue *queue)
{
    const struct client *client = queue->object.client;
    enum pause_order order = queue->adjustment ? queue->adjustment->pause : PAUSE_UNSET;
    bool paused;

    if (order == PAUSE_UNSET && client->run && client->run->adjustment)
        order = client->run->adjustment->pause;
    paused = order == PAUSE_PAUSED || tenant_is_paused(client->daemon, client->tenant->name);
    if (paused != queue->scheduled.paused)
        arbiter_pause(&queue->scheduled, paused);
}

struct adjustment *queue_adjustment(struct queue *queue)
{
    if (!queue->adjustment) {
        const struct subject subject = subject_of(queue);

        queue->adjustment = adjustment_new(queue->object.client->daemon, &subject);
    }
    return queue->adjustment;
}

/*
 * A gate opens the same queue again after it has lost its connection, and any client may do so
 * after a restart. Otherwise an adjustment ends with its queue.
 */
void queue_drop_adjustment(struct queue *queue)
{
    struct daemon *daemon = queue->object.client->daemon;
    struct adjustment *adjustment = queue->adjustment;

    if (adjustment && queue->runner && !daemon->draining &&
        queue->terms.runner != GPUARB__RUNNER__RUNNER_GATE) {
        adjustment_unset(adjustment, adjustment->given);
        adjustment->pause = PAUSE_UNSET;
        adjustments_save(daemon, NULL);
    }
    adjustment_unref(daemon, adjustment);
    queue->adjustment = NULL;
}
