#include "daemon/connection/terms.h"

#include "daemon/connection/client_class.h"

int terms_check_priority(const struct client *client, int32_t priority, struct reason *why)
{
    int r = term_check(&contract_terms[TERM_PRIORITY], priority, why);
    int32_t most = client_max_priority(client);

    if (r < 0 || priority <= most || client->administers)
        return r;
    if (client->service_class && most == client->service_class->contract.priority)
        return fail(why, -EPERM, "priority %d is above that of your class: \"%s\" stops at %d",
                    priority, client->class_name, most);
    return fail(why, -EPERM, "priority %d needs a rule that allows it: yours, %s, stops at %d",
                priority, client->rule->label, most);
}

static bool same_cus(const struct contract *a, const struct contract *b)
{
    return a->cu_count == b->cu_count && cu_set_equal(&a->mask, &b->mask);
}

/*
 * Whether the term claims the same resources in both contracts. What a budget or `exclusive` claims
 * also depends on other terms.
 */
static bool same_claim(const struct contract_term *term, const struct contract *a,
                       const struct contract *b)
{
    if (term_get(term, a) != term_get(term, b))
        return false;
    if (term->id == TERM_BUDGET)
        return a->period_ns == b->period_ns && contract_window(a) == contract_window(b) &&
               same_cus(a, b);
    return term->id != TERM_EXCLUSIVE || same_cus(a, b);
}

static int check_permissions(const struct client *client, const struct contract *now,
                             const struct contract *before, struct reason *why)
{
    const struct service_class *own = client->service_class;

    for_each_term (term) {
        bool is_time = term->kind == TERM_DURATION && term->option.name;

        if (term->permission && !client_may_have(client, term->id) && term_get(term, now) > 0 &&
            !same_claim(term, now, before))
            return fail(why, -EPERM, "%s%s needs a rule with \"%s\": yours, %s, lacks it",
                        is_time ? "a " : "", is_time ? term->option.name : term->key,
                        term->permission, client->rule->label);
    }
    if (own && own->contract.cap && now->period_ns > 0 &&
        !same_claim(&contract_terms[TERM_BUDGET], now, before) &&
        now->budget_ns > mul_div(now->period_ns, own->contract.cap, 100))
        return fail(why, -EBUSY, "the budget is more than the cap of class \"%s\", %u%%", own->name,
                    own->contract.cap);
    if (own && own->contract.cap && now->min != before->min && now->min > own->contract.cap)
        return fail(why, -EBUSY, "a minimum of %u%% is more than the cap of class \"%s\", %u%%",
                    now->min, own->name, own->contract.cap);
    return 0;
}

int terms_check_permissions(const struct client *client, const struct contract *contract,
                            struct reason *why)
{
    static const struct contract none;

    return check_permissions(client, contract, &none, why);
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
    if (contract->out_of_order && terms->runner == GPUARB__RUNNER__RUNNER_GATE)
        return fail(why, -ENOTSUP, "the jobs of a program under the gate go in order");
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
    struct contract_term limited = contract_terms[TERM_TIMEOUT];
    int r;

    limited.max = rule->max_timeout_ns;
    r = term_check(&limited, ns, why);
    return r == -ERANGE ? fail(why, r, "%s, under %s", why->text, rule->label) : r;
}

int64_t terms_default_timeout(const struct client *client)
{
    return MIN(client->daemon->config->default_timeout_ns, client->rule->max_timeout_ns);
}

/*
 * A queue that has the default timeout keeps its value through an amendment, because the amending
 * client may be under a different rule.
 */
static int64_t default_timeout(const struct client *client, const struct terms *had)
{
    if (had && had->timeout_is_default)
        return had->contract.timeout_ns;
    return terms_default_timeout(client);
}

int terms_read(const struct client *client, const Gpuarb__Contract *message,
               const struct terms *had, struct terms *terms, struct reason *why)
{
    static const struct contract none;
    bool same_timeout = had && message->timeout_ns == had->contract.timeout_ns;
    const Gpuarb__CuMask *mask = message->cu_mask;
    int r = same_timeout ? 0 : check_timeout(client->rule, message->timeout_ns, why);

    *terms = (struct terms){
        .contract = contract_from_message(message),
        .timeout_is_default = !message->timeout_ns,
        .runner = message->runner,
        .confined = message->confined,
        .lenient = message->lenient,
    };
    /* A gated job gets no timeout: it lasts while its program keeps the device busy, perhaps days.
     */
    if (terms->timeout_is_default && terms->runner != GPUARB__RUNNER__RUNNER_GATE)
        terms->contract.timeout_ns = default_timeout(client, had);
    if (r == 0 && mask)
        r = cu_set_from_words(&terms->contract.mask, mask->words, mask->n_words, why);
    if (r == 0)
        r = check_runner(terms, had, why);
    if (r == 0 && (!had || message->priority != had->contract.priority))
        r = terms_check_priority(client, message->priority, why);
    if (r == 0)
        r = check_permissions(client, &terms->contract, had ? &had->contract : &none, why);
    return r;
}

void terms_describe(struct terms *terms, Gpuarb__Contract *message, Gpuarb__CuMask *mask)
{
    *message = (Gpuarb__Contract)GPUARB__CONTRACT__INIT;
    contract_to_message(&terms->contract, message, mask);
    if (terms->timeout_is_default)
        message->timeout_ns = 0;
    message->runner = terms->runner;
    message->confined = terms->confined;
}
