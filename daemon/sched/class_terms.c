#include "daemon/sched/class_terms.h"

#include "base/log.h"
#include "daemon/connection/client_class.h"
#include "daemon/state/class_run.h"

term_bits queue_class_defaults(const struct queue *queue)
{
    const struct service_class *own = queue->object.client->service_class;
    term_bits defaults = own ? own->given | TERM_BIT(TERM_PRIORITY) : 0;

    for_each_term (term)
        if (term->shared ||
            (term->not_under_gate && queue->terms.runner == GPUARB__RUNNER__RUNNER_GATE))
            defaults &= ~TERM_BIT(term->id);
    return defaults;
}

void queue_join_class(struct queue *queue)
{
    const struct client *client = queue->object.client;
    const struct service_class *own = client->service_class;
    struct tenant_run *left = queue->class_run;
    size_t device = queue->device->index;
    struct reason why = { "" };

    if (!own && !left)
        return;
    queue->class_run = own ? class_run_get(client->tenant, own) : NULL;
    if (queue->class_run)
        class_run_follow(queue->class_run, own, device, &why);
    else if (own)
        reason_set(&why, "out of memory");
    arbiter_set_class_group(&queue->scheduled,
                            queue->class_run ? run_group(queue->class_run, device) : NULL);
    run_unref(left);
    if (why.text[0])
        queue->warning = why;
}

static bool administrator_gave_priority(const struct queue *queue)
{
    const struct client *client = queue->object.client;
    const struct adjustment *of_run = client->run ? client->run->adjustment : NULL;
    term_bits given = queue->adjustment ? queue->adjustment->by_admin : 0;

    return client->administers ||
           (given | (of_run ? of_run->by_admin : 0)) & TERM_BIT(TERM_PRIORITY);
}

static struct terms terms_under_class(const struct queue *queue)
{
    static const struct contract none;
    const struct client *client = queue->object.client;
    struct terms terms = queue->terms;
    term_bits changing;

    terms.from_class = queue_class_defaults(queue) & ~terms.chosen;
    changing = (queue->terms.from_class | terms.from_class) & ~terms.chosen;
    terms_copy(&terms.contract, &none, changing);
    if (client->service_class)
        terms_copy(&terms.contract, &client->service_class->contract, terms.from_class);

    if (changing & TERM_BIT(TERM_TIMEOUT)) {
        terms.timeout_is_default = !terms.contract.timeout_ns;
        if (terms.timeout_is_default)
            terms.contract.timeout_ns = terms_default_timeout(client);
    }
    if (changing & TERM_BIT(TERM_OVERLAP)) {
        terms.overlap_is_automatic = false;
        terms.overlap_is_settled = terms.from_class & TERM_BIT(TERM_OVERLAP);
    }
    if (!administrator_gave_priority(queue))
        terms.contract.priority = MIN(terms.contract.priority, client_max_priority(client));
    return terms;
}

void queue_follow_class(struct queue *queue)
{
    const struct client *client = queue->object.client;
    struct terms terms;
    struct reason why;

    if (!client->service_class && !queue->class_run)
        return;
    terms = terms_under_class(queue);
    if (queue_amend(queue, &terms, &why) < 0) {
        /* Other terms may conflict with what the queue chose, but the priority never does. */
        struct terms fewer = queue->terms;

        log_warning("queue \"%s\" takes only its priority from its class: %s", queue->name,
                    why.text);
        fewer.contract.priority = terms.contract.priority;
        queue_amend(queue, &fewer, &why);
    }
    queue_join_class(queue);
}
