#include "core/contract.h"

#include <inttypes.h>

#include "base/units.h"
#include "core/priority.h"

#define DESCRIBE(id, kind, member, key, ...) { TERM_##id, TERM_##kind, #key, #member, __VA_ARGS__ },
const struct contract_term contract_terms[TERMS_TOTAL] = { EACH_TERM(DESCRIBE) };

int64_t term_get(const struct contract_term *term, const struct contract *contract)
{
#define VALUE(id, kind, member, ...) contract->member,
    const int64_t values[] = { EACH_TERM(VALUE) };

    return values[term->id];
}

void term_set(const struct contract_term *term, struct contract *contract, int64_t value)
{
#define SET(ID, kind, member, ...)                                                                 \
    if (term->id == TERM_##ID)                                                                     \
        contract->member = (TERM_TYPE_##kind)value;
    EACH_TERM(SET)
}

void terms_copy(struct contract *to, const struct contract *from, term_bits terms)
{
    for_each_term (term)
        if (terms & TERM_BIT(term->id))
            term_set(term, to, term_get(term, from));
    if (terms & TERM_BIT(TERM_CU_MASK))
        to->mask = from->mask;
}

void contract_copy_shared(struct contract *to, const struct contract *from)
{
    for_each_term (term)
        if (term->shared)
            term_set(term, to, term_get(term, from));
}

const char *term_choice_name(const struct contract_term *term, int64_t value)
{
    return value == 0 || value == 1 ? term->choices[value] : NULL;
}

static int check_duration(const struct contract_term *term, int64_t ns, struct reason *why)
{
    const char *name = term->option.name ? term->option.name : term->key;

    if (ns < 0)
        return fail(why, -EINVAL, "a %s cannot be negative", name);
    if (ns > term->max)
        return fail(why, -ERANGE, "a %s of %s is more than the most allowed, %s", name,
                    format_duration(ns).text, format_duration(term->max).text);
    if (ns < term->min)
        return fail(why, -ERANGE, "a %s of %s is less than the least allowed, %s", name,
                    format_duration(ns).text, format_duration(term->min).text);
    return 0;
}

int term_check(const struct contract_term *term, int64_t value, struct reason *why)
{
    if (value == 0 || term->kind == TERM_FLAG || term->kind == TERM_MASK)
        return 0;
    if (term->kind == TERM_DURATION)
        return check_duration(term, value, why);
    if (term->kind == TERM_CHOICE && !term_choice_name(term, value))
        return fail(why, -EINVAL, "%s %" PRId64 " is neither %s nor %s", term->key, value,
                    term->choices[0], term->choices[1]);
    if (term->kind != TERM_CHOICE && (value < term->min || value > term->max))
        return fail(why, -ERANGE, "%s %" PRId64 " is not %s %" PRId64 " %s %" PRId64, term->key,
                    value, term->percent ? "a percentage from" : "between", term->min,
                    term->percent ? "to" : "and", term->max);
    return 0;
}

int contract_check(const struct contract *contract, struct reason *why)
{
    /* CUs are left to placement, whose error says how many the device has. */
    for_each_term (term) {
        int r = term_confines(term) ? 0 : term_check(term, term_get(term, contract), why);

        if (r < 0)
            return r;
    }
    if (contract->cap && contract->min > contract->cap)
        return fail(why, -EINVAL, "a min of %u%% is more than the cap, %u%%", contract->min,
                    contract->cap);
    if (contract->budget_ns && !contract->period_ns)
        return fail(why, -EINVAL, "a budget needs a period");
    if (contract->budget_ns && contract->overlap)
        return fail(why, -EINVAL, "a budget cannot be promised to a queue that allows overlap");
    return 0;
}
