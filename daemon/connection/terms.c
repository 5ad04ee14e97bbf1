#include "daemon/connection/terms.h"

#include "base/units.h"
#include "proto/contract_message.h"

int check_priority(const struct client *client, int32_t priority, struct reason *why)
{
    if (priority < PRIORITY_MIN || priority > PRIORITY_MAX)
        return fail(why, -ERANGE, "priority %d is not between %d and %d", priority, PRIORITY_MIN,
                    PRIORITY_MAX);
    if (priority > client->rule->max_priority && !client->administers)
        return fail(why, -EPERM, "priority %d needs a rule that allows it: yours, %s, stops at %d",
                    priority, client->rule->label, (int)client->rule->max_priority);
    return 0;
}

int check_duration(const char *what, int64_t ns, int64_t most, struct reason *why)
{
    if (ns < 0)
        return fail(why, -EINVAL, "a %s cannot be negative", what);
    if (ns > most)
        return fail(why, -ERANGE, "a %s of %s is more than the most allowed, %s", what,
                    format_duration(ns).text, format_duration(most).text);
    return 0;
}

static bool same_cus(const struct contract *a, const struct contract *b)
{
    return a->cu_count == b->cu_count && cu_set_equal(&a->mask, &b->mask);
}

static bool same_reservation(const struct contract *a, const struct contract *b)
{
    return a->budget_ns == b->budget_ns && a->period_ns == b->period_ns &&
           contract_window(a) == contract_window(b) && same_cus(a, b);
}

static int forbidden(const char *term, const char *key, const struct rule *rule, struct reason *why)
{
    return fail(why, -EPERM, "%s needs a rule with \"%s\": yours, %s, lacks it", term, key,
                rule->label);
}

static int check_rule(const struct client *client, const struct terms *terms,
                      const struct terms *had, struct reason *why)
{
    const struct contract *now = &terms->contract, *before = &had->contract;
    const struct rule *rule = client->rule;

    if (terms->busy_poll && !had->busy_poll && !rule->busy_poll)
        return forbidden("busy_poll", "busy_poll", rule, why);
    if (now->budget_ns > 0 && !same_reservation(now, before) && !rule->reservations)
        return forbidden("a budget", "reservations", rule, why);
    if (now->exclusive && !(before->exclusive && same_cus(now, before)) && !rule->exclusive)
        return forbidden("exclusive", "exclusive", rule, why);
    return 0;
}

static int check_runner(const struct terms *terms, const struct terms *had, struct reason *why)
{
    const struct contract *contract = &terms->contract;

    if (terms->runner == GPUARB__RUNNER__RUNNER_WORKER)
        return terms->confined ? fail(why, -EINVAL, "only a client's own context can be confined")
                               : 0;
    if (terms->runner != GPUARB__RUNNER__RUNNER_LEASE &&
        terms->runner != GPUARB__RUNNER__RUNNER_GATE)
        return fail(why, -EINVAL, "runner %d is neither worker, lease nor gate", terms->runner);
    if (contract->out_of_order)
        return fail(why, -ENOTSUP, "leases go in order: open a queue for each that may overtake");
    if ((contract->cu_count || contract->has_mask) && !terms->confined)
        return fail(why, -ENOTSUP,
                    "gpuarbd cannot keep a program's own GPU context to some of the CUs: submit "
                    "jobs instead, or start it with gpuarbctl run --cus");
    if (had &&
        (!same_cus(contract, &had->contract) || contract->exclusive != had->contract.exclusive))
        return fail(why, -ENOTSUP,
                    "the CUs of a program's own GPU context are fixed when it starts");
    return 0;
}

static int check_timeout(const struct rule *rule, int64_t ns, struct reason *why)
{
    int r = check_duration("timeout", ns, rule->max_timeout_ns, why);

    return r == -ERANGE ? fail(why, r, "%s, under %s", why->text, rule->label) : r;
}

/* An amendment by somebody else, whose rule is another, leaves a default timeout as it was. */
static int64_t default_timeout(const struct client *client, const struct terms *had)
{
    if (had && had->timeout_is_default)
        return had->contract.timeout_ns;
    return MIN(client->daemon->config->default_timeout_ns, client->rule->max_timeout_ns);
}

static struct terms from_message(const Gpuarb__Contract *message, int64_t default_timeout_ns)
{
    struct terms terms = {
        .contract = contract_from_message(message),
        .timeout_is_default = !message->timeout_ns,
        .busy_poll = message->busy_poll,
        .runner = message->runner,
        .confined = message->confined,
    };

    /* A job under the gate lasts while its program keeps the device busy, which may be days. */
    if (terms.timeout_is_default && terms.runner != GPUARB__RUNNER__RUNNER_GATE)
        terms.contract.timeout_ns = default_timeout_ns;
    return terms;
}

int terms_read(const struct client *client, const Gpuarb__Contract *message,
               const struct terms *had, struct terms *terms, struct reason *why)
{
    static const struct terms none;
    bool same_timeout = had && message->timeout_ns == had->contract.timeout_ns;
    const Gpuarb__CuMask *mask = message->cu_mask;
    int r = same_timeout ? 0 : check_timeout(client->rule, message->timeout_ns, why);

    *terms = from_message(message, default_timeout(client, had));
    if (r == 0 && !terms->contract.skip_late && message->on_late != GPUARB__ON_LATE__ON_LATE_RUN)
        r = fail(why, -EINVAL, "on_late %d is neither run nor skip", message->on_late);
    if (r == 0 && mask)
        r = cu_set_from_words(&terms->contract.mask, mask->words, mask->n_words, why);
    if (r == 0)
        r = check_runner(terms, had, why);
    if (r == 0 && (!had || message->priority != had->contract.priority))
        r = check_priority(client, message->priority, why);
    if (r == 0 && !client->administers)
        r = check_rule(client, terms, had ? had : &none, why);
    return r;
}

Gpuarb__CuMask *describe_cus(struct cu_set *cus, Gpuarb__CuMask *mask)
{
    *mask = (Gpuarb__CuMask)GPUARB__CU_MASK__INIT;
    mask->words = cus->words;
    mask->n_words = cu_set_word_count(cus);
    return mask;
}

void terms_describe(struct terms *terms, Gpuarb__Contract *message, Gpuarb__CuMask *mask)
{
    struct contract *contract = &terms->contract;

    *message = (Gpuarb__Contract)GPUARB__CONTRACT__INIT;
    message->priority = contract->priority;
    message->deadline_ns = contract->deadline_ns;
    message->on_late =
        contract->skip_late ? GPUARB__ON_LATE__ON_LATE_SKIP : GPUARB__ON_LATE__ON_LATE_RUN;
    message->cus = contract->cu_count;
    message->cu_mask = contract->has_mask ? describe_cus(&contract->mask, mask) : NULL;
    message->out_of_order = contract->out_of_order;
    message->busy_poll = terms->busy_poll;
    message->timeout_ns = terms->timeout_is_default ? 0 : contract->timeout_ns;
    message->period_ns = contract->period_ns;
    message->budget_ns = contract->budget_ns;
    message->weight = contract->weight;
    message->cap = contract->cap;
    message->exclusive = contract->exclusive;
    message->overlap = contract->overlap;
    message->runner = terms->runner;
    message->confined = terms->confined;
}
